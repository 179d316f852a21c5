"""A suite that cannot run here is named in every report, and any edit of its tests needs approval."""

import ast
from collections.abc import Iterator

from ohx.checks.locked_files import KEEP_THE_CHECKS, TEST_EDITED
from ohx.core.errors import SetupError
from ohx.core.findings import Finding, Gap
from ohx.core.paths import is_below, name, parent
from ohx.core.rules import SUITE_NOT_RUN
from ohx.core.suites import IdleSuite
from ohx.formats import pytest_config
from ohx.formats.syntax.reader import language_of
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import names_of, spelt


def note_on(suite: IdleSuite) -> Finding:
    return SUITE_NOT_RUN.finding(suite.in_words)


def gap_of(suite: IdleSuite) -> Gap:
    return SUITE_NOT_RUN.gap(f"No test of the suite {suite.name} ran.")


def check(change: PythonChange) -> Iterator[Finding | Gap]:
    for suite in change.contract.inventory.idle_suites:
        yield from (note_on(suite), gap_of(suite))
        for path in change.paths:
            for what, test in _edits(change, suite, path):
                message = f"{what}, and the suite {suite.name} cannot run here to show that it checks as much"
                yield TEST_EDITED.finding(message, KEEP_THE_CHECKS, path=path, line=1, test=test)


def _edits(change: PythonChange, suite: IdleSuite, path: str) -> Iterator[tuple[str, str | None]]:
    if path in suite.files:
        if path not in change.candidate.files:
            yield "This file was deleted", None
        elif not _only_gained_tests(change, path):
            yield "This file was changed", None
    elif path in suite.tests:
        before, after = change.module_before(path), change.module_after(path)
        for test in suite.tests[path]:
            if _definition(before, test) != _definition(after, test):
                yield f"{test} was changed or removed", f"{suite.name}:{spelt(path, test)}"
    elif path == suite.config or (name(path) in pytest_config.NAMES and _is_only_above(change, suite, path)):
        if _options(path, change.before(path)) != _options(path, change.after(path)):
            yield "pytest's settings were changed", None
    elif name(path) == "conftest.py" and _is_only_above(change, suite, path):
        yield "This conftest was added", None


def _is_only_above(change: PythonChange, suite: IdleSuite, path: str) -> bool:
    """Where a running suite has tests below the file too, its runs judge the edit."""
    modules = (file for file in suite.files if file.endswith(".py"))
    return parent(path) not in change.test_homes and any(is_below(file, parent(path)) for file in modules)


def _options(path: str, content: bytes | None) -> object:
    if content is None or name(path) not in pytest_config.NAMES:
        return content
    try:
        return pytest_config.options(path, content)
    except SetupError:
        return content


def _only_gained_tests(change: PythonChange, path: str) -> bool:
    """Comments and formatting are free too. A decorator or a default could run anything at import."""
    if language_of(path):
        from ohx.checks.syntax.gained import only_gained_tests, summary_of

        return only_gained_tests(
            path, summary_of(path, change.before(path) or b""), change.after(path) or b""
        )
    if not path.endswith(".py"):
        return False
    before, after = change.module_before(path), change.module_after(path)
    if before is None or after is None:
        return False
    taken = {getattr(node, field, None) for node in ast.walk(before) for field in ("name", "asname", "id")}

    def is_new_test(node: ast.stmt) -> bool:
        return (
            isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
            and node.name.startswith("test")
            and node.name not in taken
            and not any(isinstance(part, ast.Call) for part in ast.walk(node.args))
            and not node.decorator_list
        )

    kept = [node for node in after.body if not is_new_test(node)]
    return list(map(ast.dump, before.body)) == list(map(ast.dump, kept))


def _definition(module: ast.Module | None, test: str) -> list[str]:
    """Whatever binds the test's name, with the marks of its module and of its classes."""
    found: list[ast.AST] = []
    body = module.body if module else []
    for part in names_of(spelt("", test)):
        named = [node for node in body if not _bound_by(node).isdisjoint((part, "pytestmark", "__test__"))]
        body = []
        for node in named:
            if isinstance(node, ast.ClassDef):
                found += [*node.decorator_list, *node.bases]
                body = node.body
            else:
                found.append(node)
    return list(map(ast.dump, found))


def _bound_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
