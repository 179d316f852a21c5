"""Which of the candidate's own tests must run, and what became of each locked test among them."""

from collections.abc import Iterator

from ohx.config import pytest_config
from ohx.model.errors import SetupError
from ohx.model.matching import pair
from ohx.model.paths import is_below, matches, name
from ohx.model.results import Result
from ohx.rules.change import Change, Observed
from ohx.rules.doctests import examples


def files_to_run(change: Change) -> frozenset[str] | None:
    """Empty when the candidate's tests are the locked ones. None when a change may reach any test."""
    contract = change.contract
    layout, collected = contract.terms.layout, contract.test_files()
    files = set()
    if pytest_options(change, "before") != pytest_options(change, "after"):
        return None
    for path in change.paths:
        if name(path) == "conftest.py" and not is_below(path, layout.folder):
            if path in contract.suite.locked:
                return None
        elif path in collected or matches(name(path), "", layout.test_patterns):
            if path in contract.suite.locked and _imported_by_other_tests(change, path):
                return None
            if (
                path in contract.suite.locked
                or path not in contract.suite.files
                or _examples_differ(change, path)
            ):
                files.add(path)
        elif contract.is_test_side(path):
            return None
        elif layout.doctest_modules and path.endswith(".py") and _examples_differ(change, path):
            files.add(path)
    return frozenset(path for path in files if is_below(path, layout.folder))


def pytest_options(change: Change, side: str) -> tuple[str | None, object]:
    """The file that pytest would take its settings from, and those settings or the reason it cannot."""
    terms = change.contract.terms
    if not any(name(path) in pytest_config.NAMES for path in change.paths):
        return terms.layout.pytest_config, None
    read = change.before if side == "before" else change.after
    try:
        return pytest_config.find(read, terms.layout.folder, terms.environment.pytest_version)
    except SetupError as error:
        return terms.layout.pytest_config, error.cause


def successors(change: Change, observed: Observed) -> Iterator[tuple[Result, Result | None]]:
    """Each locked test that the candidate's own run should have met, with its result there."""
    if observed.own is None or observed.own.interruption:
        return
    broken = {result.file for result in observed.own.collection if result.outcome == "failed"}
    expected = [
        test
        for test in change.contract.suite.baseline
        if (observed.own_files is None or test.file in observed.own_files) and test.file not in broken
    ]
    found = pair(expected, observed.own.results).found
    for test in expected:
        yield test, found.get(test.id)


def _examples_differ(change: Change, path: str) -> bool:
    return examples(path, change.before(path)) != examples(path, change.after(path))


def _imported_by_other_tests(change: Change, path: str) -> bool:
    stem = name(path).removesuffix(".py").encode(errors="replace")
    others = (other for other in change.contract.suite.locked if other.endswith(".py") and other != path)
    lines = (
        line
        for other in others
        if stem in (text := change.before(other) or b"")
        for line in text.splitlines()
    )
    return any(stem in line and b"import" in line for line in lines)
