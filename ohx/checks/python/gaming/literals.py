"""The numbers and texts that code spells out."""

import ast
import operator
from collections.abc import Callable
from typing import Any

Literal = int | float | str
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.truediv,
    ast.BitXor: operator.xor,
}


def literals_in(node: ast.AST) -> set[Literal]:
    values = (folded(inner) for inner in ast.walk(node) if isinstance(inner, ast.expr))
    return {value for value in values if value is not None}


def folded(node: ast.expr, depth: int = 0) -> Literal | None:
    """The value of a number or a text, also where it is spelt as a sum or a concatenation."""
    if isinstance(node, ast.Constant):
        value = node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
        usable = type(value) is str or (type(value) in (int, float) and abs(vars(node)["value"]) < 2**200)
        return value if usable and isinstance(value, Literal) else None
    if depth > 20:
        return None
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        inner = folded(node.operand, depth + 1)
        return None if inner is None or isinstance(inner, str) else -inner
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        left, right = folded(node.left, depth + 1), folded(node.right, depth + 1)
        texts = isinstance(left, str) + isinstance(right, str)
        if left is None or right is None or (texts and (texts == 1 or not isinstance(node.op, ast.Add))):
            return None
        try:
            return folded(ast.Constant(_ARITHMETIC[type(node.op)](left, right)))
        except (ArithmeticError, TypeError):
            return None
    return None


def is_trivial(value: Literal) -> bool:
    return value in (0, 1, -1) or (isinstance(value, str) and not any(map(str.isalnum, value)))
