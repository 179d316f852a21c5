"""What no test vouches for: changed code that none ran, and new tests that prove nothing."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.edits.check import edited_tests
from ohx.checks.python.proof.definitions import (
    changed_definitions,
    changed_statements,
    code_of,
    product_paths,
    watched_lines,
)
from ohx.core import rules
from ohx.core.change import Change
from ohx.core.findings import Gap, Rule
from ohx.core.proof import PROVING, NewTest, Proof, Standing
from ohx.core.results import SUBTEST, Result
from ohx.core.runs import Lab, Probes, Run, Tests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.observations import Observations, observations_of
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.source import SourceChange, span
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.service_files import served_in
from ohx.suites.suite import Ability, Suite

if TYPE_CHECKING:
    from ohx.checks.python.edits.suspects import Family

_MOST_OF_A_KIND = 200


def first_runs(first: First) -> list[Run]:
    """Return the watched runs of the locked tests, the tasks' acceptance tests and the change's own tests."""
    return [*first.locked, *first.beside, *([first.own] if first.own else [])]


class UntestedCheck(Check):
    rules = (
        rules.LINES_NOT_EXECUTED,
        rules.FUNCTION_WITHOUT_TEST,
        rules.TEST_ASSERTS_NOTHING,
        rules.TEST_PASSES_ANYWAY,
        rules.TEST_NEVER_RUNS,
        rules.TEST_NOT_TRIED,
    )
    needs = frozenset({Ability.COMPARE})

    def prepare(self, suite: Suite) -> Probes:
        assert isinstance(suite, PytestSuite)
        return Probes(lines=watched_lines(suite.source))

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        watched = first_runs(first)
        if any(run.session.interruption for run in watched):
            return CheckResult()  # What was executed is reported at the end of a run, and this one blocks.
        experiments, tests = Experiments(first.suite, lab), edited_tests(first)
        own = observations_of(first.own)[0] if first.own else Observations()
        others = list(tests.others.values()) if tests else []
        edited = [*others, *(now for _, now in tests.grown)] if tests else []
        known = {test.family for test in experiments.change.baseline.results}
        new = [family for family in others if family.name not in known and family.having("passed")]

        executed = {site for run in watched for site in observations_of(run)[0].all_executed()}
        by_new_tests = {site for family in edited for site in own.executed.get(family.name, ())}
        by_new_tests |= {
            site
            for run in filter(_has_new_tests, first.beside)
            for site in observations_of(run)[0].all_executed()
        }
        hollow = [
            family
            for family in new
            if _is_hollow(experiments.change, family, own.counts.get(family.name, {}))
        ]
        code_changed = _has_changed_code(experiments.change)
        judged = _new_tests(first, experiments, code_changed)
        by_tasks = {
            site
            for run in first.beside
            if _is_a_task_done(run)
            and not _passes_in_part_anyway(run.session.results, experiments.change.baseline.results, judged)
            for site in observations_of(run)[0].all_executed()
        }
        proving = [*filter(None, [by_tasks]), *_executed_by(first, judged, *PROVING)]
        by_new_names = set[str]().union(*_executed_by(first, judged, "missing-name"))
        functions = changed_definitions(experiments.source, proving, by_new_names)
        proof = Proof(
            code_changed=code_changed,
            tests=tuple(test for same in judged.values() for test in same),
            functions=tuple(functions),
            by_task=bool(by_tasks),
        )
        about_tests = [gap for same in judged.values() for gap in _gaps_of(same)]
        # Nothing says which lines a service executes, and a gap of its own tells that.
        served = served_in(watched)
        kinds = (
            (gap for gap in _unexecuted(experiments.source, executed) if gap.path not in served),
            (gap for gap in _untested(experiments.source, by_new_tests) if gap.path not in served),
            (_about(family, rules.TEST_ASSERTS_NOTHING, "asserts nothing") for family in hollow),
            *([gap for gap in about_tests if gap.kind == rule.id] for rule in self.rules),
        )
        return CheckResult(
            gaps=[gap for gaps in kinds for gap in islice(gaps, _MOST_OF_A_KIND)], proofs=[proof]
        )


def _has_new_tests(run: Run) -> bool:
    """The locked run of another suite has none."""
    program = run.request.program
    return run.request.tests is Tests.OWN or (isinstance(program, PytestSuite) and bool(program.task_rule))


def _is_a_task_done(run: Run) -> bool:
    program, outcomes = run.request.program, {result.outcome for result in run.session.results}
    return (
        isinstance(program, PytestSuite) and bool(program.task_rule) and outcomes - {"skipped"} == {"passed"}
    )


def _passes_in_part_anyway(
    task: Sequence[Result], baseline: Sequence[Result], judged: Mapping[str, Sequence[NewTest]]
) -> bool:
    """What a task's run executed then proves nothing, and each of its tests must stand for itself."""
    passing = {result.test.function for result in baseline if result.outcome == "passed"}
    passing |= {name for name, same in judged.items() if any(t.standing == "passes-anyway" for t in same)}
    return any(result.test.function in passing for result in task)


