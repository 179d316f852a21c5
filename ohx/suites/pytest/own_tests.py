"""Which of the candidate's tests differ from the locked ones."""

from typing import Literal

from ohx.core.errors import SetupError
from ohx.core.paths import is_below, matches, name, parent
from ohx.formats import pytest_config
from ohx.suites.pytest.change import PythonChange, find_config
from ohx.suites.pytest.doctests import examples
from ohx.suites.pytest.frameworks import own_framework
from ohx.suites.pytest.imports import module_name, parts_imported_in
from ohx.suites.pytest.ownership import belongs_elsewhere
from ohx.suites.pytest.sides import test_folder


def edited_test_files(change: PythonChange) -> frozenset[str] | None:
    """Return no file if the change's tests are the locked ones, and None if the change may reach any test."""
    layout, collected = change.contract.terms.layout, change.baseline.test_files()
    files = set()
    if pytest_options(change, "before") != pytest_options(change, "after"):
        return None
    if own_framework(change) != layout.framework:
        return None
    for path in change.paths:
        is_of_tests = change.is_test_side(path) or matches(name(path), "", layout.test_patterns)
        if is_of_tests and belongs_elsewhere(change, path):
            continue
        if name(path) == "conftest.py" and not is_below(path, layout.folder):
            above = (is_below(each, parent(path)) for each in (layout.folder, *collected))
            if path in change.baseline.locked or any(above):
                return None
        elif path in collected or matches(name(path), "", layout.test_patterns):
            if path in change.baseline.locked and _imported_by_other_tests(change, path):
                return None
            if (
                path in change.baseline.locked
                or path not in change.base_files
                or _examples_differ(change, path)
            ):
                files.add(path)
        elif change.is_test_side(path):
            return None
        elif layout.doctest_modules and path.endswith(".py") and _examples_differ(change, path):
            files.add(path)
    # The other files belong to the repository's other projects.
    return frozenset(
        p for p in files if is_below(p, layout.folder) or p in collected or change.is_test_side(p)
    )


def touches_settings(change: PythonChange) -> bool:
    """Whether a file changed in which pytest may look for settings. Only pytest knows all that it refuses there."""
    terms = change.contract.terms
    # It looks upwards from the folder that it starts in, or from its arguments.
    starts = {terms.layout.folder, *(change.baseline.test_files() if terms.settings.pytest_args else ())}
    changed = (parent(path) for path in change.paths if name(path) in pytest_config.NAMES)
    return any(is_below(start, folder) for folder in changed for start in starts)


def pytest_options(change: PythonChange, side: Literal["before", "after"]) -> tuple[str | None, object]:
    """Return the file that pytest would take its settings from, and those settings or the reason it cannot."""
    terms = change.contract.terms
    if not any(
        name(path) in pytest_config.NAMES or path == terms.layout.pytest_config for path in change.paths
    ):
        return terms.layout.pytest_config, None
    read = change.before if side == "before" else change.after
    try:
        return find_config(read, terms.layout, terms.environment)
    except SetupError as error:
        return terms.layout.pytest_config, error.cause


def own_test_side(change: PythonChange) -> tuple[str, ...]:
    """Return the change's files that are tests or serve them, its new ones included."""
    contract, files = change.whole.contract, change.candidate.files
    named = [p for p in change.added() if matches(name(p), "", contract.terms.layout.test_patterns)]
    folders = {found for path in named if (found := test_folder(path, contract.terms.layout.folder))}
    beside = [path for path in change.added() if any(is_below(path, folder) for folder in folders)]
    return tuple({*named, *beside, *(path for path in files if change.is_test_side(path))})


def _examples_differ(change: PythonChange, path: str) -> bool:
    return examples(path, change.before(path)) != examples(path, change.after(path))


def _imported_by_other_tests(change: PythonChange, path: str) -> bool:
    stem = module_name(path)
    for other in change.baseline.locked:
        if (
            other.endswith(".py")
            and other != path
            and stem.encode(errors="replace") in (change.before(other) or b"")
        ):
            module = change.module_before(other)
            if module is None or stem in parts_imported_in(module):
                return True
    return False
