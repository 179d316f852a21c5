"""What no test vouches for: changed code that none ran, and new tests that would pass anyway."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.edits.check import edited_tests
from ohx.core import rules
from ohx.core.change import Change
from ohx.core.findings import Gap, Rule
from ohx.core.runs import Lab, Probes, Run, Side, Tests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.observations import Observations, observations_of
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.plan import Invocation
from ohx.suites.pytest.probe.syntax import runs_as_written
from ohx.suites.pytest.source import SourceChange, around, span
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.service_files import served_in
from ohx.suites.suite import Ability, Suite

if TYPE_CHECKING:
    from ohx.checks.python.edits.suspects import Family

_MOST_OF_A_KIND = 200
_LEAST_PATIENCE = 10


def first_runs(first: First) -> list[Run]:
    """Return the watched runs of the locked tests, the tasks' acceptance tests and the change's own tests."""
    return [*first.locked, *first.beside, *([first.own] if first.own else [])]


class UntestedCheck(Check):
    rules = (
        rules.LINES_NOT_EXECUTED,
        rules.FUNCTION_WITHOUT_TEST,
        rules.TEST_ASSERTS_NOTHING,
        rules.TEST_PASSES_ANYWAY,
    )
    needs = frozenset({Ability.COMPARE})

    def prepare(self, suite: Suite) -> Probes:
        assert isinstance(suite, PytestSuite)
        return Probes(lines=suite.source.lines)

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
        indifferent = _passing_without_the_change(new, experiments) if experiments.source.paths else []
        # Nothing says which lines a service executes, and a gap of its own tells that.
        served = served_in(watched)
        kinds = (
            (gap for gap in _unexecuted(experiments.source, executed) if gap.path not in served),
            (gap for gap in _untested(experiments.source, by_new_tests) if gap.path not in served),
            (_about(family, rules.TEST_ASSERTS_NOTHING, "asserts nothing") for family in hollow),
            (_about(f, rules.TEST_PASSES_ANYWAY, "passes without the change too") for f in indifferent),
        )
        return CheckResult(gaps=[gap for gaps in kinds for gap in islice(gaps, _MOST_OF_A_KIND)])


def _has_new_tests(run: Run) -> bool:
    """The locked run of another suite has none."""
    program = run.request.program
    return run.request.tests is Tests.OWN or (isinstance(program, PytestSuite) and bool(program.task_rule))


def _statements(source: SourceChange, path: str, within: ast.AST | None) -> list[ast.stmt]:
    lines = set(source.lines[path])
    nodes = around(within, lines)
    return [n for n in nodes if isinstance(n, ast.stmt) and n.lineno in lines and runs_as_written(n)]


def _unexecuted(source: SourceChange, executed: Collection[str]) -> Iterator[Gap]:
    for path in _product(source):
        stretches: list[list[int]] = []
        follows = False
        for node in sorted(
            _statements(source, path, source.change.module_after(path)), key=lambda n: n.lineno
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
    for path in _product(source):
        for name, (_, node) in source.edited(path).items():
            changed = [statement for statement in _statements(source, path, node) if statement is not node]
            if changed and not any(f"{path}:{statement.lineno}" in by_new_tests for statement in changed):
                text = f"{name} is new or changed, and no new test reaches it."
                yield rules.FUNCTION_WITHOUT_TEST.gap(text, path, node.lineno)


def _product(source: SourceChange) -> list[str]:
    tests = set(own_test_side(source.change))
    return [path for path in source.paths if path not in tests]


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


def _passing_without_the_change(new: Sequence[Family], experiments: Experiments) -> list[Family]:
    if not new:
        return []
    cases = [case for family in new for case in family.having("passed")]
    invocation = Invocation(
        files=tuple({case.file for case in cases}), tests=tuple(case.id for case in cases)
    )
    # A test of a fix for slowness, or for a hang, would keep the verdict waiting.
    patience = _LEAST_PATIENCE + 10 * max((case.seconds for case in cases), default=0)
    (probed,) = experiments.side_by_side([Experiment(Side.BASE, Tests.OWN, [invocation], patience=patience)])
    passed = {result.id for result in probed.sessions[0].results if result.outcome == "passed"}
    return [family for family in new if all(case.id in passed for case in family.having("passed"))]


def _about(family: Family, rule: Rule, what: str) -> Gap:
    first = family.cases[0]
    return rule.gap(f"The new test {first.test.name} {what}.", first.file, first.line or 1)


CHECK = UntestedCheck()
