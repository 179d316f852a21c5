"""Revision names and ancestry, as the commits themselves record them."""

from ohx.core.errors import SetupError
from ohx.git.command import ask_git
from ohx.git.location import Location
from ohx.git.objects import COMMIT, damaged, missing, read_commit, size_of


def has_commit(location: Location, oid: str) -> bool:
    return size_of(location, COMMIT, oid) is not None


def head_commit(location: Location) -> str | None:
    import pygit2

    try:
        return None if location.handle.head_is_unborn else str(location.handle.head.target)
    except (pygit2.GitError, KeyError, ValueError, OSError) as error:
        raise damaged("HEAD", str(error)) from error


def resolve(location: Location, rev: str) -> str:
    if oid := find_commit(location, rev):
        return oid
    if head_commit(location) is None and (rev == "HEAD" or not location.handle.raw_listall_references()):
        raise SetupError("no-commits", "There are no commits yet.", "Commit the project, then try again.")
    shallow = " This clone is shallow: `git fetch --unshallow` brings the rest." if boundary(location) else ""
    raise SetupError(
        "unknown-revision",
        f"{rev!r} does not name a commit in this repository.",
        f"Check the name with `git log --oneline --all`, or fetch it.{shallow}",
    )


def find_commit(location: Location, rev: str) -> str | None:
    import pygit2

    if not rev or rev.startswith(("-", "^")) or "\0" in rev:
        return None
    if not _has_grafts(location):
        try:
            return str(location.handle.revparse_single(rev).peel(pygit2.Commit).id)
        except UnicodeError:
            pass  # pygit2 takes only UTF-8 names
        except (pygit2.GitError, KeyError, ValueError, OSError):
            return None
    try:
        named = _ask(location, "rev-parse", "--verify", "--quiet", rev)
        return named and _ask(location, "rev-parse", "--verify", "--quiet", named + "^{commit}")
    except SetupError as error:
        if error.code != "git-failed":
            raise
        return None


def boundary(location: Location) -> frozenset[str]:
    """The commits at which a shallow clone's history stops."""
    try:
        return frozenset((location.common_dir / "shallow").read_text("ascii", "replace").split())
    except FileNotFoundError:
        return frozenset()


def parents(location: Location, oid: str) -> tuple[str, ...]:
    recorded = read_commit(location, oid)[1]
    return () if oid in boundary(location) else recorded


def root_commit(location: Location, oid: str) -> str:
    stops = boundary(location)
    while (above := read_commit(location, oid)[1]) and oid not in stops:
        oid = above[0]
    return oid


def merge_base(location: Location, one: str, other: str) -> str | None:
    import pygit2

    for oid in (one, other):
        if not has_commit(location, oid):
            raise missing(COMMIT, oid)
    if _has_grafts(location):
        return _ask(location, "merge-base", one, other)
    try:
        base = location.handle.merge_base(one, other)
    except (pygit2.GitError, KeyError, ValueError, OSError) as error:
        raise damaged(f"history of {one}", str(error)) from error
    return None if base is None else str(base)


def _has_grafts(location: Location) -> bool:
    """libgit2 cannot be told to ignore grafts; git can."""
    return (location.common_dir / "info" / "grafts").exists()


def _ask(location: Location, *arguments: str) -> str | None:
    return ask_git(location, *arguments, may_find_nothing=True).decode().strip() or None
