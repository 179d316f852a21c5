"""A GitHub Actions workflow or a GitLab pipeline checks less."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import report
from ohx.checks.settings.lost_checks import lost_checks
from ohx.core.findings import Finding, Rule
from ohx.suites.pytest.change import PythonChange


def check(change: PythonChange) -> Iterator[Finding]:
    for path, loss in lost_checks(change, "ci"):
        remedy = "Restore the step and its triggers, and mend what makes it fail."
        yield report(change, RULE.id, path, loss, "CI checks less", remedy)


RULE = Rule("ci-workflow", approvable=True)
CHECK = StaticCheck(RULE, check)
