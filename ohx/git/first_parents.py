"""What a few files were at each commit of a branch, without reading whole trees."""

from collections.abc import Iterator, Sequence

from ohx.core.tree import Entry
from ohx.git.command import ask_git
from ohx.git.objects import read_commit, reading
from ohx.git.repository import Repository

_Versions = dict[str, Entry | None]


def versions_along(
    repository: Repository, tip: str, since: str, paths: Sequence[str]
) -> Iterator[tuple[str, _Versions, _Versions]]:
    """Each first-parent commit that `since` lacks, newest first, with its files and its parent's."""
    import pygit2

    location = repository.location

    def at(commit: str) -> _Versions:
        with reading(commit):
            tree = location.handle[read_commit(location, commit)[0]].peel(pygit2.Tree)
            found = {path: tree[path] for path in paths if path in tree}
        files = {path: Entry(int(each.filemode), str(each.id)) for path, each in found.items()}
        return dict.fromkeys(paths) | files

    for commit in ask_git(location, "rev-list", "--first-parent", tip, f"^{since}", "--").decode().split():
        yield commit, at(commit), at(next(iter(repository.parents(commit)), commit))
