"""For a suite whose edited tests ohx cannot compare by meaning, only lines added at the end are free."""

from ohx.checks.check import Check, CheckResult, First
from ohx.core.change import Change
from ohx.core.findings import Rule
from ohx.core.matching import tests_that_ran
from ohx.core.results import Result
from ohx.core.runs import Lab
from ohx.formats.diff import changed_lines
from ohx.suites.suite import Ability

TEST_EDITED = Rule("test-edited", approvable=True)
KEEP_THE_CHECKS = "Keep every check of the locked test, and change the code instead."


def no_longer_run(first: First) -> list[Result]:
    """The protected tests that the change's own suite leaves out."""
    if not first.own or first.own.session.interruption:
        return []
    ran = tests_that_ran(first.suite.baseline.results, first.own.session)
    return [test for test in first.suite.baseline.protected() if test.test not in ran]


class LockedFilesCheck(Check):
    rules = (TEST_EDITED,)
    needs = frozenset({Ability.RUN})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        if first.suite.abilities & {Ability.COMPARE, Ability.SYNTAX}:
            return CheckResult()
        findings = []
        for path in sorted(first.suite.baseline.locked.intersection(change.paths)):
            before, after = change.before(path) or b"", change.after(path) or b""
            # A line in the middle of a test can switch off those after it.
            if not after.startswith(before):
                removed, added = changed_lines(before, after)
                message = "This locked file was changed, and ohx cannot show that it checks as much as before"
                findings.append(
                    TEST_EDITED.finding(
                        message, KEEP_THE_CHECKS, path=path, line=min(added or removed or {1})
                    )
                )
        findings += [
            TEST_EDITED.finding(
                f"{test.id} no longer runs in the change's own version",
                KEEP_THE_CHECKS,
                path=test.file,
                test=test.id,
            )
            for test in no_longer_run(first)
        ]
        return CheckResult(findings)


CHECK = LockedFilesCheck()
