"""Ask the sandbox for services with fresh data. `ohx/sandbox/inside/services.py` answers."""

from __future__ import annotations

import fcntl
import os

# Far above the descriptors that tests open, close and count.
_FIRST_FREE = 200
_UP = b"+"


def _take_line() -> int | None:
    if (given := os.environ.pop("OHX_SERVICES_FD", None)) is None:
        return None
    line = fcntl.fcntl(int(given), fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE)
    os.close(int(given))
    return line


_line = _take_line()


def has_services() -> bool:
    return _line is not None


def renew_services() -> None:
    """Every service starts again, and so loads the source as it now is."""
    if _line is not None:
        os.write(_line, b".")
        if os.read(_line, 1) != _UP:
            os._exit(1)  # The sandbox reports why.
