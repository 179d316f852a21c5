"""How the tree of a locked run differs from the locked one, and whether a run could have noticed."""

from ohx.core.ledger import Footprint
from ohx.core.paths import ancestors, name
from ohx.core.settings import Settings
from ohx.core.tree import SYMLINK, Entry
from ohx.formats.pytest_config import NAMES
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.trees import locked_tree
from ohx.suites.trees import without_caches

Differences = dict[str, Entry | None]


def has_other_inputs(settings: Settings) -> bool:
    """What a build reads, the caller's variables and lent folders are in no footprint."""
    return settings.build is not None or bool(settings.pass_env or settings.lend)


def differs_only_in_files(change: PythonChange) -> bool:
    """Other packages, and tests that follow a rename, are not those that any earlier run had."""
    settings = change.whole.contract.terms.settings
    return not (has_other_inputs(settings) or change.dependencies.differs or change.followed.names)


def differences(change: PythonChange) -> Differences:
    before, tree = change.base_files, locked_tree(change, {})
    found: Differences = {path: None for path in without_caches(before) if path not in tree}
    for path, source in tree.items():
        old = before.get(path)
        if isinstance(source, Entry) and (old is None or (old.mode, old.oid) != (source.mode, source.oid)):
            found[path] = source
    return found


def could_show(change: PythonChange, footprint: Footprint, then: Differences, now: Differences) -> bool:
    """Whether any difference between two trees could have shown in a run of the first, which had this footprint."""
    locked = change.base_files

    def at(side: Differences, path: str) -> Entry | None:
        if path in side:
            return side[path]
        return Entry(locked[path].mode, locked[path].oid) if path in locked else None

    changed = {
        path: (at(then, path), at(now, path))
        for path in then.keys() | now.keys()
        if at(then, path) != at(now, path)
    }
    # ohx itself reads these for a run.
    config = change.contract.terms.layout.pytest_config
    if any(name(path) in NAMES or path == config or path in footprint.touched for path in changed):
        return True
    # The ledger has where a path began and where it ended, but not the links on its way.
    if any(entry and entry.mode == SYMLINK for sides in changed.values() for entry in sides):
        return True
    moved = [
        path for path, (old, new) in changed.items() if old is None or new is None or old.mode != new.mode
    ]

    def folders(side: Differences) -> set[str]:
        paths = (path for path in locked.keys() | side.keys() if at(side, path))
        return {above for path in paths for above in ancestors(path)[1:]}

    came_or_went = {*moved, *(folders(then) ^ folders(now))} if moved else set()
    # Only the baseline looked for tests in every folder.
    return (footprint | (change.baseline.footprint or Footprint())).sees(changed, came_or_went)
