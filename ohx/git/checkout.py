"""Writes files into a throwaway folder, and nowhere else."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.core.tree import EXECUTABLE, FILE, FOLDER, SYMLINK
from ohx.git import limits

MTIME = 1_600_000_000
_MAX_LINK_HOPS = 40  # Linux follows no more, and macOS fewer


def write_files(destination: Path, files: Iterable[tuple[str, int, bytes]]) -> list[str]:
    """Write (path, mode, content) into an empty folder. Return the symlinks that were left out.

    Every name is created exclusively and links come last, so no write replaces or follows anything.
    """
    root = os.fspath(destination)
    folders = {""}
    paths: set[str] = set()
    links: dict[str, str] = {}
    size = 0
    for path, mode, content in files:
        limits.check_path(path)
        if path in paths or path in folders:
            raise limits.unsafe_tree(path, "appears twice")
        paths.add(path)
        size += len(content)
        limits.check_entry_count(len(paths))
        limits.check_tree_size(size)
        with _refusing_disk_errors(path):
            _make_folder(root, path.rpartition("/")[0], folders, paths)
            if mode == SYMLINK:
                links[path] = os.fsdecode(content)
            elif mode in (FILE, EXECUTABLE):
                _write(f"{root}/{path}", mode & 0o777, content)
            elif mode != FOLDER:
                raise limits.unsafe_tree(path, f"has the unknown mode {mode:o}")

    folded = {_fold(path): target for path, target in links.items()}
    real = folders | paths
    left_out = {path for path in links if not _stays_inside(path, links, folded, real)}
    for path, target in links.items():
        if path not in left_out:
            with _refusing_disk_errors(path):
                os.symlink(target, f"{root}/{path}")
                os.utime(f"{root}/{path}", (MTIME, MTIME), follow_symlinks=False)
    return sorted(left_out)


def _make_folder(root: str, folder: str, folders: set[str], paths: set[str]) -> None:
    if folder in folders:
        return
    if folder in paths:
        raise limits.unsafe_tree(folder, "is both a file and a folder")
    _make_folder(root, folder.rpartition("/")[0], folders, paths)
    os.mkdir(f"{root}/{folder}", 0o755)
    folders.add(folder)


def _write(path: str, permissions: int, content: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions)
    try:
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
        os.utime(descriptor, (MTIME, MTIME))
    finally:
        os.close(descriptor)


@contextmanager
def _refusing_disk_errors(path: str) -> Iterator[None]:
    try:
        yield
    except FileExistsError as error:
        raise SetupError(
            "name-collision",
            f"This disk cannot tell {path!r}, or a folder above it, from another name in the tree.",
            "Rename one of the names that differ only by case or accents, or use a case-sensitive disk.",
        ) from error
    except OSError as error:
        raise SetupError(
            "cannot-write",
            f"Could not write a copy of {path[:200]!r}: {error.strerror}.",
            "Check the free space on the disk, and that it allows this name.",
        ) from error


def _fold(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


def _stays_inside(link: str, links: dict[str, str], folded: dict[str, str], real: set[str]) -> bool:
    """Resolve a link as the kernel would. One that cannot be resolved counts as leaving."""
    *position, name = link.split("/")
    pending = [name]
    hops = 0
    while pending:
        name = pending.pop()
        if name == "..":
            if not position:
                return False
            position.pop()
        elif name not in ("", "."):
            path = "/".join([*position, name])
            # A case-insensitive disk finds a link under another spelling too.
            target = links.get(path) if path in real else folded.get(_fold(path))
            if target is None:
                position.append(name)
                if len(position) > limits.MAX_DEPTH:
                    return False
                continue
            hops += 1
            if hops > _MAX_LINK_HOPS or not 0 < len(target) < limits.MAX_PATH_LENGTH:
                return False
            if target.startswith("/") or "\0" in target:
                return False
            pending.extend(reversed(target.split("/")))
    return True
