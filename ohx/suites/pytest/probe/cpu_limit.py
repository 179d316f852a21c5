"""A pytest plugin that fails a test in an endless loop. It counts CPU time, which a busy machine does not use up.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import signal
from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--ohx-cpu-seconds", type=float, default=0.0)


def _fail(_signal: int, _frame: Any) -> None:
    pytest.fail("ohx: the test used up its CPU time", pytrace=False)


def _limited(item: Any) -> Generator[None, Any, None]:
    seconds = item.config.option.ohx_cpu_seconds
    signal.signal(signal.SIGPROF, _fail)
    signal.setitimer(signal.ITIMER_PROF, seconds, seconds)
    yield
    signal.setitimer(signal.ITIMER_PROF, 0)


pytest_runtest_setup = pytest_runtest_call = pytest_runtest_teardown = pytest.hookimpl(hookwrapper=True)(
    _limited
)
