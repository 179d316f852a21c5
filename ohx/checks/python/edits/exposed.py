"""Which checks stand where nothing in their test can catch a failure."""

import ast
from collections.abc import Iterator

from ohx.checks.python.edits.normal import Function


def exposed_lines(module: ast.Module | None) -> set[int]:
    """Return the lines in a test's own body, outside any `try`, `with` or inner function."""
    bodies = [module.body, *(n.body for n in module.body if isinstance(n, ast.ClassDef))] if module else []
    tests = (node for body in bodies for node in body if isinstance(node, Function))
    return {line for test in tests if test.name.startswith("test") for line in _lines(test.body)}


def _lines(block: list[ast.stmt]) -> Iterator[int]:
    for statement in block:
        if isinstance(statement, ast.For | ast.If):
            yield from _lines(statement.body + statement.orelse)
        elif isinstance(statement, ast.Assert | ast.Expr | ast.Assign) and not any(
            isinstance(node, ast.Lambda) for node in ast.walk(statement)
        ):
            yield statement.lineno
