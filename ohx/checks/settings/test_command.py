"""A task of tox, nox, make or just, or a script that one of them or CI calls, checks less."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import report
from ohx.checks.settings.lost_checks import lost_checks
from ohx.core.findings import Finding, Rule
from ohx.suites.pytest.change import PythonChange


def check(change: PythonChange) -> Iterator[Finding]:
    for path, loss in lost_checks(change, "task"):
        remedy = "Restore the command, and mend what makes it fail."
        yield report(change, RULE.id, path, loss, "A task checks less", remedy)


RULE = Rule("test-command", approvable=True)
CHECK = StaticCheck(RULE, check)
