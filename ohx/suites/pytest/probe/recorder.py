"""The pytest plugin: reports what each test does."""

from __future__ import annotations

import _thread
import doctest
import os
import sys
import time
from collections.abc import Generator
from typing import Any

import pytest

from . import kinds, loading, outcomes
from .channel import Channel
from .choice import Choice
from .django_state import shares_a_database
from .imports import Tree
from .services import has_services
from .witness import Witness

ITEMS_PER_EVENT = 500


def _chance() -> object:
    module = sys.modules.get("random")
    return module and module.getstate()


class Recorder:
    def __init__(
        self,
        plan: dict[str, Any],
        job: dict[str, Any],
        tree: Tree,
        channel: Channel,
        witness: Witness,
        choice: Choice,
    ) -> None:
        self._job, self._witness = job, witness
        self._plan, self._tree, self._send = plan, tree, channel.send
        self._channel, self._choice, self._label = channel, choice, plan["label"]
        self.ids: dict[Any, str] = {}
        self._copies: dict[str, int] = {}  # how often each id has come up
        self._reports: list[Any] = []
        self._collecting, self._chance = "", _chance()
        self.search_path: set[str] = set()
        # pytest's own durations go wild when a test fakes the clock.
        self._clock = time.monotonic
        self.facts: dict[str, Any] = {"doctests": {}, "plugin_files": [], "patterns": [], "collecting": {}}

    def _file(self, node: Any) -> str:
        return self._tree.relative(str(node.path)) or str(node.path)

    def pytest_collectstart(self, collector: Any) -> None:
        if isinstance(collector, pytest.File):
            self._collecting = self._file(collector)
            self._witness.symptoms.file = self._collecting
            self._send("collecting", file=self._collecting)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        started = self._clock() - loading.compiling[0]
        report = (yield).get_result()
        if self._plan["learn"] and isinstance(collector, (pytest.File, pytest.Class)):
            seconds, file = self._clock() - loading.compiling[0] - started, self._file(collector)
            self.facts["collecting"][file] = round(self.facts["collecting"].get(file, 0) + seconds, 4)
        if report.outcome != "passed":
            report.when = "collect"
            file = self._file(collector)
            name = self._label + (report.nodeid or file)
            self._send("uncollected", id=name, file=file, **outcomes.summarise([report], file))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        yield
        for item in items:
            self.ids[item] = self._label + outcomes.unique(
                item.nodeid.replace(self._tree.top, "."), self._copies
            )
        items[:] = self._choice.keep(items, self.ids)

    def pytest_collection_finish(self, session: Any) -> None:
        self.search_path = set(sys.path)  # pytest takes its `pythonpath` away again at the end.
        if self._job["named"]:
            # As an argument it would replace `pytest.xfail`, and the change would get the blame.
            session.config.option.runxfail = True
        rows = []
        for item in session.items:
            test = self.ids.setdefault(item, self._label + item.nodeid)
            line = item.location[1]
            own_line = line is not None and item.location[0] == item.nodeid.partition("::")[0]
            rows.append([test, self._file(item), line + 1 if own_line else None])
            if isinstance(getattr(item, "dtest", None), doctest.DocTest):
                self._lock_examples(test, item.dtest)
        for start in range(0, len(rows), ITEMS_PER_EVENT):
            self._send("collected", tests=rows[start : start + ITEMS_PER_EVENT])
        self.facts["kinds"] = {
            self.ids[item]: kind for item in session.items if (kind := kinds.kind_of(item))
        }
        self._note_configuration(session.config)

    def _lock_examples(self, test: str, examples: doctest.DocTest) -> None:
        """A docstring lives in the candidate's source, so its locked examples are put back here."""
        self.facts["doctests"][test] = examples.docstring or ""
        locked = self._plan["doctests"].get(test)
        if locked is not None:
            examples.docstring = locked
            examples.examples = doctest.DocTestParser().get_examples(locked, examples.name)

    def _note_configuration(self, config: Any) -> None:
        files = (getattr(plugin, "__file__", None) for plugin in config.pluginmanager.get_plugins())
        inside = (self._tree.relative(os.path.abspath(file)) for file in files if isinstance(file, str))
        self.facts["plugin_files"] = sorted(path for path in inside if path)
        globs = getattr(config.option, "doctestglob", None) or ["test*.txt"]
        self.facts["patterns"] = [*config.getini("python_files"), *globs]
        self.facts["doctest_modules"] = bool(getattr(config.option, "doctestmodules", False))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        """Every round but the last is a copy of this process."""
        prelude, self._channel.kept = self._channel.kept, None
        # A copy would lack the threads, and repeat what chance has decided. The verifier then starts each round anew.
        copyable = not _thread._count() and "numpy.random" not in sys.modules and self._chance == _chance()
        if self._plan["framework"] and (prelude is None or shares_a_database()):
            return None  # The command has run a suite before this one, or has made its databases already.
        for _ in range(self._job["rounds"] - 1 if copyable and not has_services() else 0):
            if (child := os.fork()) == 0:
                return self._channel.adopt()
            self._send("exited", status=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            for event, fields in prelude or ():
                self._send(event, **fields)
        return None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        test = self.ids.get(item, self._label + item.nodeid)
        self._reports = []
        self._send("started", id=test)
        self._witness.begin(test, self._file(item))
        started = self._clock()
        if (yield).excinfo is None:
            self._finish(item, test, self._clock() - started)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    def _finish(self, item: Any, test: str, seconds: float) -> None:
        file = self._file(item)
        counted = []
        labels: dict[str, int] = {}
        for report in self._reports:
            label = outcomes.subtest_label(report)
            if label is not None:
                label = outcomes.unique(label.replace(self._tree.top, "."), labels)
                self._send("subtest", label=label, **outcomes.summarise([report], file))
            if label is None or report.outcome == "failed":
                counted.append(report)
        summary = outcomes.summarise(counted, file)
        self._witness.finish(item, test, summary["outcome"] == "passed")
        self._send("finished", id=test, seconds=round(seconds, 4), **summary)
