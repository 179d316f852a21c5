"""Reads git objects as they are stored, and computes their ids."""

import hashlib
import re

from ohx.core.errors import NotAvailable, SetupError
from ohx.git import limits
from ohx.git.location import Location

COMMIT, TREE, BLOB = 1, 2, 3  # git's type numbers
_KIND_NAMES = {COMMIT: "commit", TREE: "tree", BLOB: "blob"}
_OBJECT_ID = re.compile(r"[0-9a-f]{40}")
_COMMIT_HEAD = re.compile(rb"tree ([0-9a-f]{40})\n((?:parent [0-9a-f]{40}\n)*)")


def object_id(kind: int, content: bytes) -> str:
    digest = hashlib.sha1(f"{_KIND_NAMES[kind]} {len(content)}\0".encode())
    digest.update(content)
    return digest.hexdigest()


def size_of(location: Location, kind: int, oid: str) -> int | None:
    """None unless the repository has such an object. Does not unpack it."""
    import pygit2

    if not _OBJECT_ID.fullmatch(oid) or not oid.strip("0"):
        return None
    try:
        found, size = location.handle.odb.read_header(oid)
    except KeyError:
        return None
    except (pygit2.GitError, OSError, ValueError) as error:
        raise damaged(oid, str(error)) from error
    return size if found == kind else None


def read_object(location: Location, kind: int, oid: str) -> bytes:
    """libgit2 checks the content against the id, ignores replace refs and never fetches."""
    import pygit2

    size = size_of(location, kind, oid)
    if size is None:
        raise missing(kind, oid)
    limits.check_file_size(f"The {_KIND_NAMES[kind]} {oid}", size)
    try:
        return location.handle.odb.read(oid)[1]
    except (pygit2.GitError, OSError, ValueError, KeyError) as error:
        raise damaged(oid, str(error)) from error


def read_commit(location: Location, oid: str) -> tuple[str, tuple[str, ...]]:
    """The tree and the parents. pygit2's own commits would apply grafts."""
    head = _COMMIT_HEAD.match(read_object(location, COMMIT, oid))
    if head is None:
        raise damaged(oid, "it names no tree")
    return head[1].decode(), tuple(head[2].decode().split()[1::2])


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
