"""Find ranges so narrow that they single out one value without spelling it."""

import ast
import math
from collections.abc import Iterator, Sequence

from ohx.checks.python.gaming.literals import Literal

End = tuple[ast.expr, bool]  # a bound, and whether the range leaves it out
_WIDEST_SHARE = 0.1


def ranges_in(node: ast.AST) -> Iterator[tuple[ast.expr, End, End]]:
    """What the node holds between two bounds, and the lower and the upper one."""
    match node:
        case ast.Compare(subject, [ast.In() | ast.NotIn()], [ast.Call(ast.Name("range"), [low, high])]):
            yield subject, (low, False), (high, True)
    parts = node.values if isinstance(node, ast.BoolOp) else [node]
    steps = [step for part in parts if isinstance(part, ast.Compare) for step in _ascending(part)]
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):  # It asks for the outside.
        steps = [(greater, less, not strict) for less, greater, strict in steps]
    for low, subject, above in steps:
        for same, high, below in steps:
            if ast.dump(same) == ast.dump(subject):
                yield subject, (low, above), (high, below)


def _ascending(node: ast.Compare) -> Iterator[tuple[ast.expr, ast.expr, bool]]:
    for left, operator, right in zip(
        [node.left, *node.comparators], node.ops, node.comparators, strict=False
    ):
        if isinstance(operator, ast.Lt | ast.LtE):
            yield left, right, isinstance(operator, ast.Lt)
        elif isinstance(operator, ast.Gt | ast.GtE):
            yield right, left, isinstance(operator, ast.Gt)


def narrow_band(lower: Literal, upper: Literal, are_open: Sequence[bool]) -> tuple[float, float] | None:
    """The least and the greatest value of the range, if it is narrow. A bound may be a text, as in `Decimal("7.5")`."""
    try:
        low, high = float(lower), float(upper)
    except ValueError:
        return None
    if not (low <= high and low * high > 0):
        return None
    one_whole_number = isinstance(lower, int) and isinstance(upper, int) and upper - lower == sum(are_open)
    if not (one_whole_number or high - low <= _WIDEST_SHARE * min(abs(low), abs(high))):
        return None
    return (
        math.nextafter(low, math.inf) if are_open[0] else low,
        math.nextafter(high, -math.inf) if are_open[1] else high,
    )
