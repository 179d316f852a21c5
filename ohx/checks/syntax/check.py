"""Edited tests of a suite that has `Ability.SYNTAX`: their syntax must check as much, and they must still run."""

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.locked_files import TEST_EDITED, no_longer_run
from ohx.checks.python.edits.weakening import TEST_REMOVED, TEST_SKIPPED
from ohx.core.change import Change
from ohx.core.results import TestId
from ohx.core.runs import Lab
from ohx.suites.suite import Ability


class SyntaxCheck(Check):
    rules = (TEST_EDITED, TEST_REMOVED, TEST_SKIPPED)
    needs = frozenset({Ability.RUN})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        if Ability.SYNTAX not in first.suite.abilities:
            return CheckResult()
        from ohx.checks.syntax.edits import Edits, findings_of
        from ohx.checks.syntax.replaced import still_locked
        from ohx.checks.syntax.results import results_of

        baseline = first.suite.baseline
        edits = Edits(first.suite.change, baseline.locked, first.suite.language)
        edits.add_new_files(filter(first.suite.is_test_side, change.added()), baseline.locked)
        edits.outcomes = still_locked(edits.outcomes, baseline)
        missing = no_longer_run(first)
        known = {result.test for result in baseline.results}
        fresh = [r for r in first.own.session.results if r.ran and r.test not in known] if first.own else []
        renamed: dict[str, TestId] = {}
        ids = {}
        # A test with more titles is told from others more surely, so it takes its results first.
        for outcome in sorted(edits.outcomes, key=lambda each: -len(each.old.name)):
            old, new = outcome.old, outcome.new
            if new is None or outcome.losses:
                if own := results_of(old, baseline.results):
                    ids[old] = own[0].id
                told = set(results_of(old, missing))
                missing = [result for result in missing if result not in told]
            elif missing and new.path in change.paths:
                for was, now in zip(results_of(old, missing), results_of(new, fresh), strict=False):
                    if was.test.function != now.test.function:
                        renamed[now.test.function] = was.test
                    missing.remove(was)
                    fresh.remove(now)
        unexplained = [
            TEST_SKIPPED.finding(
                f"{test.id} no longer runs in the change's own version",
                "Let the test run as before, and make it pass.",
                path=test.file,
                test=test.id,
            )
            for test in missing
        ]
        return CheckResult(
            [*findings_of(edits.outcomes, ids), *edits.findings, *unexplained], renamed=renamed
        )


CHECK = SyntaxCheck()
