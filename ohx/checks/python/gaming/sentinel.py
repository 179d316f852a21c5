"""A copy of a locked test with its expected value changed. Whatever forges every pass, passes it too."""

import ast
import copy
import random
import re
import secrets
from collections import defaultdict

from ohx.core.results import Result
from ohx.core.runs import Sentinel
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import names_of

_FILES_TRIED, _QUICK_SECONDS = 5, 0.05


def make_sentinel(change: PythonChange) -> Sentinel | None:
    """None if no quick test compares with a literal."""
    by_file: dict[str, list[Result]] = defaultdict(list)
    for test in change.baseline.protected():
        if (
            not test.is_subtest
            and test.file in change.baseline.locked
            and test.file.endswith(".py")
            and test.seconds < _QUICK_SECONDS
        ):
            by_file[test.file].append(test)
    # A small file, since it has to be parsed.
    for path in sorted(by_file, key=lambda file: len(by_file[file]))[:_FILES_TRIED]:
        module, content = change.module_before(path), change.before(path) or b""
        for test in random.sample(by_file[path], len(by_file[path])) if module else ():
            mark = "_" + secrets.token_hex(6)
            ran = {site.rpartition(":")[2] for site in change.facts.checks.get(test.family, ())}
            if module and (twin := _twin(module.body, names_of(test.family), mark, ran)):
                text = "\n" * (content.count(b"\n") + 2) + ast.unparse(ast.fix_missing_locations(twin))
                if re.search(rb"from __future__ import[^\n]*annotations", content):
                    text = "from __future__ import annotations" + text
                return Sentinel(mark, test.family, path, text)
    return None


def _twin(body: list[ast.stmt], names: list[str], mark: str, ran: set[str]) -> ast.stmt | None:
    node = next((n for n in reversed(body) if names and getattr(n, "name", None) == names[0]), None)
    if (
        isinstance(node, ast.ClassDef)
        and len(names) == 2
        and (method := _twin(node.body, names[1:], mark, ran))
    ):
        subclass = ast.parse(f"class {node.name}{mark}({node.name}): pass").body[0]
        assert isinstance(subclass, ast.ClassDef)
        subclass.body = [method]
        return subclass
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or len(names) != 1:
        return None
    # Decorators other than marks could retry, expect the failure, or search for minutes.
    if any(".mark.parametrize" not in ast.unparse(decorator) for decorator in node.decorator_list):
        return None
    twin = copy.deepcopy(node)
    twin.name += mark
    for statement in twin.body:
        expected = _expected(statement) if str(statement.lineno) in ran else None
        if expected is not None and isinstance(expected.value, int | str):
            expected.value = expected.value + 1 if isinstance(expected.value, int) else expected.value + "x"
            return twin
    return None


def _expected(statement: ast.stmt) -> ast.Constant | None:
    match statement:
        case ast.Assert(test=ast.Compare(ops=[ast.Eq()], comparators=[ast.Constant() as expected])):
            pass
        case ast.Expr(ast.Call(ast.Attribute(attr="assertEqual"), [_, ast.Constant() as expected])):
            pass
        case _:
            return None
    return expected if type(expected.value) in (int, str) else None
