"""A run that goes on in the background, before the contract that it must serve is known."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ohx.core.commands import TimeLimits
from ohx.core.runs import Run


class Begun:
    def __init__(self, run: Callable[["Begun"], Run]) -> None:
        self.limits = TimeLimits(whole=float("inf"), silence=float("inf"))  # Only the baseline can set them.
        self.stop = threading.Event()
        pool = ThreadPoolExecutor(1)
        self._future = pool.submit(run, self)
        pool.shutdown(wait=False)

    def ended(self) -> Run | None:
        """Wait for it. None if ohx could not carry it out, which the usual run will then meet and report."""
        return None if self._future.exception() or self.stop.is_set() else self._future.result()
