"""Finds a file's content: in the repository, a submodule, the working tree or the LFS store."""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ohx.core.errors import NotAvailable, SetupError
from ohx.core.tree import SYMLINK, Entry
from ohx.git import lfs, limits
from ohx.git.command import read_settings
from ohx.git.location import Location
from ohx.git.objects import BLOB, missing, object_id, read_object, size_of

MEMORY_BYTES = 64 << 20  # unstaged content beyond this is read again when it is wanted


class Blobs:
    def __init__(self, location: Location) -> None:
        self._locations = {location.git_dir: location}
        self._lfs_stores: dict[Path, Path] = {}
        self._lfs_files: dict[str, Path] = {}
        self._held: dict[str, bytes] = {}
        self._held_bytes = 0
        self._sizes: dict[str, int] = {}
        self._late: dict[str, tuple[Path, Callable[[], bytes]]] = {}

    def add_repository(self, location: Location) -> None:
        self._locations.setdefault(location.git_dir, location)

    def add_working_file(self, path: Path, blob: bytes, read_again: Callable[[], bytes]) -> str:
        """Remember content that may be in no repository, and return its id."""
        oid = object_id(BLOB, blob)
        if pointer := lfs.parse_pointer(blob):
            self._lfs_files[pointer[0]] = path
        self._sizes[oid] = len(blob)
        if oid not in self._held:
            if self._held_bytes + len(blob) <= MEMORY_BYTES:
                self._held[oid] = blob
                self._held_bytes += len(blob)
            else:
                self._late[oid] = path, read_again
        return oid

    def read(self, entry: Entry) -> bytes:
        blob = self._blob(entry.oid)
        pointer = None if entry.mode == SYMLINK else lfs.parse_pointer(blob)
        return self._lfs_content(*pointer) if pointer else blob

    def size(self, location: Location, entry: Entry) -> int:
        """How much `read` would give. Content that is missing counts as nothing, since it is never copied."""
        if entry.oid not in self._sizes:
            size = size_of(location, BLOB, entry.oid) or 0
            if 0 < size < lfs.MAX_POINTER_BYTES and (location.common_dir / "lfs").is_dir():
                pointer = lfs.parse_pointer(read_object(location, BLOB, entry.oid))
                if pointer and self._lfs_object(location, pointer[0]).exists():
                    size = pointer[1]
            self._sizes[entry.oid] = size
        return self._sizes[entry.oid]

    def _blob(self, oid: str) -> bytes:
        if oid in self._held:
            return self._held[oid]
        for location in self._locations.values():
            if size_of(location, BLOB, oid) is not None:
                return read_object(location, BLOB, oid)
        if oid not in self._late:
            raise missing(BLOB, oid)
        path, read_again = self._late[oid]
        blob = read_again()
        if object_id(BLOB, blob) != oid:
            raise _changed(path)
        return blob

    def _lfs_content(self, digest: str, size: int) -> bytes:
        limits.check_file_size(f"The Git LFS object {digest}", size)
        places = [self._lfs_object(at, digest) for at in self._locations.values()]
        if digest in self._lfs_files:
            places.append(self._lfs_files[digest])
        for place in places:
            with suppress(SetupError):
                content = read_file(place)
                if len(content) == size and hashlib.sha256(content).hexdigest() == digest:
                    return content
        raise NotAvailable(
            "lfs-content-missing",
            f"The content of the Git LFS object {digest} is missing or damaged.",
            "Run `git lfs fetch` for this revision; `git lfs fsck` finds damaged objects.",
        )

    def _lfs_object(self, location: Location, digest: str) -> Path:
        if location.git_dir not in self._lfs_stores:
            storage = read_settings(location).get("lfs.storage") or "lfs"
            self._lfs_stores[location.git_dir] = location.common_dir / storage / "objects"
        return self._lfs_stores[location.git_dir] / digest[:2] / digest[2:4] / digest


def read_file(path: Path) -> bytes:
    """A regular file's bytes. Never follows a link in its place, and never waits on a pipe."""
    try:
        with open(path, "rb", opener=lambda p, f: os.open(p, f | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise unreadable(path, "it is not a regular file")
            limits.check_file_size(repr(str(path)), status.st_size)
            content = file.read(status.st_size + 1)
    except OSError as error:
        raise unreadable(path, error.strerror) from error
    if len(content) != status.st_size:
        raise _changed(path)
    return content


def read_link(path: Path) -> bytes:
    try:
        return os.readlink(os.fsencode(path))
    except OSError as error:
        raise unreadable(path, error.strerror) from error


def unreadable(path: Path | str, reason: str | None) -> SetupError:
    return SetupError(
        "unreadable-file",
        f"Could not read {str(path)!r}: {reason}.",
        "Make it readable, remove it or list it in .gitignore, then try again.",
    )


def _changed(path: Path) -> SetupError:
    return SetupError(
        "working-tree-changed",
        f"{str(path)!r} changed while ohx was reading the working tree.",
        "Try again when nothing is writing to it.",
    )
