"""Linux calls that the standard library lacks."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 4, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
_REMOUNT_READ_ONLY = 0x1 | 0x2 | 0x8 | 0x20 | 0x1000  # MS_RDONLY, NOSUID, NOEXEC, REMOUNT, BIND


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


def drop_privileges() -> None:
    """For good: with no_new_privs, not even root regains a capability at exec."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    call("capset", ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION_3, 0)), bytes(24))


def seal_devices(devices: list[str]) -> None:
    """They are the machine's own nodes, and root owns them: it could change their modes for everyone."""
    for device in devices:
        call("mount", None, os.fsencode(device), None, _REMOUNT_READ_ONLY, None)
    with open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), 0)  # the inherited one was opened through the machine's own mount
