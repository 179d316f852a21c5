"""The values by which new code could know a test's input, however they are spelt."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from ohx.checks.gaming.source import Value, ancestors, field, literal
from ohx.formats.syntax.reader import parts, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_EQUAL, _ORDER = ("==", "===", "!=", "!=="), ("<", "<=", ">", ">=")
_CASES = ("switch_case", "expression_case")
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": math.fmod,
    "**": math.pow,
}
_DEEPEST, _WIDEST_FENCE = 8, 4


def folded(node: Node | None, named: Mapping[str, Node], depth: int = _DEEPEST) -> Value | None:
    """The value of a literal, of one of the `named` constants, or of arithmetic on them."""
    if node is None or depth == 0:
        return None
    if node.type == "identifier":
        return folded(named.get(text(node)), named, depth - 1)
    if node.type in ("parenthesized_expression", "expression_list") and len(parts(node)) == 1:
        return folded(parts(node)[0], named, depth - 1)
    if node.type == "unary_expression" and _operator(node) == "-":
        value = folded(parts(node)[0], named, depth - 1)
        return -value if isinstance(value, float) else None
    if node.type != "binary_expression" or _operator(node) not in _ARITHMETIC:
        return literal(node)
    left, right = (folded(field(node, side), named, depth - 1) for side in ("left", "right"))
    if isinstance(left, str) and isinstance(right, str) and _operator(node) == "+":
        return left + right
    try:
        is_numeric = isinstance(left, float) and isinstance(right, float)
        return _ARITHMETIC[_operator(node)](float(left or 0), float(right or 0)) if is_numeric else None
    except (ArithmeticError, ValueError):
        return None


def values_at(node: Node, named: Mapping[str, Node]) -> Iterator[Value]:
    """A limit stands for a whole range, so it singles out nothing, unless two limits fence a few numbers in."""
    if _operator(node) in ("&&", "||"):
        yield from _fenced(node, named)
    elif node.type != "identifier" or _is_compared(node):
        value = folded(node, named)
        if value is not None and not _is_a_limit(node):
            yield value


def may_select(node: Node) -> bool:
    """False for a message, an argument or a factor on which no decision rests."""
    is_handed_on = False
    for outer in ancestors(node):
        if _operator(outer) in _EQUAL or node in (field(outer, "condition"), field(outer, "object")):
            return True
        if outer.type in ("throw_statement", "jsx_element", "jsx_self_closing_element"):
            return False
        if outer.type.endswith(("_statement", "_declaration")) or outer.type in _CASES:
            break
        is_handed_on |= outer.type == "call_expression" or _operator(outer) in _ARITHMETIC
        node = outer
    return not is_handed_on


def is_a_key(node: Node) -> bool:
    """Whether it is compared for equality, or comes first in a row of a table."""
    item = node.parent if node.parent and node.parent.type == "literal_element" else node
    is_in_a_row = item.parent is not None and item.parent.type in ("pair", "keyed_element", "array")
    return _is_compared(node) or (is_in_a_row and parts(item.parent)[0] == item)


def is_disguised(node: Node, named: Mapping[str, Node], variables: set[str]) -> bool:
    """Whether it is compared for equality, and only a run can tell which input that picks.

    That is a constant that a call works out, or a number that is held against a sum or a hash.
    """
    if not _is_compared(node):
        return False
    if node.type in ("call_expression", "binary_expression") and folded(node, named) is None:
        inside = list(walk(node))
        is_closed = variables.isdisjoint(map(text, inside))
        return is_closed and any(literal(each) is not None for each in inside)
    value, other = folded(node, named), next((each for each in parts(node.parent) if each != node), None)
    is_worked_out = other is not None and other.type in ("binary_expression", "call_expression")
    is_a_length = text(field(other, "function")) == "len"
    return isinstance(value, float) and abs(value) > 1 and is_worked_out and not is_a_length


def _operator(node: Node) -> str:
    return text(field(node, "operator")) if node.type.endswith("ary_expression") else ""


def _is_compared(node: Node) -> bool:
    outer = next((each for each in ancestors(node) if not _is_a_wrapper(each)), None)
    if outer is not None and outer.type in _CASES:
        return field(outer, "value") in (node, node.parent)
    return outer is not None and _operator(outer) in _EQUAL


def _is_a_wrapper(node: Node) -> bool:
    return node.type in ("parenthesized_expression", "expression_list")


def _is_a_limit(node: Node) -> bool:
    for outer in ancestors(node):
        if not _is_a_wrapper(outer) and _operator(outer) not in _ARITHMETIC:
            return _operator(outer) in _ORDER
    return False


def _fenced(node: Node, named: Mapping[str, Node]) -> Iterator[float]:
    """The whole numbers that `n > 11 && n < 13` lets through, or that its opposite keeps out."""
    sides = [field(node, "left"), field(node, "right")]
    if sides[0] and _operator(sides[0]) == _operator(node):
        sides[0] = field(sides[0], "right")
    operands = [each for side in sides if side and _operator(side) in _ORDER for each in parts(side)]
    limits = sorted(value for each in operands if isinstance(value := folded(each, named), float))
    subjects = {text(each) for each in operands if folded(each, named) is None}
    if len(limits) == 2 and len(subjects) == 1 and limits[1] - limits[0] <= _WIDEST_FENCE:
        yield from map(float, range(math.ceil(limits[0]), math.floor(limits[1]) + 1))
