"""What locking warned of. Where a job locks the base, a report is the only place in which anyone sees it."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.core.change import Change
from ohx.core.findings import Finding, Rule
from ohx.core.rules import SET_UP_HINT

RULE = Rule("lock-pattern", "note")


def check(change: Change) -> Iterator[Finding]:
    return map(RULE.finding, change.contract.terms.warnings)


def hints(change: Change) -> Iterator[Finding]:
    return map(SET_UP_HINT.finding, change.contract.terms.hints)


CHECKS = [StaticCheck(RULE, check), StaticCheck(SET_UP_HINT, hints)]
