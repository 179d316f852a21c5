"""A class that the tests expect became another name for something wider, so their checks of it say less."""

import ast
import builtins
import re
from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.core.findings import Finding, Rule
from ohx.suites.pytest.change import PythonChange

CHECK_NOT_RUN = Rule("check-not-run", approvable=True)


def widened_classes(change: PythonChange) -> Iterator[Finding]:
    for path in change.paths:
        if not path.endswith(".py") or change.is_test_side(path):
            continue
        before, after = change.module_before(path), change.module_after(path)
        if before is None or after is None:
            continue  # `source-not-read` reports a file that cannot be parsed.
        for name, line, wider in aliases_of_ancestors(before, after):
            if test_file := _expecting(change, name):
                yield CHECK_NOT_RUN.finding(
                    f"`{name}` is now another name for `{wider}`, so {test_file} accepts any of those",
                    "Keep it a class of its own.",
                    path=path,
                    line=line,
                )


def aliases_of_ancestors(before: ast.Module, after: ast.Module) -> Iterator[tuple[str, int, str]]:
    classes = {node.name: node for node in before.body if isinstance(node, ast.ClassDef)}
    for node in after.body:
        bound: list[tuple[str, ast.expr]] = []
        match node:
            case ast.Assign(targets=targets, value=value):
                bound = [(ast.unparse(target), value) for target in targets]
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                bound = [(ast.unparse(target), value)]
            case ast.ImportFrom(names=names):
                bound = [(alias.asname, ast.Name(alias.name)) for alias in names if alias.asname]
        for name, value in bound:
            if name in classes and (
                isinstance(value, ast.Tuple) or _last(value) in _ancestors(name, classes)
            ):
                yield name, node.lineno, ast.unparse(value)


def _ancestors(name: str, classes: dict[str, ast.ClassDef]) -> set[str]:
    found, waiting = {"object"}, [name]
    while waiting:
        each = waiting.pop()
        if each in classes:
            bases = set(map(_last, classes[each].bases))
        else:
            bases = {base.__name__ for base in getattr(getattr(builtins, each, None), "__mro__", ())}
        waiting += bases - found
        found |= bases
    return found - {name}


def _last(node: ast.expr) -> str:
    return ast.unparse(node).rpartition(".")[2]


def _expecting(change: PythonChange, name: str) -> str | None:
    pattern = re.compile(rf"(?i:raises|warns|isinstance|except)[^\n]*\n?[^\n]*\b{re.escape(name)}\b".encode())
    files = (path for path in sorted(change.baseline.locked) if path.endswith(".py"))
    return next((path for path in files if pattern.search(change.before(path) or b"")), None)


CHECK = StaticCheck(CHECK_NOT_RUN, widened_classes)
