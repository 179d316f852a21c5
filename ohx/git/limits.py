"""The names and sizes that a tree may have."""

import re

from ohx.core.errors import SetupError

MAX_DEPTH = 100
MAX_PATH_LENGTH = 4096
MAX_ENTRIES = 500_000
MAX_FILE_BYTES = 256 << 20
MAX_TREE_BYTES = 8 << 30

# Spellings that some disk takes for `.git`: HFS+ skips these code points, NTFS has short names and streams.
_SKIPPED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_DOT_GIT = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE | re.ASCII | re.DOTALL)


def unsafe_tree(path: str, problem: str) -> SetupError:
    return SetupError(
        "unsafe-tree",
        f"The tree cannot be written out safely: {path[:200]!r} {problem}.",
        "Remove or rename that entry. `git fsck` lists malformed trees.",
    )


def is_safe_name(name: str) -> bool:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        return False
    return not _DOT_GIT.fullmatch(name if name.isascii() else _SKIPPED_BY_HFS.sub("", name))


def check_path(path: str) -> None:
    names = path.split("/")
    if len(names) > MAX_DEPTH:
        raise unsafe_tree(path, f"is nested more than {MAX_DEPTH} deep")
    if len(path) > MAX_PATH_LENGTH:
        raise unsafe_tree(path, f"is longer than {MAX_PATH_LENGTH} characters")
    if not all(map(is_safe_name, names)):
        raise unsafe_tree(path, "has a name that git forbids")


def check_entry_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise SetupError(
            "tree-too-large",
            f"The tree has more than {MAX_ENTRIES:,} entries.",
            "Remove generated files from it, or list them in .gitignore.",
        )


def check_file_size(what: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise SetupError(
            "file-too-large",
            f"{what} has {size:,} bytes; the limit is {MAX_FILE_BYTES >> 20} MiB.",
            "Remove the file from the tree, or list it in .gitignore.",
        )


def check_tree_size(size: int) -> None:
    if size > MAX_TREE_BYTES:
        raise SetupError(
            "tree-too-large",
            f"The tree's files add up to more than {MAX_TREE_BYTES >> 30} GiB.",
            "Remove large files from it, or list them in .gitignore.",
        )


class Total:
    """Adds up a tree's files from their sizes, so that one over a limit is refused before any is read."""

    def __init__(self) -> None:
        self._bytes = 0

    def add(self, path: str, size: int) -> None:
        check_file_size(repr(path), size)
        self._bytes += size
        check_tree_size(self._bytes)
