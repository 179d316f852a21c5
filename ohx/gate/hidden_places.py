"""Find a task file's hidden tests, which lie outside the repository."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ohx.checks.open_tasks import OpenTask, open_task, open_tasks, tasks_folder, written_tasks
from ohx.core.change import Change
from ohx.core.contract import Agreement
from ohx.core.errors import SetupError, Untrusted
from ohx.core.paths import parent
from ohx.core.tree import Revision
from ohx.gate.context import Context
from ohx.suites.pytest.ids import split_path


class HiddenMissing(Untrusted):
    """A claimed task's hidden tests are not on this machine."""


def hidden_folder(context: Context) -> Path | None:
    """It need not exist: a job without the secret that fetches it still judges changes that claim nothing."""
    if not (given := context.hidden_tests or os.environ.get("OHX_HIDDEN")):
        return None
    if _is_in_repository(context, Path(given)):
        raise SetupError(
            "hidden-in-repository",
            f"The folder of hidden tests, {given}, overlaps the repository, where a change can put files.",
            "Name a folder outside it, with --hidden or OHX_HIDDEN.",
        )
    return Path(os.path.realpath(given))


def place_of(context: Context, text: str) -> Path | None:
    """In the folder of `--hidden`, by its last name. Without that option, where the task's file says."""
    written = _written(text)
    if folder := hidden_folder(context):
        return folder / written.name if written.name not in ("", "..") else None
    return written if _is_outside(context, written) else None


def missing(task: OpenTask) -> HiddenMissing:
    return HiddenMissing(
        "hidden-missing",
        f"The change claims the task {task.path}, whose hidden tests are not here.",
        "Give the gate `--hidden DIR`, where DIR holds each path that the task's file names, by its last name.",
    )


def tasks_of(context: Context, revision: Revision, folder: str) -> list[OpenTask]:
    """For a base that has no contract yet. What its tests print goes into a baseline, which is published."""
    top = tasks_folder(folder)
    paths = (path for path in revision.files if path.endswith(".toml") and parent(path) == top)
    return [open_task(path, folder, context.read(revision.files[path])) for path in paths]


def kept_from_agents(context: Context, contract: Agreement) -> Iterator[Path]:
    """A task's file tells its reader where they lie, and it may have come since locking."""
    change = Change(contract, context.repository.working(), context.read)
    return out_of_sight(context, [*open_tasks(change), *written_tasks(change)])


def out_of_sight(context: Context, tasks: Iterable[OpenTask]) -> Iterator[Path]:
    """No run may read these, whether or not its change claims a task."""
    if (folder := hidden_folder(context)) and os.path.exists(folder):
        yield folder
    for file in (task.file for task in tasks if task.file):
        places = map(_written, (*file.hidden, *(file.cases if file.hold_back else ())))
        yield from (place for place in places if _is_outside(context, place) and os.path.exists(place))


def _written(text: str) -> Path:
    return Path(os.path.expanduser(split_path(text)[0]))


def _is_outside(context: Context, path: Path) -> bool:
    return path.is_absolute() and not _is_in_repository(context, path)


def _is_in_repository(context: Context, path: Path) -> bool:
    top = context.repository.top
    spellings = (Path(os.path.abspath(path)), Path(os.path.realpath(path)))
    return any(each.is_relative_to(top) or top.is_relative_to(each) for each in spellings)
