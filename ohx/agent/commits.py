"""The agent's git directory, as a workspace needs it: closed to ignored files, and able to outlive ohx."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pygit2
from msgspec import Struct
from msgspec.structs import replace
from pygit2.enums import FileMode

from ohx.agent.history import History, pack
from ohx.agent.visible import uncovered
from ohx.core import paths
from ohx.git.location import Location
from ohx.git.private import PrivateGit


class GitStart(Struct, frozen=True):
    """The repository as the agent found it."""

    head: str
    refs: dict[str, str]


def set_up(location: Location, tree: Path, folder: Path, ignored: Sequence[str]) -> tuple[GitStart, History]:
    """Gives `tree` a git directory, with the objects that its refs and its index need in `folder`.

    The real objects stay out of reach, since `git stash --all` leaves ignored files among them.
    """
    git = PrivateGit(location, tree / ".git", location.common_dir / "objects", ignored)
    private = replace(location, top=tree, git_dir=git.folder, index_file=git.folder / "index")
    history = pack(location, private, git._start.values(), folder)
    (git.folder / "objects/info/alternates").write_bytes(os.fsencode(folder) + b"\n")
    return GitStart(git._head, git._start), history


class Commits(PrivateGit):
    """A git directory that `set_up` made, perhaps in a process that has since been killed."""

    def __init__(
        self,
        location: Location,
        tree: Path,
        start: GitStart,
        is_ignored: Callable[[str], bool],
        is_cache: Callable[[str], bool],
    ) -> None:
        self._location, self.folder = location, tree / ".git"
        self._head, self._start = start.head, start.refs
        self._is_ignored, self._is_cache = is_ignored, is_cache
        self._objections: dict[str, None] = {}

    def bring_back(self, scratch: Path) -> list[str]:
        self._scratch = scratch
        return [*super().bring_back(scratch), *self._objections]

    def _copy_objects(self, scratch: Path) -> None:
        """An object that is sound and cannot be stored, as on a full disk, must not pass for a broken one."""
        super()._copy_objects(scratch)
        theirs, ours = pygit2.Odb(str(scratch)), self._location.handle.odb
        sound = []
        with suppress(pygit2.GitError, OSError, KeyError, ValueError):
            sound = [theirs.read(oid) for oid in theirs if oid not in ours]
        for kind, content in sound:
            ours.write(kind, content)

    def _move(self, name: str, oid: str) -> bool:
        return self._spares_ignored_files(oid) and super()._move(name, oid)

    def _switch(self, name: str) -> bool:
        return self._spares_ignored_files(name) and super()._switch(name)

    def _spares_ignored_files(self, revision: str) -> bool:
        """Whether a checkout of it would neither overwrite an ignored file nor stop ignoring one."""
        handle = self._location.handle
        tree = handle.revparse_single(revision).peel(pygit2.Tree)
        if handle.head_is_unborn:
            deltas = tree.diff_to_tree(swap=True).deltas
        else:
            deltas = tree.diff_to_tree(handle.head.peel(pygit2.Tree), swap=True).deltas
        files = [(os.fsdecode(delta.new_file.raw_path), delta.new_file) for delta in deltas]
        if clash := next((path for path, file in files if file.mode and self._is_ignored(path)), None):
            self._objections[f"its commits would track {clash}, where you have an ignored file"] = None
            return False
        rules = {
            # Git reads no rules from a link.
            path: handle.odb.read(file.id)[1]
            if file.mode in (FileMode.BLOB, FileMode.BLOB_EXECUTABLE)
            else b""
            for path, file in files
            if paths.name(path).lower() == ".gitignore"
        }
        shown = [path for path in uncovered(self._location, rules, self._scratch) if not self._is_cache(path)]
        if shown:
            self._objections[
                f"its commits would make git stop ignoring files of yours, such as {min(shown)}"
            ] = None
        return not shown
