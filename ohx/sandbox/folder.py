"""Private folders for runs, removed afterwards even if ohx is killed."""

import atexit
import fcntl
import glob
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

from ohx.core.errors import MachineExhausted, Untrusted
from ohx.sandbox import headroom
from ohx.sandbox.interface import Limits

PREFIX = "ohx-run-"
_REMEDY = "Free some space in the temporary folder, or point TMPDIR at another."
_LEAST_FREE_BYTES = 1024 * 1024
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def run_folder() -> Iterator[Path]:
    """An empty folder under the system's temporary folder.

    It lies inside a locked holder that no job can reach, so a job can neither open it to other users
    nor disturb the lock. What a job leaves in it is untrusted: any name may be a link or a pipe.
    """
    try:
        base = Path(tempfile.gettempdir()).resolve()
        if base.is_relative_to("/private/var/folders"):  # macOS's own is too long for unix sockets below it
            base = Path("/private/tmp")
        _sweep(base)
        _sweep_at_exit(base)
        lock = None
        while lock is None:  # another ohx may sweep a new holder before it is locked
            holder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=base))
            with suppress(FileNotFoundError):
                lock = _claim(holder)
    except OSError as error:
        raise _not_made(error) from error
    try:
        try:
            (holder / "r").mkdir(0o700)
        except OSError as error:
            raise _not_made(error) from error
        yield holder / "r"
    finally:
        _remove(holder, lock)


def require_room(folder: Path) -> None:
    """Tests that fail on a full disk say nothing about the change."""
    disk = os.statvfs(folder)
    # Some file systems report no size, or no count of files.
    if (disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES) or (
        disk.f_files and not disk.f_favail
    ):
        raise MachineExhausted("run-folder", f"There is no space left in {folder.parent.parent}.", _REMEDY)


def _not_made(error: OSError) -> Untrusted:
    cause = f"A folder for the run could not be made: {error}."
    if short := headroom.shortage(Limits(), soft=True):
        return MachineExhausted("run-folder", f"{cause} {short}", f"{headroom.REMEDY} Otherwise: {_REMEDY}")
    return MachineExhausted("run-folder", cause, _REMEDY)


def _claim(holder: Path) -> int | None:
    """A descriptor that holds the lock, unless the holder is in use or someone else's."""
    lock = os.open(holder, _FOLDER)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        status = os.fstat(lock)
        if status.st_uid == os.geteuid() and os.path.samestat(status, holder.lstat()):
            return os.dup(lock)
    except BlockingIOError:
        pass
    finally:
        os.close(lock)
    return None


@cache
def _sweep_at_exit(base: Path) -> None:
    """Removing a folder can fail while other jobs hold all the files that ohx may open."""
    atexit.register(_sweep, base)


def _sweep(base: Path) -> None:
    for holder in (base / name for name in glob.glob(PREFIX + "????????", root_dir=base)):
        with suppress(OSError):
            if (lock := _claim(holder)) is not None:
                _remove(holder, lock)


def _remove(holder: Path, lock: int) -> None:
    with suppress(OSError):  # what stays is swept by a later call
        _empty(lock)
        holder.rmdir()
    os.close(lock)


def _empty(top: int) -> None:
    """Subfolders move up to the top before they are emptied, so no depth is too great."""
    pending = os.listdir(top)
    taken = set(pending)
    free_names = (name for name in map(str, count()) if name not in taken)
    while pending:
        name = pending.pop()
        if not _unlink_or_open_up(name, top):
            continue
        folder = os.open(name, _FOLDER, dir_fd=top)
        try:
            for child in os.listdir(folder):
                if _unlink_or_open_up(child, folder):
                    pending.append(next(free_names))
                    os.rename(child, pending[-1], src_dir_fd=folder, dst_dir_fd=top)
        finally:
            os.close(folder)
        os.rmdir(name, dir_fd=top)


def _unlink_or_open_up(name: str, parent: int) -> bool:
    """True for a folder, which is left accessible. Anything else is deleted."""
    mode = os.lstat(name, dir_fd=parent).st_mode
    if not stat.S_ISDIR(mode):
        os.unlink(name, dir_fd=parent)
    elif mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent)
    return stat.S_ISDIR(mode)
