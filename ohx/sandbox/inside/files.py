"""Changes to files that Landlock does not govern: modes, owners, times, attributes and terminals.

The supervisor pins the file, checks where it is, and makes the change itself, so there is nothing to race.
It has the job's user and no capabilities, so it can do no more than the job could.
"""

import errno
import os
import struct
from collections.abc import Callable

from . import kernel
from .supervisor import AT_FDCWD, Call, Handler, field, refusal

_NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000
Change = Callable[[Call, int, bytes], None]  # the call, the index of its first value, and the pinned file


def _chmod(call: Call, first: int, file: bytes) -> None:
    os.chmod(file, call.arguments[first] & 0o7777)


def _chown(call: Call, first: int, file: bytes) -> None:
    kernel.call("chown", file, call.integer(first), call.integer(first + 1))


def _truncate(call: Call, first: int, file: bytes) -> None:
    os.truncate(file, call.arguments[first])


def _touch(call: Call, first: int, file: bytes) -> None:
    if not call.arguments[first]:
        times = None
    elif call.name == "utime":
        accessed, modified = struct.unpack("2q", call.memory(first, 16))
        times = struct.pack("4q", accessed, 0, modified, 0)
    else:
        scale = 1 if call.name == "utimensat" else 1000
        given = struct.unpack("4q", call.memory(first, 32))
        times = struct.pack("4q", given[0], given[1] * scale, given[2], given[3] * scale)
    kernel.call("utimensat", AT_FDCWD, file, times, 0)


def _set_attribute(call: Call, first: int, file: bytes) -> None:
    if (size := call.arguments[first + 2]) > 65536:
        raise refusal(errno.E2BIG)
    kernel.call(
        "setxattr", file, call.text(first), call.memory(first + 1, size), size, call.integer(first + 3)
    )


def _remove_attribute(call: Call, first: int, file: bytes) -> None:
    kernel.call("removexattr", file, call.text(first))


# How each call names its file, what it does, and which argument holds its AT_ flags.
_CALLS: dict[str, tuple[str, Change, int | None]] = {
    "chmod": ("path", _chmod, None),
    "fchmod": ("descriptor", _chmod, None),
    "fchmodat": ("at", _chmod, None),
    "fchmodat2": ("at", _chmod, 3),
    "chown": ("path", _chown, None),
    "lchown": ("link", _chown, None),
    "fchown": ("descriptor", _chown, None),
    "fchownat": ("at", _chown, 4),
    "utime": ("path", _touch, None),
    "utimes": ("path", _touch, None),
    "futimesat": ("at", _touch, None),
    "utimensat": ("at", _touch, 3),
    "setxattr": ("path", _set_attribute, None),
    "lsetxattr": ("link", _set_attribute, None),
    "fsetxattr": ("descriptor", _set_attribute, None),
    "removexattr": ("path", _remove_attribute, None),
    "lremovexattr": ("link", _remove_attribute, None),
    "fremovexattr": ("descriptor", _remove_attribute, None),
    "truncate": ("path", _truncate, None),
}


class Files:
    def __init__(self, writable: list[bytes]) -> None:
        self._writable = tuple(folder + b"/" for folder in writable)

    def handlers(self) -> dict[str, Handler]:
        return dict.fromkeys(_CALLS, self._change)

    def require_own(self, pinned: int) -> None:
        place = os.readlink(b"/proc/self/fd/%d" % pinned)
        nameless = not place.startswith(b"/") or os.fstat(pinned).st_nlink == 0  # a pipe, a memfd
        if not nameless and not (place + b"/").startswith(self._writable):
            raise refusal(errno.EACCES)

    def _change(self, call: Call) -> int:
        naming, change, flags_index = _CALLS[call.name]
        if naming == "at":
            flags = call.integer(flags_index) if flags_index else 0
            path = call.text(1) if call.arguments[1] or change is not _touch else None
            if path == b"" and flags & _EMPTY_PATH:
                path = None
            pinned = call.locate(path, call.integer(0), follow=not flags & _NO_FOLLOW)
        elif naming == "descriptor":
            pinned = call.locate(None, call.integer(0))
        else:
            pinned = call.locate(call.text(0), follow=naming == "path")
        try:
            self.require_own(pinned)
            change(call, 2 if naming == "at" else 1, b"/proc/self/fd/%d" % pinned)
        finally:
            os.close(pinned)
        return 0


def open_terminal(call: Call) -> int:
    """TIOCGPTPEER: the other end of a pty that the job made. /dev/pts, with the user's own, stays closed."""
    master = f"/proc/{call.thread}/fdinfo/{call.integer(0)}"
    if (number := field(master, b"tty-index")) is None:
        raise refusal(errno.ENOTTY)
    flags = call.integer(2)
    terminal = os.open(f"/dev/pts/{number}", flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY)
    try:
        if field(master, b"tty-index") != number:  # closed meanwhile, so the number may be another's
            raise refusal(errno.EIO)
        return call.give(terminal, bool(flags & os.O_CLOEXEC))
    finally:
        os.close(terminal)
