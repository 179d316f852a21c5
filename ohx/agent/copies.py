"""Where a backend cannot close a part of a writable folder, the agent works on a copy, which is then brought back."""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from ohx.model.paths import ancestors

Stamps = dict[str, tuple[int, int, int]]


def stamps(top: Path, skip: Callable[[str], bool]) -> Stamps:
    """Of every file and link. Nothing in a sandbox can set a change time back."""
    return {path: (info.st_ino, info.st_size, info.st_ctime_ns) for path, info in _walk(top, skip)}


def differing(before: Stamps, after: Stamps) -> list[str]:
    return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))


def copy(source: Path, target: Path, paths: list[str]) -> None:
    """Into an empty folder. What cannot be read stays behind."""
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError, PermissionError):
            shutil.copy2(source / path, target / path, follow_symlinks=False)


def write_back(source: Path, target: Path, paths: list[str], edited: Container[str]) -> list[str]:
    """Makes `target` as `source` is at these paths, and says what stood in the way. Follows no link on either side.

    `edited`: what someone else has changed in `target` since the copy was made.
    """
    said, present = [], {path for path in paths if _is_file(source, path)}
    for path in sorted(paths, key=present.__contains__):  # Removals make room for the rest.
        try:
            if path in edited and _is_file(target, path):
                said.append(f"{path} was also changed outside; that version is now {set_aside(target, path)}")
            if path in present:
                said += _put(source, target, path)
            elif _is_file(target, path):
                (target / path).unlink()
                for folder in ancestors(path)[1:-1]:
                    if not _is_folder(source / folder) and not any((target / folder).iterdir()):
                        (target / folder).rmdir()
        except OSError as error:
            said.append(f"{path} could not be written back ({error.strerror})")
    return said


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


def _put(source: Path, target: Path, path: str) -> list[str]:
    blocking = [up for up in ancestors(path)[1:-1] if _is_file(target, up)]
    blocking += [path] * (_is_direct(target, path) and _is_folder(target / path))
    said = [f"{each} was in the way, and is now {set_aside(target, each)}" for each in blocking]
    (target / path).parent.mkdir(parents=True, exist_ok=True)
    # Whole or not at all, even on a full disk.
    new = (target / path).with_name(f".ohx-{secrets.token_hex(8)}")
    try:
        shutil.copy2(source / path, new, follow_symlinks=False)
        new.replace(target / path)
    finally:
        new.unlink(missing_ok=True)
    return said


def _is_file(top: Path, path: str) -> bool:
    """Or a link."""
    there = top / path
    return _is_direct(top, path) and (there.is_symlink() or there.is_file())


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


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
            if (
                stat.S_ISREG(info.st_mode)
                or stat.S_ISLNK(info.st_mode)
                or (folders and stat.S_ISDIR(info.st_mode))
            ):
                yield path, info
