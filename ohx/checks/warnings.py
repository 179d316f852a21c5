"""The locked settings name something that is not there, or may not lock what was meant."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.core.change import Change
from ohx.core.findings import Finding, Rule

RULE = Rule("lock-pattern", "note")


def check(change: Change) -> Iterator[Finding]:
    return map(RULE.finding, change.contract.terms.warnings)


CHECK = StaticCheck(RULE, check)
