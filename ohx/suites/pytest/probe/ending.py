"""The probe's pytest plugin that reports how a session ends, apart from the results of its tests."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Generator
from typing import Any, NoReturn

import pytest

from . import outcomes
from .channel import Channel
from .imports import Tree
from .teardowns import Teardowns

# Taken now, because tests patch it.
_leave = os._exit
_STOPPED_EARLY = (
    pytest.ExitCode.INTERRUPTED,
    pytest.ExitCode.INTERNAL_ERROR,
    pytest.ExitCode.USAGE_ERROR,
)


class Ending:
    """`observed` gives the fields of the `end` event, which follows the last result."""

    def __init__(
        self,
        plan: dict[str, Any],
        job: dict[str, Any],
        tree: Tree,
        channel: Channel,
        observed: Callable[[], dict[str, Any]],
    ) -> None:
        self._sentinel, self._label = plan["sentinel"], plan["label"]
        self._job, self._tree, self._channel, self._observed = job, tree, channel, observed
        self._session: Any = None
        self._ended = False
        self._teardowns = Teardowns(tree)

    def run(self, arguments: list[str], plugins: list[object]) -> NoReturn:
        status, error = 1, None
        try:
            status = int(pytest.main(arguments, plugins=[*plugins, self._teardowns, self]))
        except BaseException as raised:
            sys.excepthook(*sys.exc_info())
            error = type(raised).__name__
        if error is None:
            self._end(status)
        _flush()
        if self._ended:
            self._channel.send_last("returned", status=status, error=error)
        if self._job["to_the_end"] and self._job["waits_for_exit"]:
            gc.unfreeze()
            sys.exit(status)  # Exit handlers run, threads are joined and the interpreter shuts down.
        _leave(status)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        self._session = session

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> Generator[None, Any, None]:
        yield from self._uncounted()
        # Setting up the sentinel tears down a fixture that the last test had with another parameter.
        tears_down = report.when == "teardown" or (report.when == "setup" and self._is_sentinel(report))
        if tears_down and report.failed and self._job["to_the_end"]:
            text, test = outcomes.error_lines(report), self._label + report.nodeid[:400]
            for name, shared in self._teardowns.failures(report):
                self._channel.send("teardown", name=name[:300], text=text, test=test, shared=shared)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collectreport(self) -> Generator[None, Any, None]:
        yield from self._uncounted()

    def _is_sentinel(self, report: Any) -> bool:
        return self._sentinel is not None and self._sentinel["mark"] in report.nodeid

    def _uncounted(self) -> Generator[None, Any, None]:
        """Each test is judged by its own result. In the exit status it would hide every other failure."""
        failed = self._session.testsfailed
        yield
        if self._job["to_the_end"]:
            self._session.testsfailed = failed

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self, config: Any) -> None:
        if self._session is None:
            return
        self._end(int(self._session.exitstatus))
        # pytest says why it stopped early only after this hook.
        if not self._job["to_the_end"] and self._session.exitstatus not in _STOPPED_EARLY:
            _leave(0)
        if not self._job["plain"]:
            config.add_cleanup(_collect_once)

    def _end(self, status: int) -> None:
        if not self._ended:
            self._ended = True
            _flush()
            self._channel.send("end", status=status, **self._observed())
            self._channel.mute()


def _collect_once() -> None:
    """Garbage can still fail the run, as an unclosed file does. pytest would go through all objects up to ten times."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def _flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream is not None and not stream.closed:
            stream.flush()
