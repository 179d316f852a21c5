"""Notes which files, programs and addresses the job asks for. It runs in the keeper, out of the job's reach.

It sees each call before the kernel does, so it knows no results, and a racing thread can show it another path.
`ohx.sandbox.ledger` gives the orders, and says what the entries mean.
"""

from __future__ import annotations

import errno
import marshal
import os
import socket
import struct
import time
from collections.abc import Callable

from .network import has_listener, is_loopback
from .seccomp import ALLOW, ASK, Rule, argument, high_word, rules
from .supervisor import AT_FDCWD, PROCEED, Call, Handler, field, refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EMPTY_PATH, _MOST_ARGUMENTS = 0x1000, 20
_LOOKING = "stat lstat access readlink statfs getxattr lgetxattr chdir inotify_add_watch"
_LOOKING_AT = "newfstatat statx faccessat faccessat2 readlinkat"
_CHANGING = "creat unlink rmdir mkdir mknod chmod chown lchown truncate utime utimes setxattr removexattr"
_CHANGING_AT = "unlinkat mkdirat mknodat fchmodat fchmodat2 fchownat utimensat"
# For each path of a call: what it does there, the argument with its folder, and the one with the path.
_PATHS: dict[str, tuple[tuple[str, int | None, int], ...]] = {
    **dict.fromkeys(_LOOKING.split(), (("look", None, 0),)),
    **dict.fromkeys(_LOOKING_AT.split(), (("look", 0, 1),)),
    **dict.fromkeys(_CHANGING.split(), (("write", None, 0),)),
    **dict.fromkeys(_CHANGING_AT.split(), (("write", 0, 1),)),
    **dict.fromkeys(("renameat", "renameat2"), (("move", 0, 1), ("move", 2, 3))),
    "inotify_add_watch": (("look", None, 1),),
    "rename": (("move", None, 0), ("move", None, 1)),
    "link": (("read", None, 0), ("write", None, 1)),
    "linkat": (("read", 0, 1), ("write", 2, 3)),
    "symlink": (("write", None, 1),),
    "symlinkat": (("write", 1, 2),),
    "open": (("open", None, 0),),
    "openat": (("open", 0, 1),),
    "openat2": (("open", 0, 1),),
    "execve": (("exec", None, 0),),
    "execveat": (("exec", 0, 1),),
}
_ADDRESSED = ("connect", "sendto", "sendmsg", "sendmmsg")
# Each has its own room, so that a flood of one cannot crowd out another.
_ROOM = {"tree": 200_000, "sensitive": 1000, "exec": 2000, "connect": 2000, "outside": 5000}
_MOST_SOUGHT = 2000  # They only explain failures, so more of them are no fault.


def policy() -> list[Rule]:
    return [
        *rules("newfstatat", ALLOW, argument(3, _EMPTY_PATH, _EMPTY_PATH)),  # fstat
        *rules("statx", ALLOW, argument(2, _EMPTY_PATH, _EMPTY_PATH)),
        *rules("sendto", ALLOW, argument(4, 0), high_word(4, 0)),  # send
        *rules(" ".join((*_PATHS, *_ADDRESSED)), ASK),
    ]


def datagram_policy() -> list[Rule]:
    """Beside Landlock these sockets are refused, so no address would ever be seen."""
    return [
        rule
        for family in (socket.AF_INET, socket.AF_INET6)
        for rule in rules("socket", ASK, argument(0, family), argument(1, socket.SOCK_DGRAM, 0xF))
    ]


