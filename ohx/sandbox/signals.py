"""Turns a request to stop into one KeyboardInterrupt, so that jobs are ended and folders removed."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGXCPU)
# An exception in these modules would leave a temporary folder half made or half removed.
_NOT_INTERRUPTED = ("tempfile", "weakref", "ohx.sandbox.folder")
_RETRY_SECONDS = 0.005

_received: int | None = None
_raised = False


class TimeIsUp(Exception):
    """The work in a `deadline` block was stopped."""


def install() -> None:
    """A signal that the caller ignores, as under `nohup`, stays ignored."""
    for number in _STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)


def received() -> int | None:
    """The signal that asked ohx to stop, if one has."""
    return _received


def finish() -> None:
    """The outcome is settled, so a signal from now on interrupts nothing."""
    global _raised
    _raised = True
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)  # Python removes its handlers as it exits.


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Stops the block as a signal would, and then raises TimeIsUp. It is for the main thread."""
    global _received, _raised
    _set_alarm(seconds)
    try:
        yield
    except BaseException:
        if _received != signal.SIGALRM:
            raise
        raise TimeIsUp from None
    finally:
        if _received in (None, signal.SIGALRM):
            signal.setitimer(signal.ITIMER_REAL, 0)
            _received, _raised = None, False


def _set_alarm(seconds: float) -> None:
    signal.signal(signal.SIGALRM, _interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)


def _interrupt(number: int, frame: FrameType | None) -> None:
    global _received, _raised
    if _raised:
        return  # A second exception would cut the clean-up short.
    _received = _received or number
    if _must_wait(frame):
        _set_alarm(_RETRY_SECONDS)
    else:
        _raised = True
        raise KeyboardInterrupt


def _must_wait(frame: FrameType | None) -> bool:
    while frame is not None:
        # Python discards an exception that is raised in `__del__`.
        if frame.f_globals.get("__name__") in _NOT_INTERRUPTED or frame.f_code.co_name == "__del__":
            return True
        frame = frame.f_back
    return False
