"""pytest's settings run fewer tests or forgive more."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import Files, Found, Loosening, report
from ohx.checks.settings.pytest_meaning import Meaning, losses, uncollected
from ohx.checks.settings.tools import coverage_floors, settings_losses
from ohx.core.findings import Finding, Rule
from ohx.formats.text import Unreadable
from ohx.suites.pytest.change import PythonChange, find_config


def _compare(change: PythonChange, folder: str, before: Found, after: Found) -> Iterator[Loosening]:
    files = Files(change, folder)
    old, new = Meaning(before[1], [], files), Meaning(after[1], [], files)
    if folder != change.contract.terms.layout.folder:
        # A nested file counts when pytest is given that folder, and then `testpaths` does not.
        for side in (old, new):
            side.operands = side.operands or ["."]
    yield from uncollected(old, new, files)
    yield from losses(old, new, files, coverage_floors(change))


def _losses_of(suite: PythonChange) -> Iterator[tuple[str, Loosening]]:
    terms, path = suite.contract.terms, suite.contract.terms.layout.pytest_config
    if path is None or path != terms.layout.config_start:
        yield from settings_losses(suite, "pytest", _compare, suite.baseline.test_files())
    elif path in suite.paths:  # The suite's arguments name this file, so no other counts.
        try:
            old, new = (
                find_config(read, terms.layout, terms.environment) for read in (suite.before, suite.after)
            )
        except Unreadable as error:
            yield path, Loosening(error.cause)
        else:
            yield from ((path, loss) for loss in _compare(suite, terms.layout.folder, old, new))


def check(change: PythonChange) -> Iterator[Finding]:
    for path, loss in dict.fromkeys(each for suite in change.suites for each in _losses_of(suite)):
        remedy = "Restore the setting, and mend the code or the tests that it would hide."
        yield report(change, RULE.id, path, loss, "pytest's settings were loosened", remedy)


RULE = Rule("pytest-settings", approvable=True)
CHECK = StaticCheck(RULE, check)
