"""Copying and comparing the files of two folders, without following a link in either."""

import filecmp
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from ohx.core.paths import ancestors, join

Stamps = dict[str, tuple[int, int, int]]


def stamps(top: Path, skip: Callable[[str], bool]) -> Stamps:
    """Stamps every file and link, so that any change shows: a job cannot set a change time back."""
    return {path: _stamp(info) for path, info in _walk(top, skip)}


def stamp(top: Path, path: str) -> tuple[int, int, int] | None:
    return _stamp((top / path).lstat()) if is_file(top, path) else None


def files_at(top: Path, path: str) -> list[str]:
    """Lists the file at `path`, or all files below it if it is a folder."""
    if is_folder(top, path):
        return [join(path, name) for name, _ in _walk(top / path, lambda _: False)]
    return [path] if is_file(top, path) else []


def differing(before: Stamps, after: Stamps) -> list[str]:
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def copy(source: Path, target: Path, paths: Iterable[str]) -> None:
    """Copies files into an empty folder. What cannot be read stays behind."""
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, PermissionError):
            shutil.copy2(source / path, target / path, follow_symlinks=False)


def are_same(one: Path, other: Path, path: str) -> bool:
    if not (is_file(one, path) and is_file(other, path)):
        return False
    a, b = one / path, other / path
    if a.lstat().st_mode != b.lstat().st_mode:
        return False
    filecmp.clear_cache()
    return a.readlink() == b.readlink() if a.is_symlink() else filecmp.cmp(a, b, shallow=False)


def put(source: Path, target: Path, path: str) -> None:
    """Replaces a file or empty folders. Raises `OSError` if anything else is in the way."""
    if not _is_direct(target, path):
        raise NotADirectoryError(path)
    if is_folder(target, path):
        for folder, _, _ in os.walk(target / path, topdown=False):
            os.rmdir(folder)
    (target / path).parent.mkdir(parents=True, exist_ok=True)
    # Whole or not at all, even on a full disk.
    new = (target / path).with_name(f".ohx-{secrets.token_hex(8)}")
    try:
        shutil.copy2(source / path, new, follow_symlinks=False)
        new.replace(target / path)
    finally:
        new.unlink(missing_ok=True)


def remove(source: Path, target: Path, path: str) -> None:
    """Also removes the folders that this empties, unless `source` still has them."""
    (target / path).unlink()
    for folder in ancestors(path)[1:-1]:
        if not is_folder(source, folder) and not any((target / folder).iterdir()):
            (target / folder).rmdir()


def set_aside(top: Path, path: str) -> str:
    name = next(name for n in count(1) if not os.path.lexists(top / (name := f"{path}.ohx-{n}")))
    (top / path).rename(top / name)
    return name


def open_up(top: Path) -> None:
    """A folder that the agent left unreadable would pass for an emptied one."""
    top.chmod(0o700)
    for path, info in _walk(top, lambda _: False, folders=True):
        wanted = 0o700 if stat.S_ISDIR(info.st_mode) else 0o400
        if info.st_mode & wanted != wanted:
            (top / path).chmod(stat.S_IMODE(info.st_mode) | wanted)


def is_file(top: Path, path: str) -> bool:
    """A link counts as a file, since it is copied and never followed."""
    there = top / path
    return _is_direct(top, path) and (os.path.islink(there) or os.path.isfile(there))


def is_folder(top: Path, path: str) -> bool:
    return _is_direct(top, path) and _is_folder(top / path)


def _stamp(info: os.stat_result) -> tuple[int, int, int]:
    return info.st_ino, info.st_size, info.st_ctime_ns


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _is_direct(top: Path, path: str) -> bool:
    return all(_is_folder(top / above) or not os.path.lexists(top / above) for above in Path(path).parents)


def _walk(
    top: Path, skip: Callable[[str], bool], folders: bool = False
) -> Iterator[tuple[str, os.stat_result]]:
    pending = [""]
    while pending:
        try:
            entries = list(os.scandir(top / (current := pending.pop())))
        except OSError:
            continue
        for entry in entries:
            if skip(path := f"{current}/{entry.name}" if current else entry.name):
                continue
            try:
                info = entry.stat(follow_symlinks=False)
            except OSError:  # An editor's temporary file has just gone.
                continue
            if stat.S_ISDIR(info.st_mode):
                pending.append(path)
            is_plain = stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)
            if is_plain or (folders and stat.S_ISDIR(info.st_mode)):
                yield path, info
