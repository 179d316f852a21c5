"""pytest's settings run fewer tests or forgive more."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import Files, Found, Loosening, report
from ohx.checks.settings.pytest_meaning import Meaning, losses, uncollected
from ohx.checks.settings.tools import coverage_floors, settings_losses
from ohx.core.findings import Finding, Rule
from ohx.suites.pytest.change import PythonChange


def _compare(change: PythonChange, folder: str, before: Found, after: Found) -> Iterator[Loosening]:
    files = Files(change, folder)
    old, new = Meaning(before[1], [], files), Meaning(after[1], [], files)
    if folder != change.contract.terms.layout.folder:
        # A nested file counts when pytest is given that folder, and then `testpaths` does not.
        for side in (old, new):
            side.operands = side.operands or ["."]
    yield from uncollected(old, new, files)
    yield from losses(old, new, files, coverage_floors(change))


def check(change: PythonChange) -> Iterator[Finding]:
    found = (
        settings_losses(suite, "pytest", _compare, suite.baseline.test_files()) for suite in change.suites
    )
    for path, loss in dict.fromkeys(each for of_one in found for each in of_one):
        remedy = "Restore the setting, and mend the code or the tests that it would hide."
        yield report(change, RULE.id, path, loss, "pytest's settings were loosened", remedy)


RULE = Rule("pytest-settings", approvable=True)
CHECK = StaticCheck(RULE, check)
