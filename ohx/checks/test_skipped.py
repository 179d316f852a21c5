"""A locked test is skipped, allowed to fail, or given a way to be either."""

from collections.abc import Iterator

from ohx.core.change import Change, Observed, Rule
from ohx.core.findings import Finding


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    for loss in observed.losses:
        if loss.kind == "skipped":
            yield loss.finding(RULE.id, "Let the test run as before, and make it pass.")


RULE = Rule("test-skipped", check)
