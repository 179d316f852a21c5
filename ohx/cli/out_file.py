"""Writes a file that the user named with `--out`."""

import os
import stat
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.store import disk


def write(path: Path, content: bytes) -> None:
    """If there is no room, an earlier file stays as it was, and no part of the new one is left."""
    try:
        if _can_be_replaced(path):
            _replace(path, content)
        else:
            path.write_bytes(content)
    except OSError as error:
        raise unwritable(path, error) from error


def unwritable(path: Path, error: OSError) -> SetupError:
    cause = f"{path} cannot be written: {error.strerror}."
    return SetupError("out-unwritable", cause, "Give --out a place that exists and has room.")


def _can_be_replaced(path: Path) -> bool:
    """A link such as /dev/stdout, a pipe or a file that is mounted by itself is written in place."""
    if not os.path.lexists(path):
        return True
    status = path.lstat()
    plain = stat.S_ISREG(status.st_mode) and status.st_dev == path.parent.stat().st_dev
    return plain and os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def _replace(path: Path, content: bytes) -> None:
    draft = disk.scratch_name(path.parent)
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(stat.S_IMODE(path.stat().st_mode))
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
