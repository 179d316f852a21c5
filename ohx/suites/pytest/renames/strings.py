"""Find the strings that name code, as the target of a patch does. An expected value is never one of them."""

import ast
from collections.abc import Iterator

from ohx.suites.pytest.probe.syntax import called_name

# These take a dotted name first.
_BY_NAME = {
    *("patch", "dict", "multiple", "setattr", "delattr"),
    *("import_module", "importorskip", "__import__", "import_string", "run_module", "resolve_name"),
    *("getLogger", "assertLogs", "assertNoLogs"),
}
# These take an object, and then the name of its attribute.
_BY_ATTRIBUTE = {"object", "setattr", "delattr", "getattr", "spy"}
_SETTINGS = {"override_settings", "modify_settings", "settings", "configure"}


def attribute_named_by(node: ast.AST) -> tuple[ast.expr, ast.Constant] | None:
    match node:
        case ast.Call(args=[owner, ast.Constant(str()) as name, *_]) if called_name(node) in _BY_ATTRIBUTE:
            return None if isinstance(owner, ast.Constant) else (owner, name)
    return None


def naming_strings(module: ast.Module, is_settings: bool) -> Iterator[ast.Constant]:
    """`is_settings` says that the module holds a framework's settings, whose constants no test compares with."""
    nodes = list(ast.walk(module))
    given = [each for node in nodes for each in _arguments_that_name(node)]
    # A variable or a parameter holds such a name if it is used for nothing else.
    inside = {inner for each in given for inner in ast.walk(each)}
    loaded = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    holders = {n.id for n in loaded if n in inside} - {n.id for n in loaded if n not in inside}
    holders.add("pytest_plugins")
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if name in holders or (is_settings and name.isupper()):
                given.append(value)
            case ast.Assign([ast.Attribute(ast.Name("settings"))], value):
                given.append(value)
            case ast.Call(args=[names, ast.List(rows) | ast.Tuple(rows), *_]):
                if called_name(node) == "parametrize":
                    given += _columns(names, rows, holders)
    for each in given:
        yield from _strings(each)


def _arguments_that_name(node: ast.AST) -> Iterator[ast.expr]:
    if not isinstance(node, ast.Call):
        return
    name = called_name(node)
    is_by_attribute = name in ("setattr", "delattr") and len(node.args) > (name == "setattr") + 1
    if name in _BY_NAME and not is_by_attribute:
        yield from node.args[:1]
    for keyword in node.keywords:
        if name in _SETTINGS or keyword.arg == "logger" or (name in _BY_NAME and keyword.arg == "target"):
            yield keyword.value


def _columns(names: ast.expr, rows: list[ast.expr], wanted: set[str]) -> Iterator[ast.expr]:
    columns = [
        part.strip() for each in _strings(names) for part in str(each.value).split(",") if part.strip()
    ]
    for row in rows:
        cells = row.args if isinstance(row, ast.Call) else getattr(row, "elts", []) if columns[1:] else [row]
        yield from (cell for column, cell in zip(columns, cells, strict=False) if column in wanted)


def _strings(node: ast.AST) -> Iterator[ast.Constant]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node
    elif isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
        for child in ast.iter_child_nodes(node):
            yield from _strings(child)
