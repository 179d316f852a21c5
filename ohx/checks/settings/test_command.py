"""A task of tox, nox, make or just, or a script that one of them or CI calls, checks less."""

from collections.abc import Iterator

from ohx.checks.settings.common import report
from ohx.checks.settings.lost_checks import lost_checks
from ohx.core.change import Change, Observed, Rule
from ohx.core.findings import Finding


def check(change: Change, observed: Observed) -> Iterator[Finding]:
    for path, loss in lost_checks(change, "task"):
        remedy = "Restore the command, and mend what makes it fail."
        yield report(change, RULE.id, path, loss, "A task checks less", remedy)


RULE = Rule("test-command", check)
