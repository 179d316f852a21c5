"""The names that a module or a class of the test side binds, and what it does besides."""

import ast
import re

from ohx.checks.python.edits.normal import Function, called

# Called by pytest or unittest with no test asking for them.
_IMPLICIT = re.compile(
    r"(set_?up|tear_?down|async(Set|Tear)).*|pytestmark|__test__|run|fail\w*|_?assert[A-Z]\w*|__\w+__", re.I
)
_REACHING_OUT = re.compile(
    r"setattr|delattr|setitem|patch|start|__enter__|update|exec|eval|reload|importorskip|skip|\w*filter\w*|setenv"
)
# Hooks that the run itself shows the effect of, or that have none on results.
HARMLESS_HOOKS = re.compile(
    r"pytest_(addoption|report_header|assertrepr_compare|make_parametrize_id|collection_modifyitems|configure"
    r"|report_collectionfinish|terminal_summary)"
)


class Scope:
    def __init__(self, path: str, body: list[ast.stmt]) -> None:
        self.path = path
        self.bindings: dict[str, list[ast.stmt]] = {}
        self.ambient: list[ast.stmt] = []  # acts on every test in reach
        self.stars: list[ast.ImportFrom] = []
        for statement in body:
            self._take(statement)

    def _take(self, statement: ast.stmt) -> None:
        if (
            isinstance(statement, ast.If)
            and re.search(r"__name__ ==|TYPE_CHECKING$", ast.unparse(statement.test))
            and not statement.orelse
        ):
            return
        if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
            self.stars.append(statement)
        names = _bound(statement)
        for name in names:
            earlier = self.bindings.get(name, [])
            replaces = isinstance(statement, Function | ast.ClassDef) and name not in {
                node.id
                for decorator in statement.decorator_list
                for node in ast.walk(decorator)
                if isinstance(node, ast.Name)
            }
            self.bindings[name] = [statement] if replaces else [*earlier, statement]
        if _is_ambient(statement, names):
            self.ambient.append(statement)


def _bound(statement: ast.stmt) -> list[str]:
    if isinstance(statement, Function | ast.ClassDef):
        options = (
            k
            for d in statement.decorator_list
            if isinstance(d, ast.Call)
            for k in d.keywords
            if k.arg == "name"
        )
        return [statement.name, *(str(k.value.value) for k in options if isinstance(k.value, ast.Constant))]
    names = []
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.append((node.asname or node.name).partition(".")[0])
        elif isinstance(node, Function | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
    return list(dict.fromkeys(names))


def _is_ambient(statement: ast.stmt, names: list[str]) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return False
    if isinstance(statement, Function):
        if any("autouse" in ast.unparse(decorator) for decorator in statement.decorator_list):
            return True
        if statement.name.startswith("pytest_"):
            return not HARMLESS_HOOKS.fullmatch(statement.name) or reaches_out(statement)
        return bool(_IMPLICIT.fullmatch(statement.name))
    if isinstance(statement, ast.ClassDef):
        return any(
            reaches_out(part) for part in statement.body if not isinstance(part, Function | ast.ClassDef)
        )
    bare = isinstance(statement, ast.Expr | ast.Delete | ast.Raise | ast.For | ast.While | ast.With)
    return (
        bare
        or any(_IMPLICIT.fullmatch(name) and name != "__all__" for name in names)
        or reaches_out(statement)
    )


def reaches_out(statement: ast.stmt) -> bool:
    """Whether it may change something that it does not own."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            return True
        marks = isinstance(node, ast.Call) and ".mark." in ast.unparse(node.func)
        if isinstance(node, ast.Call) and not marks and _REACHING_OUT.fullmatch(called(node)):
            return True
    return False
