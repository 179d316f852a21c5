"""The task files on the base, and what a change does to them. Removing one claims its task."""

import ast
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from ohx.core.change import Change
from ohx.core.errors import SetupError
from ohx.core.findings import Finding, Rule
from ohx.core.paths import is_below, join, name, parent
from ohx.core.results import Result
from ohx.core.tasks import TaskFile
from ohx.formats.python import parse
from ohx.formats.task_file import read_task_file
from ohx.suites.pytest.ids import dotted_name, spelt, split_path
from ohx.suites.pytest.source import functions
from ohx.suites.pytest.task_names import names_in

TASK_CHANGED = Rule("task-changed", approvable=True, may_be_a_note=False)
TASK_BROKEN = Rule("task-broken", may_be_a_note=False)
RULES = (TASK_CHANGED, TASK_BROKEN)


class OpenTask(Struct, frozen=True):
    path: str
    folder: str  # the project's
    file: TaskFile | None  # None if it is malformed
    fault: str = ""

    @property
    def bundle(self) -> str:
        """The folder beside the file, for tests that the project's own suite should not run yet."""
        return self.path.removesuffix(".toml")

    def has_path(self, path: str) -> bool:
        """Whether this is the task's file, or lies in its bundle, its acceptance tests or its cases."""
        given = (*self.file.acceptance, *self.file.cases) if self.file else ()
        named = (join(self.folder, split_path(text)[0]) for text in given)
        return any(is_below(path, place) for place in (self.path, self.bundle, *named))

    def has_test(self, path: str, test: str) -> bool:
        """`test` is spelt as `Class::name`, and is empty for a file that does not load."""
        named = (split_path(text) for text in self.file.acceptance) if self.file else ()
        return any(
            is_below(path, join(self.folder, place))
            and (not wanted or not test or spelt(test, "").startswith(spelt(wanted, "")))
            for place, wanted in named
        )

    def goes_on_as(self, other: "OpenTask") -> bool:
        return bool(self.file and other.file and self.file.title == other.file.title)


def tasks_folder(folder: str) -> str:
    return join(folder, ".ohx/tasks")


def open_task(path: str, folder: str, content: bytes) -> OpenTask:
    try:
        return OpenTask(path, folder, read_task_file(path, content))
    except SetupError as error:
        return OpenTask(path, folder, None, error.cause)


def open_tasks(change: Change) -> list[OpenTask]:
    return _tasks_among(change, change.base_files, change.before)


def written_tasks(change: Change) -> list[OpenTask]:
    """Those whose files the change adds or edits."""
    return _tasks_among(change, [p for p in change.paths if p in change.candidate.files], change.after)


def claimed_tasks(change: Change) -> list[OpenTask]:
    """A file that was only moved is no claim, so moving it out of the folder cancels its task."""
    removed = [path for path in change.paths if path not in change.candidate.files]
    return [task for task in _tasks_among(change, removed, change.before) if not _moved_to(change, task)]


def awaits_its_task(tasks: list[OpenTask], result: Result, is_file: bool) -> bool:
    return any(task.has_test(result.file, "" if is_file else result.test.name) for task in tasks)


def task_findings(change: Change) -> Iterator[Finding]:
    """All that the change does to tasks, other than claim them."""
    claimed, before = claimed_tasks(change), open_tasks(change)
    moved = {task.path: _moved_to(change, task) for task in before if task.path not in change.candidate.files}
    for task in before:
        if to := moved.get(task.path):
            what = "renamed" if _is_task_file(change, to) else "cancelled"
            yield changed(task.path, f"The task was {what}: its file moved to {to}")
        elif task not in claimed:
            yield from _edited_tests(change, task)
    for task in written_tasks(change):
        if task.file is None:
            remedy = "Mend the file, or put it back as it was."
            yield TASK_BROKEN.finding(f"This is no task file: {task.fault}", remedy, path=task.path)
        elif task.path in change.base_files:
            edited = "The task was edited, so a claim will run its tests as they are now"
            yield changed(task.path, edited + _allowances(task.file))
        elif task.path not in moved.values():
            yield changed(task.path, f"A task was added: {task.file.title}{_allowances(task.file)}")
        elif all(change.before(old) != change.after(task.path) for old in moved):
            yield changed(task.path, f"The renamed task was also edited{_allowances(task.file)}")
    # A bundle comes and goes with its file.
    bundles = [p.removesuffix(".toml") for p in change.paths if _is_task_file(change, p)]
    bundles += [to.removesuffix(".toml") for to in moved.values() if to]
    for path in change.paths:
        is_own = _is_task_file(change, path) or path in moved.values()
        if is_in_tasks_folder(change, path) and not is_own and not any(is_below(path, b) for b in bundles):
            yield changed(path, "A file among the tasks was changed")


def changed(path: str, message: str) -> Finding:
    return TASK_CHANGED.finding(message, f"Undo this change to {path}.", path=path)


def is_in_tasks_folder(change: Change, path: str) -> bool:
    return is_below(path, tasks_folder(change.contract.terms.layout.project_folder))


def _allowances(task: TaskFile) -> str:
    """An approval must show what the task gives up."""
    replaced = f". It replaces {', '.join(task.replaces)}" if task.replaces else ""
    return replaced + (". It allows special cases" if task.special_cases else "")


def _is_task_file(change: Change, path: str) -> bool:
    folder = tasks_folder(change.contract.terms.layout.project_folder)
    return path.endswith(".toml") and parent(path) == folder


def _tasks_among(
    change: Change, paths: Mapping[str, object] | list[str], read: Callable[[str], bytes | None]
) -> list[OpenTask]:
    folder = change.contract.terms.layout.project_folder
    top = tasks_folder(folder)
    files = (path for path in paths if path.startswith(top) and _is_task_file(change, path))
    return [open_task(path, folder, read(path) or b"") for path in files]


def _moved_to(change: Change, task: OpenTask) -> str | None:
    for path in change.added():
        if change.candidate.files[path].oid == change.base_files[task.path].oid:
            return path
        may_be_it = _is_task_file(change, path) or name(path) == name(task.path)
        if may_be_it and task.goes_on_as(open_task(path, task.folder, change.after(path) or b"")):
            return path
    return None


def _edited_tests(change: Change, task: OpenTask) -> Iterator[Finding]:
    """A claim runs the first version anyway, but an edit of the task's file would make this one count."""
    cases = [join(task.folder, text) for text in task.file.cases] if task.file else []
    for path in (path for path in change.paths if not is_in_tasks_folder(change, path)):
        if path in cases:
            yield changed(path, f"This file was changed, and holds the cases of {task.path}")
        if not (path.endswith(".py") and task.has_test(path, "")):
            continue
        old, new = (parse(read(path) or b"") for read in (change.before, change.after))
        was, now = functions(old), functions(new)
        for test in names_in(old) if old else ():
            before, after = (side.get(dotted_name(spelt(path, test))) for side in (was, now))
            if before and task.has_test(path, test) and (not after or _body(before) != _body(after)):
                yield changed(path, f"{test} was changed, and is an acceptance test of {task.path}")


def _body(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    """A mark may come and go, since it excuses no test of a task."""
    return [ast.dump(statement) for statement in function.body]
