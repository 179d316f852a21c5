"""Every version that one file has had."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ohx.git.command import ask_git
from ohx.git.location import Location
from ohx.git.objects import BLOB, read_commit, read_object, reading, shallow_boundary
from ohx.git.repository import Repository


class Version(Struct, frozen=True):
    commit: str
    parents: tuple[str, ...]  # the versions before it
    content: bytes  # empty where the commit has no such file


def versions(repository: Repository, tips: Sequence[str], path: str) -> Iterator[Version]:
    """Oldest first, from every side of every merge."""
    location = repository.location
    # Anyone can call a commit the end of a shallow clone, so parents that are there all the same count.
    edge = [oid for oid in shallow_boundary(location) if repository.has_commit(oid)]
    hidden = [p for oid in edge for p in read_commit(location, oid)[1] if repository.has_commit(p)]
    listed = ask_git(
        location,
        *("-c", "core.commitGraph=false"),  # a cache that git does not check
        *("rev-list", "--full-history", "--simplify-merges", "--parents", "--reverse", "--stdin", "--", path),
        stdin="".join(f"{oid}\n" for oid in (*tips, *hidden)).encode(),
    )
    for line in listed.decode().splitlines():
        commit, *parents = line.split()
        yield Version(commit, tuple(parents), _content(location, commit, path))


def _content(location: Location, commit: str, path: str) -> bytes:
    import pygit2

    with reading(commit):
        tree = location.handle[read_commit(location, commit)[0]].peel(pygit2.Tree)
        if path not in tree:
            return b""
        entry = tree[path]
    return read_object(location, BLOB, str(entry.id)) if isinstance(entry, pygit2.Blob) else b""
