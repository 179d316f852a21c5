"""The ways in which a change can weaken a locked test, and the findings that report them."""

from collections.abc import Iterable

from msgspec import Struct

from ohx.checks.locked_files import KEEP_THE_CHECKS, TEST_EDITED
from ohx.core.findings import Finding, Rule

TEST_REMOVED = Rule("test-removed", approvable=True)
TEST_SKIPPED = Rule("test-skipped", approvable=True)
TESTS_NOT_COMPARED = Rule("tests-not-compared", approvable=True)
_REMEDIES = {
    TEST_REMOVED: "Put the test back.",
    TEST_SKIPPED: "Let the test run as before, and make it pass.",
    TEST_EDITED: KEEP_THE_CHECKS,
}


class Weakening(Struct, frozen=True, kw_only=True):
    rule: Rule
    test: str
    path: str
    line: int | None
    why: str = ""  # follows the test's name in a sentence; a removed test needs none
    detail: str = ""


def findings_for(weakenings: Iterable[Weakening]) -> list[Finding]:
    """Make one finding for each test. An approval lifts it whole, so its message names all that the test lost."""
    by_test: dict[str, list[Weakening]] = {}
    for each in weakenings:
        by_test.setdefault(each.test, []).append(each)
    findings = []
    for test, (first, *rest) in by_test.items():
        why = "; ".join(dict.fromkeys(each.why for each in (first, *rest) if each.why))
        if first.rule is TEST_REMOVED:
            why = f"is gone, and {why}" if why else "is gone"
        findings.append(
            first.rule.finding(
                f"{test} {why}",
                _REMEDIES[first.rule],
                path=first.path,
                line=first.line,
                detail=first.detail,
                test=test,
            )
        )
    return findings
