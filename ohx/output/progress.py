"""A progress bar on standard error, where that is a terminal and the wait is long enough to notice."""

import sys
import threading
from types import TracebackType
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.7
_REDRAW_SECONDS = 0.15


class ProgressBar:
    def __init__(self) -> None:
        self._state = ("Starting", 0, 0)
        self._finished = threading.Event()
        self._thread = threading.Thread(target=self._draw, daemon=True)

    def __call__(self, stage: str, done: int = 0, total: int = 0) -> None:
        # Of two runs side by side, the longer one is shown.
        shown_stage, shown_done, shown_total = self._state
        if stage == shown_stage or not total or total >= shown_total or shown_done >= shown_total:
            self._state = (stage, done, total)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self._finished.set()
        if self._thread.is_alive():
            self._thread.join()

    def _draw(self) -> None:
        if self._finished.wait(_QUIET_SECONDS):
            return
        with _rich_progress() as progress:
            task = progress.add_task("", total=None, count="")
            while True:
                stage, done, total = self._state
                progress.tasks[0].total = total or None
                count = f"{min(done, total):,}/{total:,}" if total else ""
                progress.update(task, description=stage, completed=done, count=count, refresh=True)
                if self._finished.wait(_REDRAW_SECONDS):
                    return


def _rich_progress() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
