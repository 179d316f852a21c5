"""Tells trouble with the machine from a bug in ohx, and says what to do about it."""

import errno
import os
import resource

from ohx.core.errors import Refusal, SetupError
from ohx.sandbox import headroom
from ohx.sandbox.interface import Limits

_ROOM = "Free some disk space, and try again."
_MOVE = "$OHX_HOME moves the store, and $TMPDIR the runs."
_LIMITS = {
    errno.EFBIG: "Raise the limit on file size (`ulimit -f`), and try again.",
    errno.EMFILE: "Raise the limit on open files (`ulimit -n`), and try again.",
    errno.ENFILE: "The machine has too many open files. Close some programs, and try again.",
    errno.ENOMEM: "Free some memory, or raise the limit on it (`ulimit -v`), and try again.",
    errno.EAGAIN: "End some processes, or raise the limit on them (`ulimit -u`), and try again.",
}
_REMEDIES = _LIMITS | {
    errno.ENOSPC: _ROOM,
    errno.EDQUOT: _ROOM,
    errno.EACCES: f"Check its permissions. {_MOVE}",
    errno.EPERM: f"Check its permissions. {_MOVE}",
    errno.EROFS: _MOVE,
    errno.EIO: "Check the disk or the terminal, and try again.",
    errno.EPIPE: "The program that reads the output has gone. Let it read to the end, or write to a file.",
}


def as_refusal(error: Exception) -> Refusal | None:
    """None if the error is a bug in ohx."""
    if isinstance(error, Refusal):
        # The code that met a limit knows only what it was doing, so its own remedy would mislead.
        error.remedy = _LIMITS.get(_number(error.__cause__), error.remedy)
        return error
    if (number := _number(error)) in _REMEDIES:
        # A copy names its target second.
        name = getattr(error, "filename2", None) or getattr(error, "filename", None)
        place = f": {os.fsdecode(name)}" if isinstance(name, str | bytes | os.PathLike) else ""
        said = getattr(error, "strerror", None) or os.strerror(number)
        return SetupError("machine", said + place, _REMEDIES[number])
    # A thread that cannot start or a library that cannot load does not say which limit it met.
    if short := headroom.shortage(Limits(), soft=True):
        return SetupError("machine", f"ohx failed with {error!r}. {short}", headroom.REMEDY)
    return None


def _number(error: BaseException | None) -> int:
    if isinstance(error, MemoryError):
        return errno.ENOMEM
    if isinstance(error, FileNotFoundError) and "No usable temporary directory" in str(error):
        # `tempfile` could write to none of the folders that it tried, and has dropped the reasons.
        return errno.ENOSPC if resource.getrlimit(resource.RLIMIT_FSIZE)[0] else errno.EFBIG
    if isinstance(error, OSError) and error.errno:
        return error.errno
    # `shutil.copytree` and libgit2 keep only the text of the system's error.
    if isinstance(error, OSError) or type(error).__name__ == "GitError":
        return next((number for number in _REMEDIES if os.strerror(number) in str(error)), 0)
    return 0
