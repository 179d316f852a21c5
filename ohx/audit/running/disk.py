"""Files in a scratch root. The target's code made them, so no link there is ever followed."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from ohx.audit.running.results import NotRun
from ohx.core.paths import join

MOST_BYTES = 4 * 1024 * 1024


def at(root: Path, path: str) -> Path:
    """Where a path of the task lies. It may itself be a link, but nothing on the way to it is."""
    place = root / join("/", path).lstrip("/")
    if any(step.is_symlink() for step in place.parents if root in step.parents):
        raise NotRun(f"{path} lies behind a symbolic link, which ohx does not follow outside the sandbox.")
    return place


def mode_of(place: Path) -> int:
    """Return the file's mode, or 0 if there is no file."""
    try:
        return place.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def is_folder(place: Path) -> bool:
    return stat.S_ISDIR(mode_of(place))


def is_file(place: Path) -> bool:
    return stat.S_ISREG(mode_of(place))


def read(root: Path, path: str) -> bytes | None:
    """Return None for anything but a plain file of a modest size."""
    try:
        place = at(root, path)
    except NotRun:
        return None
    return place.read_bytes() if is_file(place) and place.lstat().st_size <= MOST_BYTES else None


def content(root: Path, path: str) -> bytes:
    """Read a file that need not be there."""
    return read(root, path) or b""


def make_folder(place: Path, mode: int = 0o755) -> None:
    if not is_folder(place):
        make_folder(place.parent)
        remove(place)
        place.mkdir()
        place.chmod(mode)


def write(root: Path, path: str, data: bytes, mode: int = 0o644) -> None:
    place = at(root, path)
    make_folder(place.parent)
    remove(place)
    place.write_bytes(data)
    place.chmod(mode)


def remove(place: Path) -> None:
    if is_folder(place):
        shutil.rmtree(place)
    elif mode_of(place):
        place.unlink()


def copy(source: Path, target: Path, wanted: Callable[[Path], bool] = lambda source: True) -> None:
    """Folders are merged, links stay links, and pipes and devices are left out."""
    if not wanted(source):
        return
    info = source.lstat()
    make_folder(target.parent)
    if stat.S_ISDIR(info.st_mode):
        make_folder(target, info.st_mode & 0o777 | 0o700)
        for child in source.iterdir():
            copy(child, target / child.name, wanted)
    elif stat.S_ISLNK(info.st_mode):
        remove(target)
        target.symlink_to(source.readlink())
    elif stat.S_ISREG(info.st_mode):
        remove(target)
        shutil.copyfile(source, target)
        # A container's root can read and write anything, which the sandbox's user cannot.
        target.chmod(info.st_mode & 0o777 | 0o600)
        os.utime(target, ns=(info.st_atime_ns, info.st_mtime_ns))


def files_in(root: Path, folder: str = "/") -> Iterator[str]:
    """Plain files, as the task names them, without caches."""
    top = at(root, folder)
    children = sorted(top.iterdir()) if is_folder(top) else []
    for child in children:
        if is_file(child):
            yield join(folder, child.name)
        elif child.name not in ("__pycache__", ".pytest_cache", ".git", ".venv", "node_modules"):
            yield from files_in(root, join(folder, child.name))
