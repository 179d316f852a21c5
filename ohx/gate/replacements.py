"""The locked tests that a task replaces, and what the owner gives up with them."""

import ast
import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence

from ohx.checks.locked_files import TEST_EDITED
from ohx.checks.python.edits.shapes import Shape, SuiteCode
from ohx.checks.python.edits.stronger import is_at_least
from ohx.checks.syntax import replaced as by_syntax
from ohx.core.change import Change
from ohx.core.errors import SetupError
from ohx.core.findings import Finding
from ohx.core.paths import is_below, join
from ohx.core.results import Result
from ohx.core.runs import Lab, Purpose, Request, Side
from ohx.core.tasks import ReplacedTest, TaskTests
from ohx.formats.python import parse
from ohx.formats.settings import nearest
from ohx.gate.task_runs import git_id
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import dotted_name, names_of, spelt, split_path
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.source import functions, span
from ohx.suites.pytest.task import TaskSuite, function_of
from ohx.suites.runners import locked_suites
from ohx.suites.suite import Ability, Suite

_MOST_LINES_A_FILE = 200


def id_of(test: ReplacedTest) -> str:
    return spelt(test.file, test.name)


def named_tests(
    change: PythonChange, given: Sequence[str], signed: Collection[ReplacedTest] = ()
) -> list[ReplacedTest]:
    """Each text is a file, a folder or `path::test`, or a test's id as reports give it.

    Those `signed` before may since have left the contract.
    """
    results = [result for baseline in change.contract.baselines.values() for result in baseline.results]
    known = {id_of(test): test for test in (*map(_as_replaced, results), *signed)}
    found = []
    for text in given:
        path, name = split_path(text)
        path = join(change.contract.terms.layout.folder, path)
        tests = [
            test
            for test in known.values()
            if (test.file == path or is_below(test.file, path))
            and (not name or spelt(test.name, "").startswith(spelt(name, "")))
        ] or [_as_replaced(result) for result in results if result.test.function == text]
        if not tests:
            hint = f" The nearest is {nearest(text, known)}." if known else ""
            raise SetupError(
                "task-no-tests",
                f"{text} names no locked test, so the task cannot replace it.",
                f"Name a locked file, or path::test without a [case].{hint}",
            )
        found += tests
    return found


def overwritten_tests(change: PythonChange, suite: TaskSuite, lab: Lab) -> list[ReplacedTest]:
    """Those of which the acceptance tests hold another version, unless that plainly only adds to them."""
    tests, edited = suite.tests, _edited_files(change, suite.tests)
    cases: dict[str, list[Result]] = {}
    for result in change.baseline.results:
        if function_of(result) in tests.functions or result.file in tests.whole:
            cases.setdefault(function_of(result), []).append(result)
    if not edited or not cases:
        return []
    locked, signed = _locked_code(change), _locked_code(change, dict(tests.contents()))
    # Syntax cannot tell which tests an edited constant, fixture or data file gives another answer.
    request = Request(suite, Purpose.EXPERIMENT, side=Side.BASE, stage="Comparing with the locked tests")
    on_base = lab.run([request])[0].session.results
    loaded = {result.file for result in on_base}
    passing = {(function_of(r), r.test.case) for r in on_base if r.outcome == "passed" and not r.is_subtest}
    added = [_shape(signed, function) for function in tests.functions if function not in cases]

    def is_overwritten(function: str) -> bool:
        old, new = _shape(locked, function), _shape(signed, function)
        if old.function and not new.function:
            return not any(is_at_least(old, renamed) for renamed in added)
        if _text(old) != _text(new):
            return not is_at_least(old, new)
        if split_path(function)[0] not in loaded:
            return old.needs != new.needs
        passed = (r for r in cases[function] if r.outcome == "passed" and not r.is_subtest)
        was_red = any(result.outcome == "failed" for result in cases[function])
        return (was_red and old.needs != new.needs) or any(
            (function, result.test.case) not in passing for result in passed
        )

    return [_as_replaced(results[0]) for function, results in cases.items() if is_overwritten(function)]


def overwritten_in_files(change: Change, tests: TaskTests) -> list[ReplacedTest]:
    """The same for the tests of a suite that takes whole files."""
    return [
        _as_replaced(r)
        for suite in _read_by_syntax(change, tests)
        for r in by_syntax.overwritten(suite, _signed(tests))
    ]


