"""Merges sets of files, which need not be committed, and writes nothing to any repository."""

import os
import tempfile
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.core.tree import Entry, MadeFile, Source

if TYPE_CHECKING:
    import pygit2

Files = Mapping[str, Source]


class Merged(Struct, frozen=True):
    files: dict[str, Source]
    conflicts: tuple[str, ...] = ()


def three_way(fork: Files, ours: Files, theirs: Files, read: Callable[[Source], bytes]) -> Merged:
    """With git's detection of renames, and without the repository's attributes or merge drivers."""
    import pygit2

    sides = (fork, ours, theirs)
    paths = sorted(
        {path for side in sides for path in side if len({_id(each.get(path)) for each in sides}) > 1}
    )
    # libgit2 is given only the files that differ, under names that it can spell.
    names = {path: os.fsencode(path).decode("latin-1") for path in paths}
    known: dict[tuple[str, int], Source] = {}
    with tempfile.TemporaryDirectory(prefix="ohx-merge-") as folder:
        scratch = pygit2.init_repository(folder, bare=True)

        def tree_of(side: Files) -> "pygit2.Oid":
            index = pygit2.Index()
            for path in filter(side.__contains__, paths):
                oid = scratch.create_blob(read(side[path]))
                known[str(oid), side[path].mode] = side[path]
                index.add(pygit2.IndexEntry(names[path], oid, pygit2.enums.FileMode(side[path].mode)))
            return index.write_tree(scratch)

        merged = scratch.merge_trees(tree_of(fork), tree_of(ours), tree_of(theirs))
        if merged.conflicts is not None:
            named = {entry.path for entries in merged.conflicts for entry in entries if entry is not None}
            return Merged(dict(ours), tuple(sorted(map(_path, named))))
        files = {path: file for path, file in ours.items() if path not in names}
        for entry in merged:
            file = known.get((str(entry.id), entry.mode))
            files[_path(entry.path)] = file or MadeFile(int(entry.mode), scratch[entry.id].read_raw())
    return Merged(files)


def _id(file: Source | None) -> Entry | MadeFile | None:
    return file if file is None or isinstance(file, MadeFile) else Entry(file.mode, file.oid)


def _path(name: str) -> str:
    return os.fsdecode(name.encode("latin-1"))
