"""Which of several suites a file belongs to."""

from collections.abc import Collection

from ohx.core.paths import ancestors, is_below, name, parent
from ohx.suites.pytest.change import PythonChange


def belongs_elsewhere(change: PythonChange, path: str) -> bool:
    """Whether only other suites can have a use for this file of the test side."""
    others = [other for other in change.whole.suites if other is not change]
    if not others or path in change.used_files:
        return False
    if any(path in other.used_files for other in others):
        return True
    if name(path) == "conftest.py" and parent(path) in change.test_homes:
        return False
    layout = change.contract.terms.layout
    if not any(is_below(path, folder) for folder in (layout.folder, *layout.test_folders)):
        return True
    around = (other for other in others if is_below(path, other.contract.terms.layout.folder))
    return any(_nearness(other, path) > _nearness(change, path) for other in around)


def suite_for(change: PythonChange, paths: Collection[str]) -> PythonChange:
    """The suite in which new tests at these paths are at home."""

    def fit(suite: PythonChange) -> tuple[int, int]:
        inside = sum(is_below(path, suite.contract.terms.layout.folder) for path in paths)
        return inside, sum(_nearness(suite, path) for path in paths)

    return max(change.whole.suites, key=fit)


def _nearness(change: PythonChange, path: str) -> int:
    """The depth of the innermost folder that holds both the file and some of the suite's tests."""
    shared = (folder for folder in ancestors(parent(path)) if folder in change.test_homes)
    return len(ancestors(next(shared, "")))
