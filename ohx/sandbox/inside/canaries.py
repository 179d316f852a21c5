"""Checks made by the job's own process, just before it becomes the job."""

import os
import socket
import sys
from collections.abc import Callable


def _refused(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except (BlockingIOError, TimeoutError):  # a busy listener was still reached
        return False
    except OSError:
        return True
    return False


def _connect(family: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family) as client:
        client.settimeout(5)
        client.connect(address)
        # Where the port is free, the kernel may give it to the client, which then meets itself.
        if client.getsockname() == address:
            raise ConnectionRefusedError


def _powerless() -> bool:
    if sys.platform != "linux":
        return os.geteuid() != 0
    with open("/proc/self/status", "rb") as file:
        status = dict(line.split(b":", 1) for line in file)
    return int(status[b"CapPrm"], 16) == 0 and int(status[b"NoNewPrivs"]) == 1


def failures(secret: str, port: int, unix_socket: str, verifier: int) -> list[str]:
    """The guarantees that do not hold here. The verifier planted each target and can reach it."""
    held = {
        "no-outside-reads": _refused(lambda: os.close(os.open(secret, os.O_RDONLY))),
        "no-outside-writes": _refused(lambda: os.close(os.open(secret, os.O_WRONLY)))
        and _refused(lambda: os.chmod(secret, 0o600)),
        "no-network": _refused(lambda: _connect(socket.AF_INET, ("127.0.0.1", port))),
        "no-outside-sockets": _refused(lambda: _connect(socket.AF_UNIX, unix_socket)),
        # In a process namespace of its own, the verifier's number may be that of the job or its keeper.
        "no-outside-signals": (os.getppid() == 1 and verifier in (1, os.getpid()))
        or _refused(lambda: os.kill(verifier, 0)),
        "no-privileges": _powerless(),
    }
    return [name for name, holds in held.items() if not holds]
