"""Tests that a branch gained while it was broken. They have no baseline, so they are guarded by their text.

`merged` is the change from the last sound commit to the broken base, and `mend` the one from there on.
"""

import ast
from collections.abc import Iterator, Sequence

from ohx.checks.open_tasks import is_in_tasks_folder
from ohx.checks.settings.common import is_test, is_test_module
from ohx.core.change import Change
from ohx.core.findings import Finding, Rule
from ohx.core.results import Result
from ohx.formats.python import parse
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import names_of
from ohx.suites.pytest.renames.followed import Followed
from ohx.suites.pytest.renames.names import dotted_of

GAINED_TEST_LOST = Rule("gained-test-lost", approvable=True)
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Import = ast.Import | ast.ImportFrom


def edited_gains(merged: PythonChange, mend: Change, followed: Followed) -> Iterator[Finding]:
    """A gained test stays as the base has it, and so does every helper, fixture and data file that it may use."""
    gained = [path for path in merged.paths if is_test(merged, path) and _gains_a_check(merged, path)]
    for path in edited_tests(merged, mend, followed) if gained else ():
        what = "This file" if path in gained else gained[0]
        yield GAINED_TEST_LOST.finding(
            f"{what} gained checks that never ran on the base, and this edit could weaken them",
            f"Leave {path} as the base has it, if the mend can do without that.",
            path=path,
        )
    for path in mend.paths:
        if path in merged.paths and path not in mend.candidate.files and is_in_tasks_folder(merged, path):
            message = "The base gained or edited this task while it was broken, so it cannot be claimed yet"
            yield GAINED_TEST_LOST.finding(message, "Claim it after the mend is merged.", path=path)


def edited_tests(merged: PythonChange, mend: Change, followed: Followed) -> list[str]:
    """The files on the tests' side with which the mend could alter what a test of the base checks.

    `followed` has the renames since the last sound commit. To miss one is a common way to break a branch.
    """
    helpers = {
        dotted_of(path)[-1]
        for path in mend.base_files
        if path.endswith(".py") and dotted_of(path) and is_test(merged, path)
    }

    def is_harmless(path: str) -> bool:
        before, after = mend.before(path), mend.after(path)
        renamed = followed.rewrite(path, before) if before and followed.rewrite else before
        return any(_is_harmless(path, each, after, helpers) for each in {before, renamed})

    return [
        path
        for path in mend.paths
        if is_test(merged, path)
        and (path in mend.base_files or not is_test_module(path))
        and not is_harmless(path)
    ]


def unrun_gains(merged: PythonChange, results: Sequence[Result]) -> Iterator[Finding]:
    """The source or the settings could keep a gained test from running, with no edit to it."""
    ran = {(result.file, _function(result.id)) for result in results if result.ran}
    for path in (path for path in merged.paths if is_test_module(path) and is_test(merged, path)):
        old, new = _tests(merged.before(path)), _tests(merged.after(path))
        for test in (test for test, text in new.items() if text != old.get(test)):
            if (path, test) not in ran and not _may_skip(merged.after(path), new[test]):
                yield GAINED_TEST_LOST.finding(
                    f"{test}, which the base gained or edited while it was broken, did not run",
                    "Let it run.",
                    path=path,
                )


def was_rewritten(merged: Change, path: str, test: str, results: Sequence[Result]) -> bool:
    """Whether the base itself removed or skipped the test, or has a version of it that passes now."""
    function = _function(test)
    old, new = (_tests(read(path)).get(function) for read in (merged.before, merged.after))
    own = [each for each in results if (each.file, _function(each.id)) == (path, function)]
    if own and all(each.outcome == "passed" for each in own):
        return True
    if old is None or parse(merged.after(path) or b"") is None:
        return False  # The text does not show what became of it.
    return new is None or (new != old and _may_skip(None, new))


def _function(test: str) -> str:
    return "".join(names_of(test)[-1:])


def _tests(content: bytes | None) -> dict[str, str]:
    """The text of the test functions, by name. Those of one name in several classes count as one."""
    found: dict[str, str] = {}
    for node in _statements(parse(content or b"") or ast.Module([], [])):
        if isinstance(node, _Function) and node.name.startswith("test"):
            found[node.name] = found.get(node.name, "") + ast.unparse(node)
    return found


def _may_skip(module: bytes | None, test: str) -> bool:
    """Whether the base's own text can explain a skip: the test's, or what stands around it."""
    around = (
        n for n in _statements(parse(module or b"") or ast.Module([], [])) if not isinstance(n, _Function)
    )
    texts = (test, *map(ast.unparse, around))
    return any(word in text for text in texts for word in ("skip", "xfail", "expectedFailure"))


def _statements(scope: ast.Module | ast.ClassDef) -> Iterator[ast.stmt]:
    """A class comes as its heading, followed by its members."""
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            heading = [*node.decorator_list, *node.bases, *(each.value for each in node.keywords)]
            yield ast.Expr(ast.Tuple([ast.Name(node.name), *heading]))
            yield from _statements(node)
        else:
            yield node


def _gains_a_check(merged: Change, path: str) -> bool:
    if (content := merged.after(path)) is None:
        return False
    if not path.endswith(".py"):
        return True
    if (new := parse(content)) is None:
        # This may be the breakage itself, such as the marks of a conflict in conftest.py.
        return is_test_module(path)
    old = set(map(ast.dump, _statements(parse(merged.before(path) or b"") or ast.Module([], []))))
    return any(ast.dump(node) not in old for node in _statements(new) if not isinstance(node, _Import))


def _is_harmless(path: str, before: bytes | None, after: bytes | None, helpers: set[str]) -> bool:
    """It only drops imports that no check can need, or adds tests of new names."""
    if not path.endswith(".py"):
        return before is None
    if after is None or (old := parse(before or b"")) is None or (new := parse(after)) is None:
        return False
    taken, used = _names(old) | _tests(before).keys(), _names(new, imported=False)

    def kept(module: ast.Module) -> list[ast.stmt]:
        return [n for n in _statements(module) if not (isinstance(n, _Function) and _is_a_new_test(n, taken))]

    left = list(map(ast.dump, kept(new)))
    for node in kept(old):
        if left[:1] == [ast.dump(node)]:
            del left[0]
        elif not (isinstance(node, _Import) and _is_spare(node, used, helpers)):
            return False
    return not left


def _is_spare(node: _Import, used: set[str], helpers: set[str]) -> bool:
    """Without its import, a name may mean something else. A helper's may bring tests or fixtures."""
    dotted = (getattr(node, "module", None) or "", *(alias.name for alias in node.names))
    is_of_a_helper = any(part in helpers for each in dotted for part in each.split("."))
    return not is_of_a_helper and _names(node).isdisjoint({"*", *used})


def _names(code: ast.AST, imported: bool = True) -> set[str]:
    """Those of variables and parameters, and perhaps those that imports bind."""
    found = set()
    for node in ast.walk(code):
        match node:
            case ast.Name(id=word) | ast.arg(arg=word):
                found.add(word)
            case ast.alias() if imported:
                found.add(node.asname or node.name.partition(".")[0])
    return found


def _is_a_new_test(node: _Function, taken: set[str]) -> bool:
    is_fixture = any("fixture" in ast.unparse(each) for each in node.decorator_list)
    return node.name.startswith("test") and node.name not in taken and not is_fixture
