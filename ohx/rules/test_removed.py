"""A locked test is gone from the candidate's own suite."""

from collections.abc import Iterator

from ohx.model.findings import Finding
from ohx.rules.change import Change, Observed, Rule
from ohx.rules.own_tests import successors


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    for test, now in successors(change, observed):
        if now is None:
            yield Finding(
                rule=RULE.id,
                path=test.file,
                line=test.line,
                message=f"{test.id} is no longer in the suite",
                remedy="Put the test back.",
                test=test.id,
                approvable=True,
            )


RULE = Rule("test-removed", check)
