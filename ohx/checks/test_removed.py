"""A locked test is gone, and nothing in the candidate's suite checks what it checked."""

from collections.abc import Iterator

from ohx.core.change import Change, Observed, Rule
from ohx.core.findings import Finding


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    for loss in observed.losses:
        if loss.kind == "removed":
            yield loss.finding(RULE.id, "Put the test back.")


RULE = Rule("test-removed", check)
