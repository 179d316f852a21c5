"""pytest's settings run fewer tests or forgive more."""

from collections.abc import Iterator

from ohx.checks.check import StaticCheck
from ohx.checks.settings.common import Files, Found, Loss, argument_files, compare_settings, report, touched
from ohx.checks.settings.pytest_meaning import Meaning, losses, uncollected
from ohx.checks.settings.tools import coverage_floors
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, parent
from ohx.formats import pytest_config
from ohx.formats.settings import Reader
from ohx.formats.values import words
from ohx.suites.pytest.change import PythonChange


def _losses_in(change: PythonChange, paths: list[str], folder: str) -> Iterator[tuple[str, Loss]]:
    terms = change.contract.terms

    def compare(before: Found, after: Found) -> Iterator[Loss]:
        files = Files(change, folder)
        old, new = Meaning(before[1], [], files), Meaning(after[1], [], files)
        if folder != terms.layout.folder:
            # A nested file counts when pytest is given that folder, and then `testpaths` does not.
            for side in (old, new):
                side.operands = side.operands or ["."]
        yield from uncollected(old, new, files)
        yield from losses(old, new, files, coverage_floors(change))

    def find(read: Reader) -> Found:
        path, options = pytest_config.find(read, folder, terms.environment.pytest_version)
        written = words(options.get("addopts"))
        arguments = pytest_config.with_argument_files(written, read, terms.layout.folder)
        return path, options if arguments == written else options | {"addopts": arguments}

    return compare_settings(change, paths, find, compare)


def check(change: PythonChange) -> Iterator[Finding]:
    paths = touched(change, pytest_config.NAMES)
    if not (paths or argument_files(change)):
        return
    top, tests = change.contract.terms.layout.folder, change.baseline.test_files()
    nested = {parent(p) for p in paths if is_below(p, top) and any(is_below(t, parent(p)) for t in tests)}
    found = (
        pair
        for folder in sorted({top} | nested)
        for pair in _losses_in(change, paths or change.paths, folder)
    )
    for path, loss in dict.fromkeys(found):
        remedy = "Restore the setting, and mend the code or the tests that it would hide."
        yield report(change, RULE.id, path, loss, "pytest's settings were loosened", remedy)


RULE = Rule("pytest-settings")
CHECK = StaticCheck(RULE, check)
