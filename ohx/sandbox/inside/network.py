"""A loopback of the job's own, without a network namespace: it connects only to its own listeners."""

import _thread
import errno
import os
import socket
import struct
from collections.abc import Callable, Iterator

from . import kernel
from .family import Family, read
from .files import Files
from .supervisor import ANSWERED_LATER, PROCEED, Call, Handler, refusal
from .syscalls import NUMBERS

_SO_BINDTODEVICE = 25
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"


def borrow(process: int, descriptor: int) -> int:
    """A copy of another process's descriptor. Docker's default profile forbids this."""
    handle = kernel.call("syscall", NUMBERS["pidfd_open"], process, 0)
    try:
        return kernel.call("syscall", NUMBERS["pidfd_getfd"], handle, descriptor, 0)
    finally:
        os.close(handle)


class Network:
    def __init__(self, family: Family, files: Files, can_borrow: bool, gateway: bytes) -> None:
        self._family, self._gateway = family, gateway
        self._files = files
        self._can_borrow = can_borrow

    def handlers(self) -> dict[str, Handler]:
        return {"socket": _loopback_socket, "connect": self._connect}

    def _connect(self, call: Call) -> int:
        if not 2 <= call.integer(2) <= 128:
            raise refusal(errno.EINVAL)
        address = call.memory(1, call.integer(2))
        (family,) = struct.unpack_from("H", address)
        if family == socket.AF_UNIX:
            self._check_unix(call, address[2:])
            return PROCEED
        if family not in (socket.AF_INET, socket.AF_INET6):
            raise refusal(errno.EAFNOSUPPORT)
        host = address[4:8] if family == socket.AF_INET else address[8:24].removeprefix(_MAPPED_IPV4)
        if not is_loopback(host):
            raise refusal(errno.ENETUNREACH)
        self._require_held(call, set(_tcp_listeners(int.from_bytes(address[2:4], "big"))))
        if not self._can_borrow:
            return PROCEED
        # Connecting for the job, with the address that was checked, leaves it nothing to swap.
        client = borrow(call.process(), call.integer(0))

        def connect(call: Call) -> int:
            try:
                call.confirm()
                return kernel.call("connect", client, address, len(address))
            finally:
                os.close(client)

        try:
            _thread.start_new_thread(call.answer, (connect,))  # it blocks if the listener is busy
        except RuntimeError:
            os.close(client)
            raise refusal(errno.EAGAIN) from None
        return ANSWERED_LATER

    def _check_unix(self, call: Call, name: bytes) -> None:
        if name.startswith(b"\0"):
            rows = (line.split(None, 7) for line in read("/proc/net/unix").split(b"\n"))
            shown = [name.replace(b"\0", b"@")]
            # Sockets that wait to be accepted bear the name too; only a listener has this flag.
            self._require_held(call, {row[6] for row in rows if row[7:] == shown and row[3] == b"00010000"})
            return
        pinned = call.locate(name.partition(b"\0")[0])
        try:
            self._files.require_own(pinned)
        finally:
            os.close(pinned)

    def is_own(self, inode: bytes) -> bool:
        link = b"socket:[%s]" % inode
        return inode == self._gateway or any(link in _held(process) for process in self._family.members())

    def _require_held(self, call: Call, inodes: set[bytes]) -> None:
        """There must be a listener, and the job must hold every one that could answer."""
        missing = {b"socket:[%s]" % inode for inode in inodes if inode != self._gateway}
        missing.difference_update(_held(call.thread))
        if missing:
            for process in self._family.members():
                missing.difference_update(_held(process))
        if missing or not inodes:
            raise refusal(errno.ECONNREFUSED)


def is_loopback(host: bytes) -> bool:
    """The unspecified address also means this machine."""
    return host in (bytes(4), bytes(16), bytes(15) + b"\1") or (len(host) == 4 and host[0] == 127)


def _loopback_socket(call: Call) -> int:
    kind = call.integer(1)
    with socket.socket(call.integer(0), socket.SOCK_STREAM, call.integer(2)) as made:
        if made.proto not in (0, socket.IPPROTO_TCP):
            raise refusal(errno.EPROTONOSUPPORT)
        made.setsockopt(socket.SOL_SOCKET, _SO_BINDTODEVICE, b"lo")  # undoing this takes a capability
        made.setblocking(not kind & os.O_NONBLOCK)
        return call.give(made.fileno(), bool(kind & os.O_CLOEXEC))


def has_listener(port: int, is_own: Callable[[bytes], bool]) -> bool:
    if any(map(is_own, _tcp_listeners(port))):
        return True
    rows = (row.split() for table in ("udp", "udp6") for row in read(f"/proc/net/{table}").split(b"\n")[1:])
    return any(row and row[1].endswith(b":%04X" % port) and is_own(row[9]) for row in rows)


def _tcp_listeners(port: int) -> Iterator[bytes]:
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        if not os.path.exists(table):
            continue
        # Listeners come first, and the kernel is slow to produce the rest: read little at a time.
        with open(table, "rb", buffering=256) as file:
            next(file)
            for row in map(bytes.split, file):
                if row[3] != b"0A":
                    break
                if row[1].endswith(b":%04X" % port):
                    yield row[9]


def _held(process: int) -> Iterator[bytes]:
    folder = b"/proc/%d/fd/" % process
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for name in names:
        try:
            yield os.readlink(folder + name)
        except OSError:
            continue
