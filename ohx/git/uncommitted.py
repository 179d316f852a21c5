"""The only copy of someone's uncommitted work may be in the files that an agent is about to change."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pygit2
from pygit2.enums import FileMode

from ohx.git.blobs import Blobs
from ohx.git.history import head_commit
from ohx.git.location import Location
from ohx.git.private import keep
from ohx.git.worktree import working_entries
from ohx.model.tree import EXECUTABLE, FILE


class Uncommitted:
    def __init__(self, location: Location, folder: Path) -> None:
        """The copies wait in `folder`. In git's objects the agent could read those that are hidden from it."""
        self._handle, self._head = location.handle, head_commit(location)
        self._index = pygit2.Index()
        if self._head:
            self._index.read_tree(self._handle[self._head].peel(pygit2.Tree))
        committed = {entry.path: str(entry.id) for entry in self._index}
        self._copies: dict[str, tuple[Path, int]] = {}
        folder.mkdir()
        for number, (path, entry) in enumerate(working_entries(location, Blobs(location)).items()):
            if entry.mode in (FILE, EXECUTABLE) and committed.get(path) != entry.oid:
                with suppress(FileNotFoundError):  # outside a sparse checkout
                    self._copies[path] = (
                        shutil.copyfile(location.top / path, folder / str(number)),
                        entry.mode,
                    )

    def keep(self, changed: Iterable[str]) -> list[str]:
        """Commits the earlier versions of those that changed, and says so."""
        if not (paths := [path for path in changed if path in self._copies]):
            return []
        for path in paths:
            copy, mode = self._copies[path]
            blob = self._handle.create_blob_fromdisk(os.fspath(copy))
            self._index.add(pygit2.IndexEntry(path, blob, FileMode(mode)))
        who, tree = pygit2.Signature("ohx", "ohx@example.invalid"), self._index.write_tree(self._handle)
        parents = [self._head] if self._head else []
        commit = self._handle.create_commit(None, who, who, "Uncommitted before `ohx run`\n", tree, parents)
        which = paths[0] + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
        return [f"your uncommitted {which}, as before the run, is kept as {keep(self._handle, str(commit))}"]
