"""File operations that survive kills, crashes and full disks."""

import errno
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ohx.core.errors import SetupError


@contextmanager
def refusing_errors(home: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise SetupError(
                "store-full",
                f"There is no room to write to the store at {home}: {error.strerror}.",
                "Free some space (`ohx store gc` may help), then run the command again.",
            ) from error
        raise SetupError(
            "store-unusable",
            f"The store at {home} cannot be used: {error}.",
            "Mend that, or set OHX_HOME to a folder that you can read and write.",
        ) from error


def make_folder(path: Path) -> Path:
    """Like `mkdir -p`, but durable, and private at every level that it creates."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync(path.parent)
    return path


def entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except FileNotFoundError:
        return []


def read(path: Path | str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def scratch_name(folder: Path) -> Path:
    return folder / f".new-{os.urandom(12).hex()}"


def write_whole(files: dict[Path, bytes], scratch: Path, *, durable: bool = True) -> None:
    """Each file appears whole or not at all, in order, and none until all have found room."""
    staged = {target: scratch_name(scratch) for target in files}
    try:
        for target, content in files.items():
            with open(os.open(staged[target], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
        for target in files:
            os.replace(staged[target], target)
            if durable:
                sync(target.parent)
    except BaseException:
        for path in staged.values():
            with suppress(OSError):
                path.unlink()
        raise


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_file_system(path: Path) -> None:
    """One flush in place of thousands."""
    if sys.platform == "linux":
        import ctypes

        descriptor = os.open(path, os.O_RDONLY)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(descriptor) == 0:
                return
            number = ctypes.get_errno()
            if number != errno.ENOSYS:
                raise OSError(number, os.strerror(number))
        finally:
            os.close(descriptor)
    os.sync()


def open_lock(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """An exclusive lock, which the kernel drops if the holder is killed."""
    with refusing_errors(path.parent):
        descriptor = open_lock(path)
    try:
        with refusing_errors(path.parent):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
