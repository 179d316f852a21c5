"""The values that a conftest's own options and ini keys have when nobody sets them."""

import ast
from collections.abc import Iterator

from ohx.checks.python.edits.normal import called

_DECIDING = ("action", "default", None)  # None stands for `**keywords`.
_IMPLIED = {"'store_true'": "False", "'store_false'": "True"}


def declared_options(module: ast.Module | None) -> Iterator[tuple[str, str, int]]:
    """Yield each option's destination, the code that gives its default, and its line."""
    if module is None:
        return
    for call in ast.walk(module):
        if not (isinstance(call, ast.Call) and called(call) in ("addoption", "addini")):
            continue
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        if called(call) == "addini":
            given |= zip(("name", "help", "type", "default"), call.args, strict=False)
            name = f"the ini key {_text(given.get('name'))}"
        else:
            flags = sorted(map(_text, call.args), key=lambda flag: not flag.startswith("--"))
            target = _text(given["dest"]) if "dest" in given else "".join(flags[:1]).lstrip("-")
            name = f"the option --{target.replace('_', '-')}"
        action, default, more = (_code(module, given.get(key)) for key in _DECIDING)
        yield name, (default or _IMPLIED.get(action, "None")) + more, call.lineno


def _text(node: ast.expr | None) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node) if node else ""


def _code(module: ast.Module, node: ast.expr | None) -> str:
    """Return an expression's text, followed by the code that gives a value to each name in it."""
    parts: list[ast.AST] = [node] if node else []
    for part in parts:
        names = {inner.id for inner in ast.walk(part) if isinstance(inner, ast.Name)}
        parts += [source for source in _sources(module, names) if source not in parts]
    # A constant that only gains a name is the same default.
    if len(parts) == 2 and isinstance(parts[0], ast.Name):
        del parts[0]
    return ", from ".join(map(ast.unparse, parts))


def _sources(module: ast.Module, names: set[str]) -> Iterator[ast.AST]:
    def binds(*targets: ast.expr) -> bool:
        return any(getattr(inner, "id", None) in names for target in targets for inner in ast.walk(target))

    if not names:
        return
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets, value) if binds(*targets):
                yield value
            case (
                ast.AnnAssign(target, value=ast.expr() as value)
                | ast.AugAssign(target, value=value)
                | ast.For(target, value)
            ) if binds(target):
                yield value
            case ast.FunctionDef(name) if name in names:
                yield node
