"""Where a backend cannot close a part of a writable folder, the agent works on a copy, which is then brought back."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

Stamps = dict[str, tuple[int, int, int]]


def stamps(top: Path, skip: Callable[[str], bool]) -> Stamps:
    """Of every file and link. Nothing in a sandbox can set a change time back."""
    return {path: (info.st_ino, info.st_size, info.st_ctime_ns) for path, info in _walk(top, "", skip)}


def differing(before: Stamps, after: Stamps) -> list[str]:
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def copy(source: Path, target: Path, paths: Iterator[str] | list[str]) -> None:
    """Makes `target` as `source` is at these paths. Follows no link on either side."""
    wanted = sorted(paths)
    for path in wanted:
        if _is_direct(target, path) and os.path.lexists(target / path) and not _is_folder(target / path):
            (target / path).unlink()
            emptied = (target / path).parent
            while (
                emptied != target
                and not _is_folder(source / emptied.relative_to(target))
                and not any(emptied.iterdir())
            ):
                emptied.rmdir()
                emptied = emptied.parent
    for path in wanted:
        there = _is_direct(source, path) and os.path.lexists(source / path) and not _is_folder(source / path)
        if there and _is_direct(target, path) and not os.path.lexists(target / path):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / path, target / path, follow_symlinks=False)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_direct(top: Path, path: str) -> bool:
    return all(_is_folder(top / above) or not os.path.lexists(top / above) for above in Path(path).parents)


def _walk(top: Path, folder: str, skip: Callable[[str], bool]) -> Iterator[tuple[str, os.stat_result]]:
    pending = [folder]
    while pending:
        try:
            entries = list(os.scandir(top / (current := pending.pop())))
        except OSError:
            continue
        for entry in entries:
            path = f"{current}/{entry.name}" if current else entry.name
            info = entry.stat(follow_symlinks=False)
            if skip(path):
                continue
            if stat.S_ISDIR(info.st_mode):
                pending.append(path)
            elif stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                yield path, info
