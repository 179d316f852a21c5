"""Which files a run sees: the source of one side, under the tests of one side."""

import re
from collections.abc import Callable, Mapping

from ohx.core.change import Change
from ohx.core.tree import FOLDER, Source, Tree, overlaid

_CACHES = re.compile(r"(^|/)(__pycache__|\.pytest_cache)(/|$)|\.py[co]$", re.IGNORECASE)
METADATA = re.compile(r"\.(dist-info|egg-info|egg|egg-link)(/|$)", re.IGNORECASE)


def is_cache(path: str) -> bool:
    return _CACHES.search(path) is not None


def without_caches(files: Mapping[str, Source]) -> Tree:
    return {path: source for path, source in files.items() if not _CACHES.search(path)}


def base_tree(change: Change, built: Tree) -> Tree:
    """The tree that was locked."""
    return overlaid(built, {**without_caches(change.base_files), **change.contract.generated})


def change_tree(change: Change, built: Tree) -> Tree:
    """The change as it stands, with the git-ignored files of the environment that it does not track or build."""
    files = without_caches({**built, **change.candidate.files})
    generated = change.contract.generated.items()
    return overlaid(
        files, {path: file for path, file in generated if METADATA.search(path) or path not in files}
    )


def under_locked_tests(tree: Tree, locked: Mapping[str, Source], is_test_side: Callable[[str], bool]) -> Tree:
    """Nothing that the change added to the test side stays, but for the empty folders that the build made."""
    kept = {path: source for path, source in tree.items() if source.mode == FOLDER or not is_test_side(path)}
    return overlaid(kept, locked)
