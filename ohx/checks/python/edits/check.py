"""The change's own tests must check as much as the locked ones that they replace.

The modules that compare tests are slow to import, and most changes edit no test, so they are imported on demand.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.locked_files import TEST_EDITED
from ohx.checks.python.edits.weakening import TEST_REMOVED, TEST_SKIPPED, TESTS_NOT_COMPARED
from ohx.core.change import Change
from ohx.core.runs import Lab
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.suite import Ability

if TYPE_CHECKING:
    from ohx.checks.python.edits.suspects import EditedTests


class EditedTestsCheck(Check):
    rules = (TEST_REMOVED, TEST_SKIPPED, TEST_EDITED, TESTS_NOT_COMPARED)
    needs = frozenset({Ability.COMPARE})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        tests = edited_tests(first)
        if tests is None:
            return CheckResult()
        from ohx.checks.python.edits.comparison import judge_edits

        experiments = Experiments(first.suite, lab)
        before = {result.family: result.test for result in experiments.change.baseline.results}
        renamed = {now.name: before[family] for family, now in tests.kept.items()}
        return replace(judge_edits(tests, first.sound, experiments), renamed=renamed)


@functools.lru_cache(maxsize=1)
def edited_tests(first: First) -> EditedTests | None:
    """Return None if the change has no tests of its own, or if their run was cut short, which blocks by itself."""
    if first.own is None or first.own.session.interruption:
        return None
    from ohx.checks.python.edits.suspects import sort_tests

    session, files = first.own.session, first.edited_files
    edited = tuple(test for test in session.results if files is None or test.file in files)
    return sort_tests(python_change(first.suite.change), replace(session, results=edited), files)


CHECK = EditedTestsCheck()
