"""The ports of a job's services, on the sandbox's own loopback."""

from __future__ import annotations

import socket
import struct

from .family import read

_TIME_WAIT = b"06"
_SECONDS = 0.2
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))


def answers(port: int) -> bool:
    return any(_connect(family, (host, 0), (host, port)) for family, host in _LOOPBACKS)


def release(ports: set[int]) -> None:
    """Closed connections keep a port for a minute from any program that does not set SO_REUSEADDR.

    Connecting once more from the same address is answered with a reset, which ends that wait.
    """
    for table in ("tcp", "tcp6") if ports else ():
        for row in map(bytes.split, read(f"/proc/net/{table}").splitlines()[1:]):
            (family, local), (_, remote) = _address(row[1]), _address(row[2])
            if row[3] == _TIME_WAIT and local[1] in ports:
                _connect(family, remote, local)


def _address(field: bytes) -> tuple[int, tuple[str, int]]:
    host, _, port = field.partition(b":")
    raw = b"".join(struct.pack("I", int(host[start : start + 8], 16)) for start in range(0, len(host), 8))
    raw = raw.removeprefix(bytes(10) + b"\xff\xff")
    family = socket.AF_INET if len(raw) == 4 else socket.AF_INET6
    return family, (socket.inet_ntop(family, raw), int(port, 16))


def _connect(family: int, source: tuple[str, int], target: tuple[str, int]) -> bool:
    try:
        with socket.socket(family) as client:
            client.settimeout(_SECONDS)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            client.bind(source)
            # Where the port is free, the kernel may give it to the client, which then meets itself.
            if client.getsockname()[1] == target[1]:
                return False
            client.connect(target)
    except OSError:
        return False
    return True