class Ledger:
    def __init__(self, orders: dict[str, Any]) -> None:
        self._file, self._links = orders["file"], orders["links"]
        self._tree, self._quiet, self._scratch = orders["tree"], orders["quiet"], orders["scratch"]
        self._sensitive, self._closed = orders["sensitive"], orders["closed"]
        self._home, self._bytecode = orders["home"], orders["bytecode"]
        self._sought: set[bytes] = set()
        self._served: set[tuple[str, bytes]] = set()  # a service's command, and a path of the tree
        self._begun = False
        self._first_process = 0
        self._child_imports: dict[int, tuple[float, float]] = {}  # by thread: the first and the last time
        self._events = 0
        self._room = dict(_ROOM)
        self._entries: dict[
            tuple[str, bytes], list[Any]
        ] = {}  # first event, count, whether it is there, detail
        self.faults: set[str] = set()
        self.is_own: Callable[[bytes], bool] = lambda inode: (
            True
        )  # as every listener is, in a network namespace

    def around(self, handlers: dict[str, Handler]) -> dict[str, Handler]:
        """The same handlers, and one for each call that only the ledger asks about."""

        def observed(observe: Handler, then: Handler | None) -> Handler:
            return observe if then is None else lambda call: observe(call) and then(call)

        found = {name: observed(self._paths, handlers.get(name)) for name in _PATHS}
        found |= {name: observed(self._address, handlers.get(name)) for name in _ADDRESSED}
        return handlers | found | {"socket": observed(self._socket, handlers.get("socket"))}

    def save(self) -> None:
        with open(self._file, "wb", closefd=False) as file:
            kept = (dict(self._entries), set(self.faults), set(self._sought), set(self._served))
            file.write(marshal.dumps((*kept, list(self._child_imports.values()), self._more()), 4))

    def _more(self) -> Any:
        """What a journal saves besides."""
        return None

    def _paths(self, call: Call) -> int:
        for kind, folder, index in _PATHS[call.name]:
            if kind == "exec" and not self._begun:
                self._begun = True  # What came before was the keeper's own canaries.
                self._first_process = call.thread
            if not self._begun or not call.arguments[index]:
                continue
            try:
                path = call.glance(index)
                if kind == "open":
                    flags = call.arguments[index + 1]
                    flags = struct.unpack("Q", call.memory(2, 8))[0] if call.name == "openat2" else flags
                    kind = "write" if flags & _WRITING else "read"
                # By far the most calls are Python's imports.
                if kind in ("look", "read") and path.startswith(self._quiet) and b"/.." not in path:
                    continue
                path = self._resolved(call, path, AT_FDCWD if folder is None else call.integer(folder), kind)
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EPERM):
                    self.faults.add("hidden")
                continue
            self._links = self._links or call.name.startswith("symlink")
            closed = kind in ("write", "move") and self._is_closed(path, kind)
            self._note_path(call, kind, path, index)
            if closed:
                raise refusal(errno.EACCES)
        return PROCEED

    def _is_closed(self, path: bytes, kind: str) -> bool:
        inside = path + b"/"
        return inside.startswith(self._closed) or (
            kind == "move" and any(c.startswith(inside) for c in self._closed)
        )

    def _resolved(self, call: Call, path: bytes, start: int, kind: str) -> bytes:
        own = b"/proc/%d/" % call.thread
        if not path.startswith(b"/"):
            path = os.readlink(own + (b"cwd" if start == AT_FDCWD else b"fd/%d" % start)) + b"/" + path
        path = path.replace(b"/proc/self/", own, 1) if path.startswith(b"/proc/self/") else path
        plain = os.path.normpath(path).replace(b"//", b"/")
        if b"/../" in path and plain.startswith(self._tree):
            self._note_passed(call, path)
        leads_elsewhere = plain.startswith(b"/proc/") and (b"/root/" in plain or b"/cwd/" in plain)
        if not (self._links or leads_elsewhere or not plain.startswith((self._tree, *self._scratch))):
            return plain
        # Of looks outside, only those at a secret are kept, and the job's own links alone could disguise one.
        if (
            kind == "exec"
            or (kind == "look" and not (self._links or leads_elsewhere))
            or (plain.startswith((b"/proc/", b"/dev/")) and not leads_elsewhere)
        ):
            return plain
        real = path if _has_no_link(path) else os.path.realpath(path)
        if real != plain and plain.startswith(self._tree):
            self._note_path(call, "look", plain, 0)  # The link matters as well as what it leads to.
        return real

    def _note_passed(self, call: Call, path: bytes) -> None:
        """`a/../b` is there only while the folder `a` is."""
        end = 0
        while (end := path.find(b"/../", end + 1)) > 0:
            if (folder := os.path.normpath(path[:end])).startswith(self._tree):
                self._note_path(call, "look", folder, 0)

    def _note_path(self, call: Call, kind: str, path: bytes, index: int) -> None:
        inside = path + b"/"
        if kind == "exec":
            self._note("exec", kind, path, os.path.exists(path), _arguments(call, index + 1))
            kind = "look"
        if inside.startswith(self._quiet) and kind in ("look", "read"):
            return
        if inside.startswith(self._tree):
            self._note("tree", kind, path)
            if call.service and (kind, path) in self._entries:
                self._served.add((call.service, path))
            if call.thread != self._first_process and path.endswith(b".py"):
                self._note_child(call)
        # Cached bytecode repeats its source's path, which for a package may be in the store.
        elif not inside.startswith(self._bytecode) and any(part in inside for part in self._sensitive):
            self._note("sensitive", kind, path, os.path.lexists(path))
        elif kind != "look" and (
            not inside.startswith(self._scratch) or (kind != "read" and self._is_closed(path, kind))
        ):
            self._note("outside", kind, path, os.path.lexists(path))
        elif len(self._sought) < _MOST_SOUGHT and (
            inside.startswith(self._home) or not inside.startswith(self._scratch)
        ):
            self._sought.add(path)

    def _note_child(self, call: Call) -> None:
        now = time.monotonic()
        if known := self._child_imports.get(call.thread):
            self._child_imports[call.thread] = known[0], now
        elif field(f"/proc/{call.thread}/status", b"Tgid") != self._first_process:
            self._child_imports[call.thread] = now, now

    def _socket(self, call: Call) -> int:
        if call.integer(1) & 0xF != socket.SOCK_DGRAM:
            return PROCEED
        self._note("connect", "connect", b"udp", False)
        raise refusal(errno.EACCES)

    def _address(self, call: Call) -> int:
        try:
            if call.name in ("connect", "sendto"):
                place, size = call.arguments[1:3] if call.name == "connect" else call.arguments[4:6]
            else:
                place, size = struct.unpack("QI", call.memory(1, 12))
            address = call.at(place, min(size & 0xFFFFFFFF, 128)) if place and self._begun else b""
            family = struct.unpack_from("H", address)[0] if len(address) > 2 else 0
            if family == socket.AF_UNIX and address[2]:
                path = self._resolved(call, address[2:].partition(b"\0")[0], AT_FDCWD, "read")
                if not (path + b"/").startswith((self._tree, *self._scratch)):
                    self._note("connect", "connect", path, False)
            elif family in (socket.AF_INET, socket.AF_INET6):
                self._note_host(family, address)
        except (OSError, ValueError, struct.error):
            pass  # The kernel refuses it too.
        return PROCEED

    def _note_host(self, family: int, address: bytes) -> None:
        raw, port = (
            address[4:8] if family == socket.AF_INET else address[8:24],
            int.from_bytes(address[2:4], "big"),
        )
        host = socket.inet_ntop(family, raw).removeprefix("::ffff:")
        if is_loopback(raw.removeprefix(bytes(10) + b"\xff\xff")) and (
            not port or has_listener(port, self.is_own)
        ):
            self._note("connect", "connect", b"own", True)
        else:
            self._note(
                "connect",
                "connect",
                (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode(),
                False,
            )

    def _note(self, room: str, kind: str, target: bytes, there: bool = True, detail: bytes = b"") -> None:
        self._events += 1
        if entry := self._entries.get((kind, target)):
            entry[1] += 1
        elif self._room[room]:
            self._room[room] -= 1
            self._entries[kind, target] = [self._events, 1, there, detail]
        else:
            self.faults.add(room)


def _has_no_link(path: bytes) -> bool:
    """Whether `realpath` would give it back. The kernel tells that in a fifth of the time."""
    folder, _, name = path.rpartition(b"/")
    try:
        descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
        try:
            is_plain = os.readlink(b"/proc/self/fd/%d" % descriptor) == folder
        finally:
            os.close(descriptor)
    except OSError:  # also where the real path is too long for the kernel to spell
        return False
    return is_plain and folder != b"/" and name not in (b"", b".", b"..") and not os.path.islink(path)


def _arguments(call: Call, index: int) -> bytes:
    words = []
    try:
        for (place,) in struct.iter_unpack("Q", call.at(call.arguments[index], 8 * _MOST_ARGUMENTS)):
            if not place:
                break
            words.append(call.at(place, 200).partition(b"\0")[0])
    except (OSError, struct.error):
        pass
    return b"\0".join(words)
