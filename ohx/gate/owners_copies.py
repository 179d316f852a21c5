"""The owner's copies of the tests. They follow renames, and run only where main's versions could hide a failure."""

from collections.abc import Mapping

from ohx.core.change import Change
from ohx.core.codec import from_plain
from ohx.core.contract import Agreement
from ohx.core.tree import FILE, SYMLINK, MadeFile, Revision, Source
from ohx.gate.context import Context
from ohx.gate.guard import Guard
from ohx.gate.old_branches import assembled
from ohx.store.contracts import load_followed
from ohx.suites.pytest.change import Facts, python_change
from ohx.suites.pytest.reach import imported_among, reached_by
from ohx.suites.runners import locked_suites
from ohx.suites.trees import under_locked_tests

# A file that need not run is emptied, not removed, since the settings may name it.
_LEFT_TO_MAIN = b"# The run of main's tests answers for this file.\n"


def tree_to_verify(context: Context, guard: Guard) -> Revision:
    """The judged source, under the copies that run apart."""
    return _under(context, guard, _renamed(context, guard, _as_recorded(context, guard)))


def tree_to_lock(context: Context, guard: Guard, main: Agreement) -> Revision | None:
    """The source of a new base, under the copies that can tell more than `main`, its baseline. None if none can."""
    owners, recorded = guard.owners, _as_recorded(context, guard)
    tests = {path for baseline in owners.baselines.values() for path in baseline.test_files()}
    for path in tests & recorded.keys() & guard.contract.files.keys():
        if context.read(recorded[path]) == _LEFT_TO_MAIN:
            recorded[path] = guard.contract.files[path]
    copies = _renamed(context, guard, recorded)
    tests &= copies.keys()
    ours, theirs = _under(context, guard, copies).files, guard.tree.files

    def read(files: Mapping[str, Source], path: str) -> bytes | None:
        return context.read(files[path]) if path in files else None

    differing = (path for path in ours.keys() | theirs.keys() if ours.get(path) != theirs.get(path))
    edits = {path: (read(copies, path), read(theirs, path)) for path in differing}
    if not edits:
        return None
    modules = {path: context.read(file) for path, file in copies.items() if path.endswith(".py")}
    apart = reached_by(edits, modules, tests, _readers(owners, main), owners.terms.layout.own_names)
    guarded = {test.id for baseline in main.baselines.values() for test in baseline.protected()}
    unguarded = {entry.test for entry in main.unprotected} - guarded
    apart |= {t.file for b in owners.baselines.values() for t in b.protected() if t.id in unguarded} & tests
    if not apart:
        return None
    for baseline in owners.baselines.values():
        if apart.isdisjoint(files := baseline.test_files() & tests):
            apart.update(sorted(files)[:1])  # A suite with no test cannot be locked.
    idle = (tests - apart) & modules.keys()
    idle -= imported_among(idle, modules)
    return _under(context, guard, copies | dict.fromkeys(idle, MadeFile(FILE, _LEFT_TO_MAIN)))


def _as_recorded(context: Context, guard: Guard) -> dict[str, Source]:
    """Where nothing runs apart, the base's versions are as good as the owner's, or have taken their place."""
    apart = guard.base.locked if guard.base else None
    files = load_followed(context.store, guard.owners, apart).files if apart else guard.contract.files
    return {path: files[path] for path in guard.owners.locked if path in files}


def _renamed(context: Context, guard: Guard, copies: Mapping[str, Source]) -> dict[str, Source]:
    rewrite = python_change(Change(guard.contract, guard.tree, context.read)).followed.rewrite
    renamed = dict(copies)
    for path, file in copies.items():
        if rewrite and path.endswith(".py") and file.mode != SYMLINK:
            renamed[path] = MadeFile(file.mode, rewrite(path, context.read(file)))
    return renamed


def _under(context: Context, guard: Guard, copies: Mapping[str, Source]) -> Revision:
    """The judged source, with these tests and no others."""
    owners, suites = guard.owners, locked_suites(Change(guard.owners, guard.tree, context.read))
    edited = {path for suite in suites for path in suite.edited_files() or () if path not in owners.files}

    def is_test_side(path: str) -> bool:
        return path in edited or any(suite.is_test_side(path) for suite in suites)

    return assembled(context, under_locked_tests(dict(guard.tree.files), copies, is_test_side))


def _readers(*contracts: Agreement) -> dict[str, set[str]]:
    readers: dict[str, set[str]] = {}
    for baseline in (each for contract in contracts for each in contract.baselines.values()):
        for path, files in from_plain(baseline.facts, Facts).readers.items():
            readers.setdefault(path, set()).update(files)
    return readers
