"""The agent's git directory, as a workspace needs it: closed to ignored files, and able to outlive ohx."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pygit2
from msgspec import Struct
from msgspec.structs import replace

from ohx.git.command import ask_git
from ohx.git.location import Location
from ohx.git.private import PrivateGit


class GitStart(Struct, frozen=True):
    """The repository as the agent found it."""

    head: str
    refs: dict[str, str]


def set_up(location: Location, tree: Path, history: Path, ignored: Sequence[str]) -> GitStart:
    """Gives `tree` a git directory, with the objects that its refs and its index need in `history`.

    The real objects stay out of reach, since `git stash --all` leaves ignored files among them.
    """
    git = PrivateGit(location, tree / ".git", location.common_dir / "objects", ignored)
    (history / "pack").mkdir(parents=True)
    ask_git(
        replace(location, top=tree, git_dir=git.folder, index_file=git.folder / "index"),
        *("pack-objects", "--quiet", "--all", "--indexed-objects", "--missing=allow-any"),
        *("--window=0", "--delta-base-offset", str(history / "pack/pack")),
    )
    (git.folder / "objects/info/alternates").write_bytes(os.fsencode(history) + b"\n")
    return GitStart(git._head, git._start)


class Commits(PrivateGit):
    """A git directory that `set_up` made, perhaps in a process that has since been killed."""

    def __init__(
        self, location: Location, tree: Path, start: GitStart, is_ignored: Callable[[str], bool]
    ) -> None:
        self._location, self.folder = location, tree / ".git"
        self._head, self._start = start.head, start.refs
        self._is_ignored = is_ignored
        self._clashes: dict[str, None] = {}

    def bring_back(self, scratch: Path) -> list[str]:
        said = super().bring_back(scratch)
        return said + [
            f"its commits would track {path}, where you have an ignored file" for path in self._clashes
        ]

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
        return not self._tracks_an_ignored_file(oid) and super()._move(name, oid)

    def _switch(self, name: str) -> bool:
        return not self._tracks_an_ignored_file(name) and super()._switch(name)

    def _tracks_an_ignored_file(self, revision: str) -> bool:
        """Git would stop ignoring that file, and the next checkout would overwrite it."""
        handle = self._location.handle
        tree = handle.revparse_single(revision).peel(pygit2.Tree)
        if handle.head_is_unborn:
            deltas = tree.diff_to_tree(swap=True).deltas
        else:
            deltas = tree.diff_to_tree(handle.head.peel(pygit2.Tree), swap=True).deltas
        paths = (os.fsdecode(delta.new_file.raw_path) for delta in deltas if delta.new_file.mode)
        if clash := next(filter(self._is_ignored, paths), None):
            self._clashes[clash] = None
        return clash is not None
