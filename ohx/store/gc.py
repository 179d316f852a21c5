"""Clean-up: removes what no record needs."""

import base64
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from ohx.store import blobs, disk, pending
from ohx.store.check import sound_records
from ohx.store.store import Store


class Freed(msgspec.Struct, frozen=True):
    files: int
    bytes: int


def collect(store: Store, *, keep_caches: Callable[[Path], bool]) -> Freed:
    """`keep_caches` is asked about each `cache/NAME/ENTRY`. Refuses while another command writes."""
    home = store.layout
    if not home.exists():
        return Freed(0, 0)
    with home.alone():
        needed = set(_needed_blobs(store))
        doomed = disk.entries(home.scratch)
        doomed += [path for digest, path in blobs.stored(home).items() if digest not in needed]
        for cache in filter(Path.is_dir, disk.entries(home.caches)):
            doomed += [entry for entry in disk.entries(cache) if not keep_caches(entry)]
        sizes = []
        for path in doomed:
            sizes += _remove(_out_of_use(path, home.scratch))
    return Freed(len(sizes), sum(sizes))


def _needed_blobs(store: Store) -> Iterator[str]:
    for project in store.projects():
        for record in sound_records(project):
            yield from record.blobs
        for entry in pending.entries(store.layout, project):
            yield from entry.blobs
        for chain in project.set_aside_chains():
            for path in disk.entries(chain):
                yield from _salvage_digests(disk.read(path) or b"")


def _salvage_digests(raw: bytes) -> Iterator[str]:
    """Whatever looks like a digest in an envelope that may no longer parse."""
    for run in re.findall(rb"[A-Za-z0-9+/]{64,}", raw):
        for shift in range(4):
            end = len(run) - (len(run) - shift) % 4
            for digest in re.findall(rb"[0-9a-f]{64}", base64.b64decode(run[shift:end])):
                yield digest.decode()


def _out_of_use(path: Path, scratch: Path) -> Path:
    """Moves a folder away first, so that a killed clean-up leaves no half of a cache entry."""
    if path.is_symlink() or not path.is_dir() or path.stat().st_dev != scratch.stat().st_dev:
        return path
    path.chmod(0o700)
    return path.rename(disk.scratch_name(scratch))


def _remove(top: Path) -> list[int]:
    """The sizes of the files removed. Follows no link, and opens read-only folders."""
    sizes, folders, pending = [], [], [top]
    while pending:
        path = pending.pop()
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            path.chmod(0o700)
            folders.append(path)
            pending += path.iterdir()
        else:
            path.unlink()
            sizes.append(status.st_size)
    for folder in reversed(folders):
        folder.rmdir()
    return sizes
