"""The plain run of a project with another runner: its own command, with its workers, no pytest and no instrument."""

from __future__ import annotations

import os
import sys
import traceback
import unittest
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NoReturn

from . import outcomes
from .channel import Channel
from .discovery import Discovery
from .imports import Tree, origins
from .project_command import intercept_suites, is_parallel, run_command

_OUTCOMES = {
    "addSuccess": "passed",
    "addSkip": "skipped",
    "addExpectedFailure": "xfailed",
    "addUnexpectedSuccess": "failed",
    "addError": "failed",
    "addFailure": "failed",
    "addSubTest": "failed",
}


def run_plain(plan: dict[str, Any], job: dict[str, Any], tree: Tree, channel: Channel) -> NoReturn:
    channel.send("session")
    discovery = Discovery(plan, tree, (), lambda file, _: channel.send("collecting", file=file))
    reporter = _Reporter(discovery, channel, plan["label"], job["made_up"])
    discovery.start()
    intercept_suites(reporter.run_suite, discovery.is_loading)
    status = run_command(plan["framework"], tree)
    if status and not reporter.finished_a_suite:
        status = 2  # pytest's status for a run that stopped early.
    elif status and not job["made_up"]:
        # Each failure is judged by its own report.
        status = 0 if reporter.saw_a_failure else 1
    imported, outside = origins(plan, tree)
    channel.send("end", status=status, imported=imported, outside=outside)
    channel.send_last("returned", status=status, error=None)
    if job["to_the_end"] and job["waits_for_exit"]:
        sys.exit(status)
    os._exit(status)


class _Reporter:
    """Listens to the runner's own result. Django's workers have theirs replayed on it."""

    def __init__(self, discovery: Discovery, channel: Channel, label: str, made_up: str | None) -> None:
        self._discovery, self._send, self._made_up = discovery, channel.send, made_up
        self._label = label
        self._waiting: dict[int, deque[Any]] = defaultdict(deque)
        self._ids: dict[str, int] = {}
        self._said: dict[str, str] = {}
        self._running: Any = None
        self.finished_a_suite = self.saw_a_failure = False

    def run_suite(self, suite: Any, result: Any, run: Callable[[], Any]) -> None:
        if self._made_up:
            suite._tests = [unittest.FunctionTestCase(self._fail)]
            run = (lambda: unittest.TestSuite(suite._tests).run(result)) if is_parallel(suite) else run
        else:
            for found in self._discovery.tests_of(suite):
                name = self._label + outcomes.unique(found.id, self._ids)
                self._waiting[id(found.test)].append((name, found.file, found.is_stand_in))
            # A failure that the base has too must not end the run.
            result.failfast = suite.failfast = False
            for method in ("startTest", "stopTest", *_OUTCOMES):
                self._listen(result, method)
        self._discovery.paused = True
        run()
        self._discovery.paused, self.finished_a_suite = False, True

    def _fail(self) -> None:
        raise (AssertionError if self._made_up == "assertion" else RuntimeError)(
            "This test must fail the run."
        )

    def _listen(self, result: Any, method: str) -> None:
        real = getattr(result, method, None)

        def heard(test: Any, *details: Any) -> Any:
            self._take(method, test, details[-1] if details else None)
            return real and real(test, *details)

        setattr(result, method, heard)

    def _take(self, method: str, test: Any, detail: Any) -> None:
        if method == "startTest":
            self._running, self._said = test, {}
        elif method == "stopTest":
            self._finish(test, self._said)
            self._running = None
        elif method != "addSubTest" or detail is not None:
            said = {"outcome": _OUTCOMES[method], "text": _text(detail)}
            self.saw_a_failure |= said["outcome"] == "failed"
            if self._running is None:
                self._finish(test, said)
            elif self._said.get("outcome") != "failed":
                self._said = said

    def _finish(self, test: Any, said: dict[str, str]) -> None:
        waiting = self._waiting.get(id(test))
        if not waiting:
            # unittest reports the set-up and teardown of a class or a module apart from any test.
            if said.get("outcome") == "failed":
                self._send("teardown", name=str(test)[:300], text=said["text"], test="", shared=True)
            return
        name, file, is_stand_in = waiting.popleft()
        said = said or {"outcome": "skipped"}
        if is_stand_in:
            self._send("uncollected", id=name, file=file, **said)
            return
        self._send("collected", tests=[[name, file, None]])
        self._send("started", id=name)
        self._send("finished", id=name, seconds=0, **said)


def _text(detail: Any) -> str:
    if not isinstance(detail, tuple):
        return str(detail or "")[:300]
    lines = "".join(traceback.format_exception_only(*detail[:2])).splitlines()
    return "\n".join("E   " + line[:300] for line in lines[:20])[: outcomes.MAX_TEXT]
