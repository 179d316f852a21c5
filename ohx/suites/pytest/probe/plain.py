"""The reporter of a plain run: the project's own pytest, with its workers and its coverage, and no instrument."""

from __future__ import annotations

import _imp
import sys
from types import FunctionType
from typing import Any

import pytest

from . import outcomes
from .channel import Channel
from .imports import Tree


class Reporter:
    """Workers run tests side by side, so each test is reported whole once it is over."""

    def __init__(self, tree: Tree, channel: Channel, label: str) -> None:
        self._tree, self._send, self._label = tree, channel.send, label
        self._reports: dict[str, list[Any]] = {}
        self._ids: dict[str, int] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        self._root = session.config.rootpath

    def _file(self, nodeid: str) -> str:
        file = nodeid.partition("::")[0]
        return self._tree.relative(str(self._root / file)) or file

    def pytest_collectreport(self, report: Any) -> None:
        file = self._file(report.nodeid)
        if report.failed:
            name = self._label + (report.nodeid or file)
            self._send("uncollected", id=name, file=file, **outcomes.summarise([report], file))
        else:
            self._send("collecting", file=file)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.setdefault(report.nodeid, []).append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        # An attempt that a plugin will repeat has no result yet.
        if outcomes.summarise(self._reports.get(nodeid, []), "")["outcome"] != "unfinished":
            self._finish(nodeid)

    def _finish(self, nodeid: str) -> None:
        reports, file = self._reports.pop(nodeid), self._file(nodeid)
        counted = [report for report in reports if report.failed or outcomes.subtest_label(report) is None]
        test = self._label + outcomes.unique(nodeid.replace(self._tree.top, "."), self._ids)
        self._send("collected", tests=[[test, file, None]])
        self._send("started", id=test)
        self._send("finished", id=test, seconds=0, **outcomes.summarise(counted, file))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        # A test whose worker crashed has a report, but no end.
        for nodeid in list(self._reports):
            self._finish(nodeid)


def hide_from_coverage() -> None:
    """A bare `--cov` measures every file that runs, and the probe's must not count towards the project's floor."""
    package = __name__.partition(".")[0]
    pending = [module for name, module in sys.modules.items() if name.startswith(package + ".")]
    for module in pending:
        del module.__file__
    pending.append(sys.modules["_pytest.assertion.rewrite"])  # It holds one function of the probe's.
    while pending:
        for value in list(vars(pending.pop()).values()):
            if isinstance(value, (type, FunctionType)) and value.__module__.startswith(package):
                if isinstance(value, type):
                    pending.append(value)  # type: ignore[arg-type]
                else:
                    _imp._fix_co_filename(value.__code__, "<ohx>")  # type: ignore[attr-defined]
