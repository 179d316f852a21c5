"""Which tests, rows and checks of the change's own run are new."""

import ast
import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from ohx.checks.python.edits.suspects import EditedTests, Family
from ohx.core.proof import NewTest, Part, Standing
from ohx.core.results import Result, Session
from ohx.suites.pytest import doctests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import dotted_name
from ohx.suites.pytest.source import functions, span

_LONGEST_CAUSE = 160


class Candidate(Struct, frozen=True):
    """A result of the change's own run that may say something about the change."""

    result: Result
    part: Part

    def standing(self, standing: Standing, why: str = "") -> NewTest:
        result = self.result
        name = result.id.removeprefix(result.test.prefix)
        return NewTest(name, result.file, result.line, standing, self.part, why[:_LONGEST_CAUSE])


def candidates(change: PythonChange, tests: EditedTests, own: Session) -> Iterator[Candidate]:
    """The old rows of a table that grew count as an `old-test`, since ids that are numbered may have shifted."""
    old_subtests, subtests = _subtests(change.baseline.results), _subtests(own.results)
    known = defaultdict(list)
    for result in change.baseline.results:
        known[result.family].append(result)
    grown = {now.name for _, now in tests.grown}
    pairs = [*tests.kept.items(), *tests.others.items()]
    # A linter's plugin makes a test of each new file.
    linters = {r.test.name for r in change.baseline.results if r.id in change.baseline.inspections}
    for locked_name, family in (pair for pair in pairs if pair[1].cases[0].test.name not in linters):
        before = _rows(known.get(locked_name, ()), old_subtests)
        now = _rows(family.cases, subtests)
        is_edited = family.name in tests.others
        if not before:
            yield from (Candidate(row, "row" if _is_row(row) else "test") for row in now)
        elif len(now) > len(before) or (is_edited and len(before) > 1):
            labels = {_label(row) for row in before}
            is_new = {row.id: _label(row) not in labels for row in now}
            if not is_edited and sum(is_new.values()) > len(now) - len(before):
                # The rows got other ids, so only their places can tell them apart.
                is_new = {row.id: place >= len(before) for place, row in enumerate(now)}
            yield from (Candidate(row, "row" if is_new[row.id] else "old-test") for row in now)
        elif is_edited or family.name in grown:
            yield from (Candidate(row, "old-test" if is_edited else "checks") for row in now)
    # A plugin made these, as from a doctest or a file of cases.
    sorted_out, old = {family.name for _, family in pairs}, {r.test for r in change.baseline.results}
    whole = {document.now for document in tests.documents}
    examples_in = functools.cache(lambda path: doctests.sessions(path, change.after(path)))

    def has_other_examples(result: Result) -> bool:
        locked = change.facts.doctests.get(result.id)
        if locked is None or result.file not in change.paths:
            return False
        return doctests.examples("", locked.encode(errors="replace")) not in examples_in(result.file)

    for result in own.results:
        if result.file in whole and result.test.function not in sorted_out:
            yield Candidate(result, "old-test" if result.test in old else "test")
        elif has_other_examples(result):
            yield Candidate(result, "checks")


def idle_checks(change: PythonChange, family: Family, counts: Mapping[str, int]) -> Iterator[NewTest]:
    """Yield the `assert` statements that an old test gained and that never ran, as after a `return`."""
    file, name = family.cases[0].file, dotted_name(family.name)
    was, now = (functions(read(file)).get(name) for read in (change.module_before, change.module_after))
    if was is None or now is None or not family.having("passed"):
        return
    old, ran = {ast.dump(node) for node in _asserts(was)}, {site.rstrip("*") for site in counts}
    for node in _asserts(now):
        if ast.dump(node) not in old and ran.isdisjoint(f"{file}:{line}" for line in span(node)):
            why = f"the assertion in line {node.lineno} is not reached"
            yield NewTest(family.cases[0].test.name, file, node.lineno, "never-runs", "checks", why)


def _asserts(node: ast.AST) -> Iterator[ast.Assert]:
    """A constant one marks a place that must not be reached, and one in a callback may run elsewhere."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Assert) and not isinstance(child.test, ast.Constant):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ExceptHandler):
            yield from _asserts(child)


def _subtests(results: Sequence[Result]) -> dict[str, list[Result]]:
    found = defaultdict(list)
    for result in results:
        if result.is_subtest:
            found[result.parent].append(result)
    return found


def _rows(cases: Sequence[Result], subtests: Mapping[str, Sequence[Result]]) -> list[Result]:
    """A test that passed is stood for by its subtests, if it has any."""
    return [row for case in cases for row in (case.outcome == "passed" and subtests.get(case.id)) or [case]]


def _is_row(result: Result) -> bool:
    return _label(result) != ("", None)


def _label(result: Result) -> tuple[str, str | None]:
    return result.test.case, result.test.subtest
