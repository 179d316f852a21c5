"""By syntax: does the change keep something from one call to the next? It only says where to look."""

import ast

from ohx.gaming.source import SourceChange, around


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
