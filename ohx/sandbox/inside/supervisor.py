"""Answers the calls that the job's seccomp filter asks about. It runs in the keeper.

It knows no policy: it hands each call to the handler for its name. A handler that only observes
returns PROCEED, so observers can be added under any backend.
"""

import errno
import fcntl
import os
import select
import struct
import time
from collections.abc import Callable

from .family import read
from .syscalls import NUMBERS

_RECEIVE, _SEND, _ID_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FLAGS, _SYNC_WAKE_UP = 0x40082104, 1
_NAMES = {number: name for name, number in NUMBERS.items()}
AT_FDCWD = -100
# Besides a call's result. With PROCEED the kernel reads the call's memory again, and it may have changed.
PROCEED, ANSWERED_LATER = -1, -2


def refusal(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Call:
    """A system call that waits for its answer."""

    def __init__(
        self, listener: int, notification: bytearray, memories: dict[int, int], service: str | None
    ) -> None:
        self._listener, self._memories = listener, memories
        self.service = service  # the label of the service's command that made the call, if one did
        self._id, thread, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notification)
        self.name = _NAMES[number]
        self.thread: int = thread
        self.arguments: list[int] = arguments

    def integer(self, index: int) -> int:
        """An argument of C's type int."""
        return (self.arguments[index] + 2**31) % 2**32 - 2**31

    def process(self) -> int:
        return process_of(self.thread)

    def memory(self, index: int, size: int, exact: bool = True) -> bytes:
        descriptor = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            self.confirm()
            data = os.pread(descriptor, size, self.arguments[index])
        except (OSError, OverflowError):
            raise refusal(errno.EFAULT) from None
        finally:
            os.close(descriptor)
        if exact and len(data) < size:
            raise refusal(errno.EFAULT)
        return data

    def at(self, address: int, size: int) -> bytes:
        """Quicker than `memory`, and for observers only: the caller may have gone meanwhile."""
        if (descriptor := self._memories.get(self.thread)) is None:
            descriptor = self._memories[self.thread] = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, address)
        except OverflowError:
            raise refusal(errno.EFAULT) from None

    def glance(self, index: int) -> bytes:
        text, end, _ = self.at(self.arguments[index], 256).partition(b"\0")
        return text if end else self.text(index)

    def text(self, index: int) -> bytes:
        text, end, _ = self.memory(index, 4096, exact=False).partition(b"\0")
        if not end:
            raise refusal(errno.ENAMETOOLONG)
        return text

    def locate(self, path: bytes | None, start: int = AT_FDCWD, follow: bool = True) -> int:
        """An O_PATH descriptor for what the caller means by a path, or with no path by `start` itself."""
        own = b"/proc/%d/" % self.thread
        base = own + (b"cwd" if start == AT_FDCWD else b"fd/%d" % start)
        if path == b"":
            raise refusal(errno.ENOENT)
        if not (path or b"").startswith(b"/") and not os.path.lexists(base):
            raise refusal(errno.EBADF)
        if path is None:
            return os.open(base, os.O_PATH)
        for alias, meaning in ((b"/proc/self/", b""), (b"/proc/thread-self/", b""), (b"/dev/fd/", b"fd/")):
            if path.startswith(alias):
                path = own + meaning + path[len(alias) :]
        return os.open(os.path.join(base, path), os.O_PATH | (0 if follow else os.O_NOFOLLOW))

    def confirm(self) -> None:
        """Raises unless the caller still waits, and so still owns its number."""
        fcntl.ioctl(self._listener, _ID_VALID, struct.pack("Q", self._id))

    def give(self, descriptor: int, close_on_exec: bool) -> int:
        """Copy a descriptor into the caller, and return its number there."""
        request = struct.pack("QIIII", self._id, 0, descriptor, 0, os.O_CLOEXEC if close_on_exec else 0)
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(request)))

    def answer(self, handler: "Handler") -> None:
        try:
            result, error = handler(self), 0
        except OSError as failure:
            result, error = 0, failure.errno or errno.EPERM
        except (ValueError, OverflowError, struct.error):
            result, error = 0, errno.EINVAL
        if result == ANSWERED_LATER:
            return
        response = struct.pack("QqiI", self._id, max(result, 0), -error, result == PROCEED)
        try:  # noqa: SIM105 (contextlib is slow to import)
            fcntl.ioctl(self._listener, _SEND, response)
        except OSError:
            pass  # the caller has gone


Handler = Callable[[Call], int]  # raises OSError to make the call fail


def serve(listener: int, handlers: dict[str, Handler], service: str | None) -> None:
    """Answer calls for as long as any process can make one."""
    memories: dict[int, int] = {}  # thread -> its open /proc/N/mem
    try:  # noqa: SIM105 (contextlib is slow to import)
        fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)  # hands the processor over, which halves the cost
    except OSError:
        pass  # before Linux 6.6
    while True:
        notification = bytearray(80)
        try:
            fcntl.ioctl(listener, _RECEIVE, notification)
        except OSError:
            if _is_deserted(listener):
                break
            time.sleep(0.001)  # the caller has gone
            continue
        call = Call(listener, notification, memories, service)
        call.answer(handlers[call.name])
        # A new program has new memory.
        while memories and (call.name.startswith("exec") or len(memories) > 64):
            os.close(memories.popitem()[1])
    for descriptor in memories.values():
        os.close(descriptor)


def _is_deserted(listener: int) -> bool:
    poller = select.poll()
    poller.register(listener, select.POLLIN)
    return any(events & select.POLLHUP for _, events in poller.poll(0))


def field(path: str, name: bytes) -> int | None:
    """A number from one of /proc's `name: value` files."""
    rows = (line.partition(b":") for line in read(path).split(b"\n"))
    return next((int(value) for key, _, value in rows if key == name), None)


def process_of(thread: int) -> int:
    if (process := field(f"/proc/{thread}/status", b"Tgid")) is None:
        raise refusal(errno.ESRCH)
    return process
