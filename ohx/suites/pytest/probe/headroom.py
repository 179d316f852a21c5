"""Give a piece of work only so much more memory. A loop in compiled code hears no signal, but does get this error."""

from __future__ import annotations

import contextlib
import resource
from collections.abc import Iterator

_open, _PAGE = open, resource.getpagesize()


@contextlib.contextmanager
def headroom(more_bytes: int) -> Iterator[None]:
    """It comes on top of the most that the process has needed so far. Only Linux says how much is in use."""
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    with contextlib.suppress(OSError, ValueError), _open("/proc/self/statm", "rb", 0) as counts:
        in_use = int(counts.read().split()[5]) * _PAGE
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + peak + more_bytes, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, usual)
