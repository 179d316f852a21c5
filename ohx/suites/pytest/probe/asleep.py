"""Tell a process that waits for something from one that a busy machine has slowed down."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable

_clock, _work = time.monotonic, time.process_time
_LOOKS, _LEAST_WORK = 5, 0.002


def watch_for_sleep(seconds: float, longest: float, then: Callable[[], object]) -> None:
    """Call `then` once the process has done no work for `seconds`, or `longest` has passed. This takes SIGALRM."""
    deadline, done = _clock() + longest, [_work()]

    def look(*_: object) -> None:
        done.append(_work())
        if _clock() >= deadline or (len(done) > _LOOKS and done[-1] - done[-1 - _LOOKS] < _LEAST_WORK):
            then()

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, seconds / _LOOKS, seconds / _LOOKS)
