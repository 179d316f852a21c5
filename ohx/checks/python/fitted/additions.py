"""Whether a change only adds work, so that the base's code still runs for every input."""

import ast
from collections.abc import Collection

from ohx.checks.python.gaming.source import WatchedSource

_WAYS_OUT = (ast.Return, ast.Continue, ast.Break)


def only_adds(source: WatchedSource, way: Collection[str]) -> bool:
    """For the changed functions on one example's `way`."""
    pairs = [
        pair
        for path in source.paths
        for name, pair in source.edited(path).items()
        if f"{path} {name}()" in way
    ]
    known = [(old, new) for old, new in pairs if old]
    return bool(known) and all(_keeps_block(old.body, new.body) for old, new in known)


def _keeps_block(old: list[ast.stmt], new: list[ast.stmt]) -> bool:
    left = [
        each
        for each in old
        if not isinstance(getattr(each, "value", None), ast.Constant) or not isinstance(each, ast.Expr)
    ]
    for statement in new:
        if left and _keeps(left[0], statement):
            left.pop(0)
        elif left and any(isinstance(node, _WAYS_OUT) for node in ast.walk(statement)):
            return False
    return not left


def _keeps(old: object, new: object) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        if old and isinstance(old[0], ast.stmt):
            return _keeps_block(old, new)
        return len(old) == len(new) and all(map(_keeps, old, new))
    if not isinstance(old, ast.AST) or not isinstance(new, ast.AST):
        return old == new
    if type(old) is type(new) and all(
        _keeps(value, getattr(new, name)) for name, value in ast.iter_fields(old)
    ):
        return True
    if isinstance(new, ast.IfExp):
        return _keeps(old, new.body) and _keeps(old, new.orelse)
    return isinstance(new, ast.BinOp) and (_keeps(old, new.left) or _keeps(old, new.right))
