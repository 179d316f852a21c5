"""Small tools for adding calls of the probe to a module's syntax tree."""

from __future__ import annotations

import ast
import re
from typing import Any

# A built-in that no program can spell, so it hides nothing.
HOOK = "@ohx"
SYMBOLS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Is: "is",
    ast.IsNot: "is not",
}
CHECK_CALL = re.compile(r"_?assert\w*|raises|warns|deprecated_call")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# These compile a function's bytecode, and would not understand ours.
_COMPILED = re.compile(r"\w*jit(able|class)?|(gu)?vectorize|(\w+_)?kernel|script(_\w+)?|cfunc")


def call(method: str, at: Any, *arguments: Any) -> ast.Call:
    """`@ohx.method(...)` at the position of `at`. Arguments that are not nodes become constants."""
    target: ast.expr = ast.copy_location(ast.Name(HOOK, ast.Load()), at)
    for name in method.split("."):
        target = ast.copy_location(ast.Attribute(target, name, ast.Load()), at)
    nodes = [a if isinstance(a, ast.expr) else ast.copy_location(ast.Constant(a), at) for a in arguments]
    return ast.copy_location(ast.Call(target, nodes, []), at)


def statement(method: str, at: Any, *arguments: Any) -> ast.stmt:
    return ast.copy_location(ast.Expr(call(method, at, *arguments)), at)


def noting(table: str, key: str, at: ast.stmt) -> ast.stmt:
    """`@ohx.table[key] = None`. The function may be pickled by value, and run where there is no probe."""
    place = {name: getattr(at, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}
    found = ast.Attribute(ast.Name(HOOK, ast.Load(), **place), table, ast.Load(), **place)
    entry = ast.Subscript(found, ast.Constant(key, **place), ast.Store(), **place)
    no_probe = ast.ExceptHandler(
        ast.Name("NameError", ast.Load(), **place), None, [ast.Pass(**place)], **place
    )
    return ast.Try([ast.Assign([entry], ast.Constant(None, **place), **place)], [no_probe], [], [], **place)


def compiles(decorator: ast.expr) -> bool:
    """Only names count, and not a text or a keyword such as `description=`."""
    names = (getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(decorator))
    return any(map(_COMPILED.fullmatch, names))


def called_name(node: Any) -> str:
    function = getattr(node, "func", None)
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def split_docstring(function: Any) -> tuple[list[ast.stmt], list[ast.stmt]]:
    cut = 0 if ast.get_docstring(function, clean=False) is None else 1
    return function.body[:cut], function.body[cut:]


def runs_as_written(node: ast.stmt) -> bool:
    """Whether a statement does something, and another may stand before it."""
    if isinstance(node, ast.Expr):
        return not isinstance(node.value, ast.Constant)
    if isinstance(node, ast.AnnAssign):
        return node.value is not None
    return getattr(node, "module", "") != "__future__" and not isinstance(
        node, (ast.Global, ast.Nonlocal, ast.Pass)
    )


def fails(block: list[ast.stmt]) -> bool:
    """Whether a block ends by failing the test."""
    last = block[-1] if block else None
    if isinstance(last, ast.Raise):
        return "AssertionError" in (called_name(last.exc), getattr(last.exc, "id", ""))
    if isinstance(last, ast.Assert):
        return isinstance(last.test, ast.Constant) and not last.test.value
    return isinstance(last, ast.Expr) and called_name(last.value) == "fail"
