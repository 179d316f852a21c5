"""The commit that added a task, as the base against which a claim of it is judged."""

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.open_tasks import OpenTask, open_task, tasks_folder
from ohx.core.change import Change
from ohx.core.contract import Agreement
from ohx.core.errors import SetupError
from ohx.core.paths import is_below, name
from ohx.core.tree import FILE, Entry, LockedFile, Revision
from ohx.git.folder_history import versions_of
from ohx.git.repository import Repository


class Origin(Struct, frozen=True):
    added: Revision  # gives the source, so that no part of the work counts as old
    revised: Revision  # gave the task's file its present text, and gives the tests


def origin_of(repository: Repository, change: Change, task: OpenTask) -> Origin:
    """The first commit with a given text counts, so removing the file and putting it back moves nothing."""
    terms, path, oid = change.contract.terms, task.path, change.base_files[task.path].oid
    versions = versions_of(repository.location, terms.commit, tasks_folder(task.folder))
    if versions[-1][1].get(path) != oid:  # The owner locked the file before committing it.
        files = {path: Entry(file.mode, file.oid) for path, file in change.base_files.items()}
        locked = Revision(terms.commit, terms.tree, "", files)
        return Origin(locked, locked)

    def first_with(oid: str) -> int:
        return next(at for at, (_, files) in enumerate(versions) if oid in files.values())

    def read(path: str, oid: str) -> OpenTask:
        return open_task(path, task.folder, repository.read(Entry(FILE, oid)))

    revised = added = first_with(oid)
    while added:
        before, after = versions[added - 1][1], versions[added][1]
        path = next(path for path in after if after[path] == oid)
        gone = (old for old in before if old not in after)
        renamed = (old for old in gone if read(old, before[old]).goes_on_as(read(path, oid)))
        if (earlier := path if path in before else next(renamed, None)) is None:
            break
        oid = before[earlier]
        added = first_with(oid)
    if not added and repository.is_shallow():
        raise SetupError(
            "shallow-clone",
            f"The change claims the task {task.path}, and this shallow clone does not show which commit added it.",
            "Run `git fetch --unshallow`. In CI, check out with `fetch-depth: 0` or `GIT_DEPTH: 0`.",
        )
    return Origin(*(repository.commit(versions[at][0]) for at in (added, revised)))


def as_of(origin: Origin, change: Change, task: OpenTask) -> Agreement:
    """The contract with the origin's source and tests. Its environment and settings stay the present ones."""
    contract = change.contract
    suites = [each.suite.layout for each in contract.baselines.values() if each.suite]
    layouts, locked = [contract.terms.layout, *suites], contract.locked

    def is_test_side(path: str) -> bool:
        folders = (task.bundle, *(folder for layout in layouts for folder in layout.test_folders))
        is_since_removed = path not in contract.files and any(is_below(path, each) for each in folders)
        return path in locked or name(path) == "conftest.py" or is_since_removed

    def stored(path: str, entry: Entry) -> LockedFile:
        same = contract.files.get(path)
        return (
            same if same and Entry(same.mode, same.oid) == entry else LockedFile(entry.mode, entry.oid, None)
        )

    source = {path: stored(path, e) for path, e in origin.added.files.items() if not is_test_side(path)}
    tests = {path: stored(path, e) for path, e in origin.revised.files.items() if is_test_side(path)}
    settings = {path: contract.files[path] for each in layouts if (path := each.pytest_config)}
    baselines = {
        key: replace(baseline, locked=frozenset({*tests, *(locked & settings.keys())}))
        for key, baseline in contract.baselines.items()
    }
    inventory = replace(contract.inventory, files=source | tests | settings, baselines=baselines)
    # The cached bytecode is that of the present source.
    terms = replace(contract.terms, commit=origin.added.commit or "", tasks=(), bytecode=None)
    return Agreement(terms, inventory)