def _read_by_syntax(change: Change, tests: TaskTests) -> list[Suite]:
    return [s for s in locked_suites(change) if s.name == tests.suite and Ability.SYNTAX in s.abilities]


def _signed(tests: TaskTests) -> by_syntax.Signed:
    return {path: (git_id(content), content) for path, content in tests.contents()}


def given_up(
    change: PythonChange, replaced: Sequence[ReplacedTest], tests: TaskTests | None
) -> Iterator[tuple[str, str]]:
    """For the owner: each test with its locked and its signed text, and other edits that they may rest on."""
    files, elsewhere = dict(tests.contents()) if tests else {}, False
    for test in replaced:
        if not test.file.endswith(".py"):  # The difference of its file shows what becomes of it.
            elsewhere = True
            continue
        old = _source(change.before(test.file), id_of(test))
        is_signed = tests is not None and id_of(test) in tests.functions
        new = _source(files.get(test.file), id_of(test)) if is_signed else []
        elsewhere |= old == new or not is_signed
        how = "as the task has it" if is_signed else "with no test of that name in the task"
        yield f"{id_of(test)}, {how}", _diff(old, new, len(old)) or "\n".join(f" {text}" for text in old)
    for path in _edited_files(change, tests) if tests and elsewhere else ():
        old, new = (_lines(content) for content in (change.before(path), files[path]))
        shown = _diff(old, new, 1).splitlines()
        more = [f"... and {len(shown) - _MOST_LINES_A_FILE:,} more lines"] * (len(shown) > _MOST_LINES_A_FILE)
        yield f"{path}, as the task has it", "\n".join(shown[:_MOST_LINES_A_FILE] + more)


def weakened_successors(
    change: PythonChange, replaced: Collection[ReplacedTest], tests: TaskTests
) -> Iterator[Finding]:
    """After the merge only the change's copy is left, so it may not check less than the owner signed."""
    for suite in _read_by_syntax(change, tests):
        yield from by_syntax.weakened_successors(suite, _signed(tests))
    files, paths = dict(tests.contents()), {test.file for test in replaced}
    if tests.suite:
        return
    locked, signed = _locked_code(change), _locked_code(change, files)
    own = SuiteCode(own_test_side(change), change.module_after, change.after)
    still_locked = set(map(function_of, change.baseline.results)).difference(map(id_of, replaced))
    for function in tests.functions:
        path = split_path(function)[0]
        if path not in paths or function in still_locked:
            continue
        old, now = _shape(locked, function), _shape(own, function)
        # A test that the change leaves as it was locked must pass as that.
        is_untouched = path not in change.paths and is_at_least(old, now)
        if not is_untouched and not is_at_least(_shape(signed, function), now):
            yield TEST_EDITED.finding(
                f"{function} takes the place of a locked test, and the change does not have it as it was signed",
                "Give the test the signed text, with the fixtures and constants that were signed.",
                path=path,
                test=function,
                detail="\n".join(_source(files[path], function)),
            )


def _as_replaced(result: Result) -> ReplacedTest:
    return ReplacedTest(result.file, result.test.name)


def _edited_files(change: PythonChange, tests: TaskTests) -> list[str]:
    locked = change.contract.locked
    return [path for path, content in tests.contents() if path in locked and content != change.before(path)]


def _locked_code(change: PythonChange, laid_over: Mapping[str, bytes] = {}) -> SuiteCode:
    def content(path: str) -> bytes:
        return laid_over[path] if path in laid_over else change.before(path) or b""

    return SuiteCode({*change.baseline.locked, *laid_over}, lambda path: parse(content(path)), content)


def _shape(code: SuiteCode, function: str) -> Shape:
    return code.shape(split_path(function)[0], tuple(names_of(function)))


def _text(shape: Shape) -> str:
    return ast.dump(shape.function) if shape.function else ""


def _lines(content: bytes | None) -> list[str]:
    return [text.decode(errors="replace") for text in (content or b"").splitlines()]


def _source(content: bytes | None, function: str) -> list[str]:
    node = functions(parse(content or b"")).get(dotted_name(function))
    if node is None:
        return []
    first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
    return _lines(content)[first - 1 : span(node)[-1]]


def _diff(old: Sequence[str], new: Sequence[str], context: int) -> str:
    body = list(difflib.unified_diff(old, new, n=context, lineterm=""))[3:]
    return "\n".join("..." if text.startswith("@@") else text for text in body)
