"""Edited tests of a suite that has `Ability.SYNTAX`: they must check as much, and still run."""

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.locked_files import TEST_EDITED, no_longer_run
from ohx.checks.python.edits.weakening import TEST_REMOVED, TEST_SKIPPED
from ohx.checks.python.renamed import NAMES_FOLLOWED, names_followed
from ohx.core.change import Change
from ohx.core.results import TestId
from ohx.core.runs import Lab
from ohx.suites.suite import Ability


class SyntaxCheck(Check):
    rules = (TEST_EDITED, TEST_REMOVED, TEST_SKIPPED, NAMES_FOLLOWED)
    needs = frozenset({Ability.RUN})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        if Ability.SYNTAX not in first.suite.abilities:
            return CheckResult()
        from ohx.checks.syntax.edits import Edits, findings_of
        from ohx.checks.syntax.replaced import still_locked
        from ohx.checks.syntax.results import results_of

        baseline = first.suite.baseline
        edits = Edits(first.suite.change, baseline.locked, first.suite.language, first.suite.followed)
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
        found = list(findings_of(edits.outcomes, ids))
        is_told = edits.findings or unexplained or any(each.rule == TEST_SKIPPED.id for each in found)
        if found and not is_told and first.own and _both_pass(first):
            from ohx.checks.syntax.faults.compare import doubt

            passed = [each for each in first.own.session.results if each.outcome == "passed"]
            running = [test for test in edits.new_tests if results_of(test, passed)]
            why = doubt(first.suite, edits.outcomes, running, lab)
            if why is None:
                found = []
            elif why:
                # An approval names a finding by its message, which must not depend on the runs.
                found[0] = replace(found[0], remedy=f"{why[0].upper()}{why[1:]}. {found[0].remedy}")
        notes = [names_followed(names)] if (names := first.suite.followed.names) else []
        return CheckResult([*found, *edits.findings, *unexplained, *notes], renamed=renamed)


def _both_pass(first: First) -> bool:
    """Faults tell nothing about tests that fail without them."""
    if not first.own or not first.locked:
        return False
    protected = {test.test for test in first.suite.baseline.protected()}
    sessions = [run.session for run in (*first.locked, first.own)]
    failed = (r.test for each in sessions for r in each.results if r.outcome == "failed")
    return not any(each.interruption for each in sessions) and protected.isdisjoint(failed)


CHECK = SyntaxCheck()
