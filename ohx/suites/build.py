"""The locked `build` command, which runs in a sandbox of its own."""

import os
import stat

from msgspec import Struct

from ohx.core.commands import Command, Ending, EventReader, Place, Reading
from ohx.core.results import Session
from ohx.core.runs import Lab, Purpose, Request, Side
from ohx.core.settings import Settings
from ohx.core.tree import EXECUTABLE, FILE, FOLDER, MadeFile, Tree
from ohx.suites.limits import limits_at_locking
from ohx.suites.trees import without_caches

MAX_BUILT_BYTES = 256 * 1024 * 1024
_INTERMEDIATE = (".o", ".obj", ".d", ".rlib", ".rmeta")


class Built(Struct, frozen=True):
    files: Tree = {}
    failure: str | None = None
    output: str = ""
    by_limit: bool = False


def build(lab: Lab, settings: Settings, tree: Tree, side: Side = Side.CHANGE) -> Built:
    if settings.build is None:
        return Built()
    (run,) = lab.run(
        [Request(_Build(settings, tree), Purpose.EXPERIMENT, side, is_built=False, stage="Building")]
    )
    assert isinstance(run.observed, Built)
    return run.observed


class _Build(Struct, frozen=True):
    settings: Settings
    tree: Tree

    def command(self, request: Request, place: Place) -> Command:
        return Command(
            tree=self.tree,
            argv=("/bin/sh", "-c", self.settings.build or ""),
            reader=_Products(os.path.join(place.folder, "tree"), self.tree),
            limits=limits_at_locking(self.settings),
            variables={"PYTHONDONTWRITEBYTECODE": "1"},
        )


class _Products(EventReader):
    """Only new files and folders are taken, so a build cannot alter the tests or the source that is judged."""

    def __init__(self, top: str, given: Tree) -> None:
        self._top, self._given = top, given

    def close(self, ending: Ending) -> Reading:
        if ending.status != 0:
            failure = ending.limit or f"it exited with status {ending.status}"
            built = Built(failure=failure, output=ending.last_lines, by_limit=bool(ending.limit))
            return Reading([Session(())], built)
        return Reading([Session(())], Built() if os.path.islink(self._top) else self._new_files())

    def _new_files(self) -> Built:
        made: Tree = {}
        total = 0
        for current, folders, names in os.walk(self._top):
            folders[:] = [name for name in folders if name.lower() != ".git"]
            is_bare = not folders and current != self._top
            for name in names:
                path = os.path.relpath(full := os.path.join(current, name), self._top)
                info, is_bare = os.lstat(full), is_bare and path not in self._given
                if path in self._given or not stat.S_ISREG(info.st_mode) or name.endswith(_INTERMEDIATE):
                    continue
                if (total := total + info.st_size) > MAX_BUILT_BYTES:
                    return Built(failure=f"it made more than {MAX_BUILT_BYTES >> 20} MiB of files")
                with open(full, "rb") as file:
                    made[path] = MadeFile(EXECUTABLE if info.st_mode & stat.S_IXUSR else FILE, file.read())
                is_bare = False
            if is_bare:
                made[f"{os.path.relpath(current, self._top)}/.ohx-folder"] = MadeFile(FOLDER, b"")
        return Built(without_caches(made))
