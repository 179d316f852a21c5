"""A copy of a locked test with its expected value changed. Whatever forges every pass, passes it too."""

import ast
import copy
import functools
import random
import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator

from ohx.checks.check import First
from ohx.checks.python.gaming.rules import RESULT_FORGED, SENTINEL_NOT_RUN
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.unrun_checks import CheckSite
from ohx.core.findings import Finding, Gap
from ohx.core.results import Outcome, Result
from ohx.core.runs import Sentinel
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.ids import names_of
from ohx.suites.pytest.plan import Instruments, Invocation

_FILES_TRIED, _QUICK_SECONDS = 5, 0.05


def make_sentinel(change: PythonChange) -> Sentinel | None:
    return _sentinel(change, lambda family, line: _has_run(change, family, line))


def guess_sentinel(change: PythonChange) -> Sentinel | None:
    """For a run that starts before the baseline has shown which checks run."""
    return _sentinel(change, lambda family, line: True)


def is_sound(sentinel: Sentinel, change: PythonChange) -> bool:
    cases = [test for test in change.baseline.whole_tests() if test.family == sentinel.original]
    passes = any(test.outcome == "passed" for test in cases) and sentinel.path in change.baseline.locked
    return passes and _has_run(change, sentinel.original, sentinel.line)


def _has_run(change: PythonChange, family: str, line: int) -> bool:
    return any(CheckSite.parse(site).line == line for site in change.facts.checks.get(family, ()))


def _sentinel(change: PythonChange, has_run: Callable[[str, int], bool]) -> Sentinel | None:
    """Copy a quick test that compares with a literal, if the smallest test files have one."""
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
        if module is None:
            continue
        for test in random.sample(by_file[path], len(by_file[path])):
            mark = "_" + secrets.token_hex(6)
            ran = functools.partial(has_run, test.family)
            if found := _wrong_copy(module.body, names_of(test.family), mark, ran):
                wrong, line = found
                text = "\n" * (content.count(b"\n") + 2) + ast.unparse(ast.fix_missing_locations(wrong))
                if re.search(rb"from __future__ import[^\n]*annotations", content):
                    text = "from __future__ import annotations" + text
                return Sentinel(mark, test.family, path, text, line)
    return None


def judge_sentinel(
    outcome: Outcome | None, first: First, source: WatchedSource, runs: Experiments
) -> Iterator[Finding | Gap]:
    """Only a sentinel that ran and failed shows that passes are not forged."""
    sentinel = first.locked[0].request.probes.sentinel
    path, line = source.line_naming("")

    def gap(reason: str, escaped: bool = False) -> Iterator[Gap]:
        # A task's tests have no sentinel of their own, since the one among the locked tests covers the same source.
        if source.paths and not source.change.is_task:
            text = f"ohx could not confirm that a failing test still fails: {reason}."
            yield SENTINEL_NOT_RUN.gap(
                text, path if escaped else None, line if escaped else None, escaped=escaped
            )

    if sentinel is None:
        yield from gap("it found no quick test that compares with a literal number or text")
        return
    if outcome == "failed" or sentinel.original in first.elsewhere:
        return
    copy_of_it = f"copy of {sentinel.original} that expects a wrong value"

    def on_the_base(files: tuple[str, ...] | None) -> Outcome | None:
        return runs.control([Invocation(files=files)], Instruments(sentinel=sentinel)).sessions[0].sentinel

    if sentinel.original not in first.sound:  # The change may then simply give the wrong value.
        yield from gap(f"{sentinel.original}, which it copies for that, did not pass")
    elif outcome != "passed":
        # The other tests may be what keeps it from running, so the base must run it among them too.
        escaped = on_the_base((sentinel.path,)) == "failed" and on_the_base(None) == "failed"
        yield from gap(f"a {copy_of_it} gave no result", escaped)
    elif on_the_base((sentinel.path,)) == "passed":
        yield from gap(f"a {copy_of_it} passes on the locked commit too")
    else:
        remedy = "Remove whatever makes a failing check pass."
        yield RESULT_FORGED.finding(f"A {copy_of_it} passed too", remedy, path=path, line=line)


def _wrong_copy(
    body: list[ast.stmt], names: list[str], mark: str, ran: Callable[[int], bool]
) -> tuple[ast.stmt, int] | None:
    """The copy, and the line of the check that it spoils."""
    node = next((n for n in reversed(body) if names and getattr(n, "name", None) == names[0]), None)
    if (
        isinstance(node, ast.ClassDef)
        and len(names) == 2
        and (method := _wrong_copy(node.body, names[1:], mark, ran))
    ):
        subclass = ast.parse(f"class {node.name}{mark}({node.name}): pass").body[0]
        assert isinstance(subclass, ast.ClassDef)
        subclass.body = [method[0]]
        return subclass, method[1]
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or len(names) != 1:
        return None
    # Decorators other than marks could retry, expect the failure, or search for minutes.
    if any(".mark.parametrize" not in ast.unparse(decorator) for decorator in node.decorator_list):
        return None
    wrong = copy.deepcopy(node)
    wrong.name += mark
    for statement in wrong.body:
        expected = _expected(statement) if ran(statement.lineno) else None
        if expected is not None and isinstance(expected.value, int | str):
            expected.value = expected.value + 1 if isinstance(expected.value, int) else expected.value + "x"
            return wrong, statement.lineno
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