def _unexecuted(source: SourceChange, executed: Collection[str]) -> Iterator[Gap]:
    for path in product_paths(source):
        stretches: list[list[int]] = []
        follows = False
        for node in sorted(
            changed_statements(source, path, source.change.module_after(path)), key=lambda n: n.lineno
        ):
            end = node.lineno if hasattr(node, "body") else span(node)[-1]
            if f"{path}:{node.lineno}" in executed:
                follows = False
            elif follows and node.lineno <= stretches[-1][1] + 3:
                stretches[-1][1] = end
            else:
                stretches.append([node.lineno, end])
                follows = True
        for start, end in stretches:
            gap = rules.LINES_NOT_EXECUTED.gap("No test executed this changed code.", path, start, end=end)
            yield replace(gap, by_coverage=True)


def _untested(source: SourceChange, by_new_tests: Collection[str]) -> Iterator[Gap]:
    for path in product_paths(source):
        for name, (_, node) in source.edited(path).items():
            changed = _changed_sites(source, path, node)
            if changed and not any(site in by_new_tests for site in changed):
                text = f"{name} is new or changed, and no new test reaches it."
                yield rules.FUNCTION_WITHOUT_TEST.gap(text, path, node.lineno)


def _changed_sites(source: SourceChange, path: str, function: ast.stmt) -> list[str]:
    return [f"{path}:{node.lineno}" for node in changed_statements(source, path, function)]


def _is_hollow(change: PythonChange, family: Family, counts: Mapping[str, int]) -> bool:
    """Whether no check that could have failed ran in the test or in its helpers."""
    function, file = family.shape.function, family.cases[0].file
    if function is None:
        return False
    idle = {function.lineno}
    for node in ast.walk(function):
        if isinstance(node, ast.Assert) and not any(isinstance(n, ast.Name) for n in ast.walk(node.test)):
            idle.add(node.lineno)
    return not {site.rstrip("*") for site in counts} - {f"{file}:{line}" for line in idle}


def _has_changed_code(change: PythonChange) -> bool:
    """Whether Python source differs in more than comments, docstrings and layout."""

    tests = set(own_test_side(change))
    paths = (p for p in change.paths if p.endswith(".py") and p not in tests and not change.is_test_side(p))
    try:
        return any(code_of(change.module_before(p)) != code_of(change.module_after(p)) for p in paths)
    except RecursionError:
        return True


def _new_tests(first: First, experiments: Experiments, code_changed: bool) -> dict[str, list[NewTest]]:
    """Return them by test function, and under "" those that have no result. Most changes import nothing here."""
    change, found = experiments.change, dict[str, list[NewTest]]()
    tests = edited_tests(first)
    if tests or any(result.outcome == "failed" for result in change.baseline.results):
        from ohx.checks.python.proof.standings import mended, standings

        locked = [result for run in first.locked for result in run.session.results]
        found |= mended(change.baseline.results, locked) if code_changed else {}
        for function, same in (standings(first, tests, experiments, code_changed) if tests else {}).items():
            found[function] = same or found.get(function, [])
    if any(p.endswith(".py") and (change.is_test_side(p) or "test" in p) for p in change.paths) or tests:
        from ohx.checks.python.proof.uncollected import uncollected_tests

        found[""] = list(uncollected_tests(change, [run.session for run in first_runs(first)]))
    return found


def _executed_by(
    first: First, tests: Mapping[str, Sequence[NewTest]], *standings: Standing
) -> list[set[str]]:
    """The changed lines that each test function with one of these standings executed."""
    functions = [name for name, same in tests.items() if name and any(t.standing in standings for t in same)]
    seen = [observations_of(run)[0].executed for run in (*first.locked, first.own) if run]
    return [{site for each in seen for site in each.get(name, ())} for name in functions]


def _gaps_of(tests: Sequence[NewTest]) -> Iterator[Gap]:
    """`tests` are of one function. A table may well have rows that pin what did not change."""
    for test in tests:
        if test.standing == "never-runs":
            text = f"The new test {test.name} never runs ({test.why})."
            yield rules.TEST_NEVER_RUNS.gap(text, test.path, test.line or 1)
    ran = [test for test in tests if test.standing != "never-runs"]
    if unknown := next((test for test in ran if test.standing == "unknown"), None):
        text = f"ohx could not tell whether {unknown.name} needs the change: {unknown.why}."
        yield rules.TEST_NOT_TRIED.gap(text, unknown.path, unknown.line or 1)
    if ran and all(test.standing == "passes-anyway" for test in ran):
        name = ran[0].name.partition("[")[0].removesuffix(SUBTEST)
        words = {"row": f"Each new row of {name}", "checks": f"With its new checks, {name}"}
        text = f"{words.get(ran[0].part, f'The new test {name}')} passes without the change too."
        yield rules.TEST_PASSES_ANYWAY.gap(text, ran[0].path, ran[0].line or 1)


def _about(family: Family, rule: Rule, what: str) -> Gap:
    first = family.cases[0]
    return rule.gap(f"The new test {first.test.name} {what}.", first.file, first.line or 1)


CHECK = UntestedCheck()
