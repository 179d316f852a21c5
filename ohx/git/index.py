"""Reads the index. Git lists it: pygit2 opens no sparse or split index, and hides the flags of entries."""

import os
import re

from msgspec import Struct

from ohx.core.errors import SetupError
from ohx.core.tree import Entry
from ohx.git import limits
from ohx.git.command import ask_git
from ohx.git.location import Location

_ASSUME_UNCHANGED = 1 << 15
_INTENT_TO_ADD = 1 << 29
_SKIP_WORKTREE = 1 << 30
_OURS = 2
_LOW_32_BITS = 0xFFFFFFFF
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_ROW = re.compile(
    rb"([0-7]{6}) ([0-9a-f]{40}) ([0-3])\t([^\0]*)\0"
    rb"  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n  dev: \d+\tino: (\d+)\n"
    rb"  uid: \d+\tgid: \d+\n  size: (\d+)\tflags: ([0-9a-f]+)\n"
)


class Indexed(Struct, frozen=True):
    entry: Entry
    unmerged: bool
    intent_to_add: bool
    pinned: bool  # `git add` does not look at the file
    stamp: tuple[int, ...] | None  # None where equal stat data would prove nothing

    def is_fresh(self, status: os.stat_result) -> bool:
        inode, size = status.st_ino & _LOW_32_BITS, status.st_size & _LOW_32_BITS
        return self.stamp == (status.st_ctime_ns, status.st_mtime_ns, inode, size)


def read_index(location: Location) -> dict[str, Indexed]:
    try:
        written = location.index_file.stat().st_mtime_ns
    except OSError:
        written = 0
    output = ask_git(location, "ls-files", "-z", "--stage", "--debug")
    index: dict[str, Indexed] = {}
    position = 0
    while position < len(output):
        row = _ROW.match(output, position)
        if row is None:
            raise SetupError(
                "unsupported-git",
                "This version of git lists the index in a form that ohx does not know.",
                "Commit the change and name the commit, or use another version of git.",
            )
        position = row.end()
        path, stage, flags = os.fsdecode(row[4]), int(row[3]), int(row[11], 16)
        limits.check_path(path)
        if path in index and not stage:
            raise limits.unsafe_tree(path, "appears twice")
        if path in index and stage != _OURS:
            continue
        entry = Entry(int(row[1], 8), row[2].decode())
        changed, changed_ns, modified, modified_ns, inode, size = map(int, row.groups()[4:10])
        stamp = (changed * 10**9 + changed_ns, modified * 10**9 + modified_ns, inode, size)
        # A file as new as the index can change without its times changing; git marks some by a zero size.
        racy = stamp[1] >= written or (size == 0 and entry.oid != _EMPTY_BLOB)
        intent_to_add = bool(flags & _INTENT_TO_ADD)
        pinned = not stage and bool(flags & (_ASSUME_UNCHANGED | _SKIP_WORKTREE))
        trusted = not (racy or stage or intent_to_add)
        index[path] = Indexed(entry, bool(stage), intent_to_add, pinned, stamp if trusted else None)
    limits.check_entry_count(len(index))
    return index


def resolved_index(location: Location) -> dict[str, Indexed]:
    """Refuses while a merge, rebase, cherry-pick or `stash pop` is stopped at a conflict."""
    index = read_index(location)
    for path, indexed in index.items():
        if indexed.unmerged:
            raise SetupError(
                "unmerged",
                f"The index has an unresolved conflict in {str(location.top / path)!r}.",
                "Resolve the conflicts and `git add` the files, or abort what caused them: see `git status`.",
            )
    return index


def staged_entries(location: Location) -> dict[str, Entry]:
    index = resolved_index(location)
    return {path: indexed.entry for path, indexed in index.items() if not indexed.intent_to_add}
