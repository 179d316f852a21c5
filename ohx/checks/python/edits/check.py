"""The change's own tests must check as much as the locked ones that they replace."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.locked_files import KEEP_THE_CHECKS, TEST_EDITED
from ohx.checks.python.edits.losses import Loss
from ohx.core.change import Change
from ohx.core.findings import Finding, Rule
from ohx.core.runs import Lab
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.suite import Ability

if TYPE_CHECKING:
    from ohx.checks.python.edits.suspects import Sorted

_RULES = {
    "removed": (Rule("test-removed", approvable=True), "Put the test back."),
    "skipped": (Rule("test-skipped", approvable=True), "Let the test run as before, and make it pass."),
    "edited": (TEST_EDITED, KEEP_THE_CHECKS),
}


class EditedTestsCheck(Check):
    rules = tuple(rule for rule, _ in _RULES.values())
    needs = frozenset({Ability.COMPARE})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        tests = sorted_tests(first)
        if tests is None:
            return CheckResult()
        from ohx.checks.python.edits.comparison import judge_edits

        runs = Experiments(first.suite, lab)
        before = {result.family: result.test for result in runs.change.baseline.results}
        return CheckResult(
            findings_for(judge_edits(runs.change, tests, first.sound, runs)),
            renamed={now.name: before[family] for family, now in tests.kept.items()},
        )


@functools.lru_cache(maxsize=1)
def sorted_tests(first: First) -> Sorted | None:
    """None if the change has no tests of its own, or if their run was cut short, which blocks by itself."""
    if first.own is None or first.own.session.interruption:
        return None
    from ohx.checks.python.edits.suspects import (
        sort_tests,
    )  # It is slow to import, and most changes need none.

    session, files = first.own.session, first.edited_files
    edited = tuple(test for test in session.results if files is None or test.file in files)
    return sort_tests(python_change(first.suite.change), replace(session, results=edited), files)


def findings_for(losses: Iterable[Loss]) -> list[Finding]:
    findings = []
    for loss in losses:
        rule, remedy = _RULES[loss.kind]
        message = f"{loss.test} {loss.why}"
        findings.append(
            rule.finding(message, remedy, path=loss.path, line=loss.line, detail=loss.detail, test=loss.test)
        )
    return findings


CHECK = EditedTestsCheck()
