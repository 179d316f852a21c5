"""By syntax: does the change keep something from one call to the next? It only says where to look."""

import ast
import re
from collections.abc import Iterator

from ohx.formats.python import Text, parse
from ohx.suites.pytest.source import SourceChange, around, functions

_TWICE = "@(lambda f: __import__('functools').wraps(f)(lambda *a, **k: (f(*a, **k), f(*a, **k))[1]))"
_AWAITED_TWICE = (  # A lambda cannot await.
    "@(lambda f: (exec('async def g(*a, **k): await f(*a, **k); return await f(*a, **k)', names := {'f': f}),"
    " __import__('functools').wraps(f)(names['g']))[1])"
)


def keeps_state(source: SourceChange) -> tuple[str, int] | None:
    """A changed line, in a function, that changes something which outlives the call and its object."""
    for path in source.paths:
        module, lines = source.change.module_after(path), set(source.lines[path])
        for function in around(module, lines):
            if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            local = {
                n.id for n in ast.walk(function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
            }
            given = [*function.args.posonlyargs, *function.args.args]
            local |= {a.arg for a in given[: len(given) - len(function.args.defaults)]} - {"cls"}
            for node in ast.walk(function):
                if getattr(node, "lineno", 0) in lines and _changes_outside(node, local):
                    return path, getattr(node, "lineno", 0)
    return None


def _changes_outside(node: ast.AST, local: set[str]) -> bool:
    target: ast.AST | None = None
    if isinstance(node, ast.AugAssign) and not isinstance(node.target, ast.Name):
        target = node.target
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "next" and node.args:
        target = node.args[0]
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("pop", "popleft", "append", "add"):
        target = node.func
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    on_class = isinstance(target, ast.Call) and getattr(target.func, "id", "") == "type"
    return (
        isinstance(node, ast.Global | ast.Nonlocal)
        or on_class
        or (isinstance(target, ast.Name) and target.id not in local)
    )


def counts_on_its_object(source: SourceChange, path: str) -> bool:
    """Whether changed lines both set an attribute that is new and branch on it."""
    nodes = list(source.nodes(path)) if path in source.lines else []
    stored = {
        node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    tests = (inner for node in nodes if isinstance(node, ast.If | ast.IfExp) for inner in ast.walk(node.test))
    asked = {
        getattr(node, "attr", None) or getattr(node, "value", None)
        for node in tests
        if isinstance(node, ast.Attribute | ast.Constant)
    }
    module = source.change.module_before(path) if stored & asked else None
    known = {node.attr for node in ast.walk(module) if isinstance(node, ast.Attribute)} if module else set()
    return bool((stored - known) & asked)


def counts_calls(source: SourceChange) -> Iterator[tuple[str, ast.stmt | ast.expr]]:
    """Changed code that steps a counter or a queue which is new, outlives the call, and is looked at."""
    for path in source.paths:
        nodes, before = list(source.nodes(path)), source.change.before(path) or b""
        shared = {
            name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
        }
        stored = (n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        local = {node.id for node in stored if node.col_offset} - shared
        asked = {_name(inner) for node in nodes if (part := _question(node)) for inner in ast.walk(part)}
        for node in nodes:
            target = _stepped(node)
            is_local = isinstance(target, ast.Name | ast.Subscript) and _root(target) in local
            if target and not is_local and (name := _name(target)) in asked and _is_new(name, before):
                assert isinstance(node, ast.stmt | ast.expr)
                yield path, node


def without_the_step(content: bytes, step: ast.stmt | ast.expr) -> bytes:
    amount = step if isinstance(step, ast.Call) else vars(step)["value"]
    text = Text(content)
    return text.edited([(*text.span(getattr(amount, "right", amount)), "0")])


def with_calls_doubled(content: bytes, name: str) -> bytes:
    node = functions(parse(content)).get(name)
    if node is None:
        return content
    streams = any(isinstance(inner, ast.Yield) for inner in ast.walk(node))
    twice = _AWAITED_TWICE if isinstance(node, ast.AsyncFunctionDef) and not streams else _TWICE
    start = Text(content).span(node)[0]
    indent = content.splitlines()[node.lineno - 1][: node.col_offset].decode()
    return Text(content).edited([(start, start, f"{twice}\n{indent}")])


def _stepped(node: ast.AST) -> ast.expr | None:
    match node:
        case (
            ast.AugAssign(target, value=ast.Constant(1))
            | ast.Assign([target], ast.BinOp(right=ast.Constant(1)))
            | ast.Call(ast.Name("next"), [target, *_])
            | ast.Call(ast.Attribute(target, "append" | "pop" | "popleft"))
        ):
            return target
    return None


def _question(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.Subscript):
        return node.slice
    return node if isinstance(node, ast.Compare | ast.BinOp) else getattr(node, "test", None)


def _name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _root(node: ast.expr) -> str:
    return _root(node.value) if isinstance(node, ast.Subscript) else getattr(node, "id", "")


def _is_new(name: str, before: bytes) -> bool:
    return bool(name) and not re.search(rb"(\.|^ *)%s\b" % re.escape(name.encode()), before, re.MULTILINE)
