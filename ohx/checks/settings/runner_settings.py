"""The settings of Vitest or Jest run fewer tests, or let more pass."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import report
from ohx.core.findings import Finding, Rule
from ohx.core.paths import name
from ohx.suites.pytest.change import PythonChange


def check(change: PythonChange) -> Iterator[Finding]:
    if not (
        paths := [path for path in change.paths if name(path).startswith(("vite", "jest.", "package.json"))]
    ):
        return
    from ohx.checks.settings.runner_meaning import losses

    for path, loss in losses(change, paths):
        remedy = "Restore the setting, and mend what makes the tests fail."
        yield report(change, RULE.id, path, loss, "The tests' settings are looser", remedy)


RULE = Rule("runner-settings", approvable=True)
CHECK = StaticCheck(RULE, check)
