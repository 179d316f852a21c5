"""The probe's pytest plugin that tells which fixture's teardown raised, so that one failure cannot pass for another."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from typing import Any

import pytest

from .imports import Tree


class Teardowns:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._error: BaseException | None = None  # of the latest phase of a test
        self._own_fixtures: set[object] = set()  # the code of those that are torn down after each test
        self._shared_ended = False  # a fixture of several tests has been torn down in this test

    def pytest_runtest_logstart(self) -> None:
        self._shared_ended = False

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if fixturedef.scope == "function":
            self._own_fixtures.add(getattr(inspect.unwrap(fixturedef.func), "__code__", None))
        else:
            self._shared_ended = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        self._error = call.excinfo.value if call.excinfo and call.when != "call" else None

    def pytest_runtest_logfinish(self) -> None:
        self._error = None  # It would keep the fixtures' objects alive.

    def failures(self, report: Any) -> Iterator[tuple[str, bool]]:
        """The name of each failure in the report, and whether it may be a shared fixture's."""
        if self._error is None:  # The test ran in a worker, which sends only its report.
            crash = getattr(report.longrepr, "reprcrash", None)
            raised = crash.message.partition(":")[0].split()[:1] if crash else []
            place = self._tree.relative(str(crash.path)) if crash else None
            yield " in ".join([*raised, *filter(None, [place])]), True
            return
        for error in _single_errors(self._error):
            codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
            # The outermost is the fixture. It stays the same when the source that it calls is edited.
            fixture = next((code for code in codes if self._tree.relative(code.co_filename)), None)
            place = (
                f" in `{fixture.co_name}` of {self._tree.relative(fixture.co_filename)}" if fixture else ""
            )
            yield type(error).__name__ + place, self._shared_ended and self._own_fixtures.isdisjoint(codes)


def _single_errors(error: BaseException) -> list[BaseException]:
    """pytest puts the errors of several fixtures into a group."""
    if not type(error).__name__.endswith("ExceptionGroup"):  # The class is not built in before Python 3.11.
        return [error]
    return [single for each in getattr(error, "exceptions", ()) for single in _single_errors(each)] or [error]
