"""Converts between git's nested trees and flat maps of paths."""

import os
import re
import stat
from collections.abc import Mapping

from ohx.core.tree import EXECUTABLE, FILE, FOLDER, SYMLINK, Entry
from ohx.git import limits
from ohx.git.location import Location
from ohx.git.objects import TREE, damaged, object_id, read_object

GITLINK = 0o160000
_ENTRY = re.compile(rb"([0-7]{1,7}) ([^\0]*)\0(.{20})", re.DOTALL)


def flatten(location: Location, tree: str) -> dict[str, Entry]:
    """The files, symlinks and gitlinks below a tree."""
    listings: dict[str, dict[str, Entry]] = {}
    counts: dict[str, int] = {}
    entries: dict[str, Entry] = {}

    # Counting visits each distinct tree once, so a bomb is refused before it is unfolded.
    def count(oid: str, prefix: str) -> int:
        if oid not in counts:
            listings[oid] = _listing(location, oid, prefix)
            total = len(listings[oid])
            for name, entry in listings[oid].items():
                if entry.mode == FOLDER:
                    limits.check_path(prefix + name)
                    total += count(entry.oid, f"{prefix}{name}/")
                limits.check_entry_count(total)
            counts[oid] = total
        return counts[oid]

    def unfold(oid: str, prefix: str) -> None:
        for name, entry in listings[oid].items():
            limits.check_path(prefix + name)
            if entry.mode == FOLDER:
                unfold(entry.oid, f"{prefix}{name}/")
            else:
                entries[prefix + name] = entry

    count(tree, "")
    unfold(tree, "")
    return entries


def tree_id(entries: Mapping[str, Entry]) -> str:
    """The id that `git write-tree` would give, without writing anything."""
    return object_id(TREE, listings(entries)[-1])


def listings(entries: Mapping[str, Entry]) -> list[bytes]:
    """The tree object of each folder, the top's last."""
    found = []
    folders: dict[str, dict[str, Entry]] = {"": {}}
    for path, entry in entries.items():
        folder, _, name = path.rpartition("/")
        above = folder
        while above not in folders:
            if above in entries:
                raise limits.unsafe_tree(above, "is both a file and a folder")
            folders[above] = {}
            above = above.rpartition("/")[0]
        folders[folder][name] = entry
    for folder in sorted(filter(None, folders), key=len, reverse=True):
        above, _, name = folder.rpartition("/")
        found.append(_encoded(folders[folder]))
        folders[above][name] = Entry(FOLDER, object_id(TREE, found[-1]))
    return [*found, _encoded(folders[""])]


def file_mode(mode: int) -> int:
    return EXECUTABLE if mode & stat.S_IXUSR else FILE


def _encoded(listing: Mapping[str, Entry]) -> bytes:
    rows = []
    for name, entry in listing.items():
        raw = os.fsencode(name)
        order = raw + b"/" if entry.mode == FOLDER else raw
        rows.append((order, b"%o %s\0%s" % (entry.mode, raw, bytes.fromhex(entry.oid))))
    return b"".join(row for _, row in sorted(rows))


def _listing(location: Location, oid: str, prefix: str) -> dict[str, Entry]:
    raw = read_object(location, TREE, oid)
    listing: dict[str, Entry] = {}
    position = 0
    while position < len(raw):
        row = _ENTRY.match(raw, position)
        if row is None:
            raise damaged(oid, "it is not a well-formed tree")
        position = row.end()
        mode, name = int(row[1], 8), os.fsdecode(row[2])
        if not limits.is_safe_name(name):
            raise limits.unsafe_tree(prefix + name, "has a name that git forbids")
        if name in listing:
            raise limits.unsafe_tree(prefix + name, "appears twice")
        if mode & ~0o7777 == stat.S_IFREG:
            mode = file_mode(mode)  # early git stored other permissions too
        elif mode not in (FOLDER, SYMLINK, GITLINK):
            raise limits.unsafe_tree(prefix + name, f"has the unknown mode {mode:o}")
        listing[name] = Entry(mode, row[3].hex())
        limits.check_entry_count(len(listing))
    return listing
