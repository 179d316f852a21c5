"""A pattern in the locked settings matches nothing, or may not lock what was meant."""

from collections.abc import Iterator

from ohx.core.change import Change, Observed, Rule
from ohx.core.findings import Finding


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    for warning in change.contract.terms.warnings:
        yield Finding(rule=RULE.id, severity="note", message=warning)


RULE = Rule("lock-pattern", check)
