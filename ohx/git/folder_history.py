"""How the files of one folder changed along a branch."""

from collections.abc import Iterator

from ohx.git.location import Location
from ohx.git.objects import read_commit, reading, shallow_boundary


def versions_of(location: Location, tip: str, folder: str) -> list[tuple[str, dict[str, str]]]:
    """Oldest first: each first-parent commit that changed the folder, with the id of each file directly in it.

    The list always starts at the root, or where a shallow clone ends.
    """
    versions: list[tuple[str, dict[str, str]]] = []
    for commit, files in _listings(location, tip, folder):
        if versions and versions[-1][1] == files:
            versions.pop()
        versions.append((commit, files))
    return versions[::-1]


def _listings(location: Location, commit: str, folder: str) -> Iterator[tuple[str, dict[str, str]]]:
    import pygit2

    stops = shallow_boundary(location)
    while True:
        tree, parents = read_commit(location, commit)
        with reading(tree):
            top = location.handle[tree].peel(pygit2.Tree)
            found = top[folder] if folder in top else None  # noqa: SIM401 (a tree has no `get`)
            entries = list(found) if isinstance(found, pygit2.Tree) else []
        yield (
            commit,
            {
                f"{folder}/{(entry.raw_name or b'').decode(errors='surrogateescape')}": str(entry.id)
                for entry in entries
                if entry.type_str == "blob"
            },
        )
        if not parents or commit in stops:
            return
        commit = parents[0]
