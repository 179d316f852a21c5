"""Reads git's objects as they are stored, and where history starts and stops."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ohx.core.errors import NotAvailable, SetupError
from ohx.git import limits
from ohx.git.location import Location

COMMIT, TREE, BLOB, TAG = 1, 2, 3, 4  # git's type numbers
_KIND_NAMES = {COMMIT: "commit", TREE: "tree", BLOB: "blob", TAG: "tag"}
_OBJECT_ID = re.compile(r"[0-9a-f]{40}")
_COMMIT_HEAD = re.compile(rb"tree ([0-9a-f]{40})\n((?:parent [0-9a-f]{40}\n)*)")


def object_id(kind: int, content: bytes) -> str:
    digest = hashlib.sha1(f"{_KIND_NAMES[kind]} {len(content)}\0".encode())
    digest.update(content)
    return digest.hexdigest()


def size_of(location: Location, kind: int, oid: str) -> int | None:
    """Return None unless the repository has such an object. It is not unpacked."""
    if _OBJECT_ID.fullmatch(oid) and oid.strip("0"):
        with reading(oid), suppress(KeyError):
            found, size = location.handle.odb.read_header(oid)
            return size if found == kind else None
    return None


def read_object(location: Location, kind: int, oid: str) -> bytes:
    """libgit2 checks the content against the id, ignores replace refs and never fetches."""
    size = size_of(location, kind, oid)
    if size is None:
        raise missing(kind, oid)
    limits.check_file_size(f"The {_KIND_NAMES[kind]} {oid}", size)
    with reading(oid):
        return location.handle.odb.read(oid)[1]


def read_commit(location: Location, oid: str) -> tuple[str, tuple[str, ...]]:
    """The tree and the parents. pygit2's own commits would apply grafts."""
    head = _COMMIT_HEAD.match(read_object(location, COMMIT, oid))
    if head is None:
        raise damaged(oid, "it names no tree")
    return head[1].decode(), tuple(head[2].decode().split()[1::2])


def has_commit(location: Location, oid: str) -> bool:
    return size_of(location, COMMIT, oid) is not None


def head_commit(location: Location) -> str | None:
    with reading("HEAD"):
        return None if location.handle.head_is_unborn else str(location.handle.head.target)


def shallow_boundary(location: Location) -> frozenset[str]:
    """Return the commits at which a shallow clone's history stops."""
    try:
        return frozenset((location.common_dir / "shallow").read_text("ascii", "replace").split())
    except FileNotFoundError:
        return frozenset()


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Report any of the errors that pygit2 raises as damage to `what`."""
    import pygit2

    try:
        yield
    except (pygit2.GitError, KeyError, ValueError, OSError) as error:
        raise damaged(what, str(error)) from error


def missing(kind: int, oid: str) -> SetupError:
    return NotAvailable(
        "missing-object",
        f"The {_KIND_NAMES[kind]} {oid} is not in this repository, as happens in a shallow or partial clone.",
        "ohx never fetches. Run `git fetch --unshallow` in a shallow clone, or "
        "`git fetch --refetch --no-filter` in a partial one.",
    )


def damaged(oid: str, reason: str) -> SetupError:
    return SetupError(
        "broken-repository", f"The object {oid} is damaged: {reason}.", "Run `git fsck`, or clone again."
    )
