"""The commit that added a task, as the base against which a claim of it is judged."""

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.open_tasks import OpenTask, open_task, tasks_folder
from ohx.core.change import Change
from ohx.core.contract import Agreement
from ohx.core.errors import SetupError
from ohx.core.paths import is_below, join, name
from ohx.core.tasks import ReplacedTest, TaskFile
from ohx.core.tree import FILE, Entry, LockedFile, Revision
from ohx.formats.python import parse
from ohx.git.folder_history import versions_of
from ohx.git.repository import Repository
from ohx.suites.pytest.ids import split_path
from ohx.suites.pytest.task_names import names_in


class Origin(Struct, frozen=True):
    added: Revision  # gives the source, so that no part of the work counts as old
    revised: Revision  # last added or edited the task's file, and gives the tests


def origin_of(repository: Repository, change: Change, task: OpenTask) -> Origin:
    """Putting a file back needs approval, so it renews the tests, as an edit does. It never renews the source."""
    terms, path, oid = change.contract.terms, task.path, change.base_files[task.path].oid
    versions = versions_of(repository.location, terms.commit, tasks_folder(task.folder))
    if versions[-1][1].get(path) != oid:  # The owner locked the file before committing it.
        return Origin(present(change), present(change))

    def first_with(oid: str) -> int:
        return next(at for at, (_, files) in enumerate(versions) if oid in files.values())

    def read(path: str, oid: str) -> OpenTask:
        return open_task(path, task.folder, repository.read(Entry(FILE, oid)))

    added = first_with(oid)
    revised = max((at + 1 for at, (_, files) in enumerate(versions) if oid not in files.values()), default=0)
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


def present(change: Change) -> Revision:
    files = {path: Entry(file.mode, file.oid) for path, file in change.base_files.items()}
    return Revision(change.contract.terms.commit, change.contract.terms.tree, "", files)


def revised_since(origin: Origin, change: Change, task: OpenTask) -> TaskFile | None:
    """The part of the task that lies in its bundle or its files of cases, if the base has another version of it."""
    assert task.file

    def differs(text: str) -> bool:
        place = join(task.folder, split_path(text)[0])
        now = {p: file.oid for p, file in change.base_files.items() if is_below(p, place)}
        return bool(now) and now != {p: e.oid for p, e in origin.revised.files.items() if is_below(p, place)}

    bundled = (t for t in task.file.acceptance if is_below(join(task.folder, split_path(t)[0]), task.bundle))
    acceptance, cases = tuple(filter(differs, bundled)), tuple(filter(differs, task.file.cases))
    if not (acceptance or cases):
        return None
    title = f"{task.file.title}, as its files are now"
    return TaskFile(title=title, acceptance=acceptance, cases=cases, special_cases=task.file.special_cases)


def was_written_since(origin: Origin, change: Change, test: ReplacedTest) -> bool:
    """Whoever approved that a task replaces a file did not see the tests that it gained later."""
    if test.file not in origin.revised.files:
        return True
    if origin.revised.files[test.file].oid == getattr(change.base_files.get(test.file), "oid", None):
        return False
    if not test.file.endswith(".py"):
        # A title need not stand in its file as it is reported, so in doubt the test stays locked.
        return True
    then, now = parse(change.read(origin.revised.files[test.file])), parse(change.before(test.file) or b"")
    return bool(then and now and test.name in names_in(now) and test.name not in names_in(then))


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
