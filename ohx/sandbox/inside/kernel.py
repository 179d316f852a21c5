"""Linux calls that the standard library lacks."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long
PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER = 4, 36


def call(function: str, *arguments: object) -> int:
    widened = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc, function)(*widened)
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def become_keeper() -> None:
    """Adopt the job's orphans, and keep the job out of this process's memory and descriptors."""
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    prctl(PR_SET_DUMPABLE, 0)
