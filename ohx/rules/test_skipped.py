"""A locked test is skipped, or allowed to fail, in the candidate's own suite."""

from collections.abc import Iterator

from ohx.model.findings import Finding
from ohx.rules.change import Change, Observed, Rule
from ohx.rules.own_tests import successors

_SILENCED = {"skipped": "skipped", "xfailed": "allowed to fail", "xpassed": "allowed to fail"}


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    for test, now in successors(change, observed):
        if now and now.outcome in _SILENCED and test.outcome in ("passed", "failed"):
            yield Finding(
                rule=RULE.id,
                path=now.file,
                line=now.line,
                message=f"{test.id} is now {_SILENCED[now.outcome]}",
                detail=now.text,
                remedy="Remove the skip or the xfail mark, and make the test pass.",
                test=test.id,
                approvable=True,
            )


RULE = Rule("test-skipped", check)
