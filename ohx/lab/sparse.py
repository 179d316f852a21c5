"""Leave out of a run's tree the folders of data that its tests did not use at locking.

Copying thousands of files can take longer than the tests. The ledger shows whether any was missed.
"""

from collections import defaultdict
from collections.abc import Collection

from ohx.core.contract import Suite
from ohx.core.paths import ancestors, parent
from ohx.suites.pytest.trees import Snapshot

_WORTHWHILE = 200


def needless(suite: Suite, files: Snapshot, tests: Collection[str]) -> frozenset[str]:
    """`tests` are the test files that will run. Each folder keeps one file, so that it is still there."""
    if suite.footprint is None or len(files) < _WORTHWHILE:
        return frozenset()
    readers: dict[str, set[str]] = defaultdict(set)
    for path, by in suite.readers.items():
        readers[parent(path)].update(by)
    ours, near = {"", *tests}, {above for test in tests for above in ancestors(test)}
    used = {*suite.footprint.opened, *map(parent, suite.footprint.touched)}
    by_folder = defaultdict(list)
    for path in files:
        folder = parent(path)
        unused = readers[folder].isdisjoint(ours) if readers[folder] else folder not in used
        if unused and folder not in near and not path.endswith(".py") and path in suite.files:
            by_folder[folder].append(path)
    found = frozenset(path for paths in by_folder.values() for path in paths[1:])
    return found if len(found) >= _WORTHWHILE else frozenset()
