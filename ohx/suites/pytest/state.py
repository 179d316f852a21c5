"""Tell by syntax whether a change keeps something from one call to the next. Only a run can show if it matters."""

import ast

from ohx.suites.pytest.source import SourceChange, around


def keeps_state(source: SourceChange) -> tuple[str, int] | None:
    """The first changed line, in a function, that alters something which outlives the call and its object."""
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
