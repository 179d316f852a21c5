"""A revision as plain data."""

from collections.abc import Mapping

from msgspec import Struct

from ohx.core.paths import parent

FILE = 0o100644
EXECUTABLE = 0o100755
SYMLINK = 0o120000
# In a run's tree, an entry of this mode is no file. It only keeps the folder around it, which a build left empty.
FOLDER = 0o040000


class Entry(Struct, frozen=True, array_like=True):
    mode: int
    oid: str


class LockedFile(Struct, frozen=True, array_like=True, gc=False):
    mode: int
    oid: str
    blob: str | None  # None if it was not copied to the store, since git has it and no check needs it


class MadeFile(Struct, frozen=True):
    """A file that neither git nor the store has, such as one that a build made."""

    mode: int
    content: bytes


Source = Entry | LockedFile | MadeFile
# The files of one run, by their paths.
Tree = dict[str, Source]


class Revision(Struct, frozen=True):
    """Paths are relative to the top of the repository, with `/`, decoded by `os.fsdecode`."""

    commit: str | None  # None for a tree that is not committed
    tree: str  # git's id of the tree
    content: str  # SHA-256 over `files`, so it covers submodules too
    files: Mapping[str, Entry]  # submodules are expanded into their files

    def subject(self) -> dict[str, str]:
        """The in-toto digest set that names this revision."""
        return {"gitTree": self.tree} | ({"gitCommit": self.commit} if self.commit else {})


def overlaid(files: Mapping[str, Source], overlay: Mapping[str, Source]) -> Tree:
    """`overlay` wins, also where one side has a file or a link and the other a folder."""
    folders = {""}
    for path in overlay:
        while (path := parent(path)) not in folders:
            folders.add(path)

    def is_covered(path: str) -> bool:
        while (path := parent(path)) not in folders:
            if path in overlay:
                return True
        return False

    kept = {path: source for path, source in files.items() if path not in folders and not is_covered(path)}
    return kept | dict(overlay)
