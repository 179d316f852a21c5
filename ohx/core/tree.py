"""A revision as plain data."""

from collections.abc import Mapping

from msgspec import Struct

FILE = 0o100644
EXECUTABLE = 0o100755
SYMLINK = 0o120000


class Entry(Struct, frozen=True, array_like=True):
    mode: int
    oid: str


class Revision(Struct, frozen=True):
    """Paths are relative to the top of the repository, with `/`, decoded by `os.fsdecode`."""

    commit: str | None  # None for a tree that is not committed
    tree: str  # git's id of the tree
    content: str  # SHA-256 over `files`, so it covers submodules too
    files: Mapping[str, Entry]  # submodules are expanded into their files

    def subject(self) -> dict[str, str]:
        """The in-toto digest set that names this revision."""
        return {"gitTree": self.tree} | ({"gitCommit": self.commit} if self.commit else {})
