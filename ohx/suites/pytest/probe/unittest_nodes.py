"""unittest's tests as pytest's nodes. pytest's own would make new instances, and so lose what the runner did to them."""

from __future__ import annotations

import copy
import os
import sys
import unittest
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from .discovery import Found
from .imports import Tree


def make_items(session: Any, tests: Iterable[Found], result: Any, tree: Tree) -> list[Any]:
    """As in unittest, a class or a module is set up again whenever another has come between its tests."""
    groups: dict[object, Any] = {}
    items = []
    for test, file, nodeid in tests:
        kind, place = type(test), {"path": Path(tree.top, file), "nodeid": nodeid.partition("::")[0]}
        if (module := kind.__module__) not in groups:
            groups[module] = _Module.from_parent(session, name=module, **place)
        if kind not in groups:
            groups[kind] = _Class.from_parent(groups[module], name=kind.__name__, **place)
            groups[kind].kind = kind
        name = nodeid.rpartition("::")[2]
        item = Case.from_parent(groups[kind], name=name, path=place["path"], nodeid=nodeid)
        item.hold(test, result, tree)
        items.append(item)
    return items


class _Group(pytest.Collector):
    def collect(self) -> list[Any]:
        return []

    def _set_up(self, owner: Any, up: str, down: str, clean: Callable[[], None]) -> None:
        """The clean-ups run in any case, and the teardown only after a set-up that worked."""
        self.addfinalizer(clean)
        try:
            getattr(owner, up, _nothing)()
        except unittest.SkipTest as skip:
            pytest.skip(str(skip))
        self.addfinalizer(getattr(owner, down, _nothing))


class _Module(_Group):
    def setup(self) -> None:
        self._set_up(
            sys.modules.get(self.name), "setUpModule", "tearDownModule", unittest.case.doModuleCleanups
        )


class _Class(_Group):
    kind: Any

    def setup(self) -> None:
        if not getattr(self.kind, "__unittest_skip__", False):
            self._set_up(self.kind, "setUpClass", "tearDownClass", self._clean)

    def _clean(self) -> None:
        getattr(self.kind, "doClassCleanups", _nothing)()
        for _, error, _ in getattr(self.kind, "tearDown_exceptions", ()):
            raise error


def _nothing() -> None:
    pass


class Case(pytest.Item):
    def hold(self, test: Any, result: Any, tree: Tree) -> None:
        self._test, self._result, self._tree = test, result, tree
        self._obj = getattr(type(test), self.name, None)
        if examples := getattr(test, "_dt_test", None):
            self.dtest = examples

    def renew(self) -> None:
        """Let the test run once more, from the state that it had before its first run."""
        self._unrun = getattr(self, "_unrun", self._test)
        self._test = copy.copy(self._unrun)

    def reportinfo(self) -> tuple[Path, int | None, str]:
        function = self._obj
        for _ in range(10):
            function = getattr(function, "__wrapped__", function)
        code = getattr(function, "__code__", None)
        return (
            self.path,
            code.co_firstlineno - 1 if code and code.co_filename == str(self.path) else None,
            self.name,
        )

    def runtest(self) -> None:
        os.environ.pop("PYTEST_CURRENT_TEST", None)
        # unittest lets go of a test that has run, and so of all that it holds.
        test, self._test = self._test, None
        outcome = _Outcome(self, self._result)
        test(outcome)
        outcome.tell_pytest()

    def report_subtest(self, subtest: Any, end: Callable[[], object]) -> None:
        report = self.ihook.pytest_runtest_makereport(item=self, call=pytest.CallInfo.from_call(end, "call"))
        message = subtest._message
        has_message = message is not vars(unittest.case)["_subtest_msg_sentinel"]
        report.context = SimpleNamespace(msg=message if has_message else None, kwargs=dict(subtest.params))
        self.ihook.pytest_runtest_logreport(report=report)

    def repr_failure(self, excinfo: Any, style: Any = None) -> Any:
        return self._repr_failure_py(excinfo, style=self.config.option.tbstyle)

    def _traceback_filter(self, excinfo: Any) -> Any:
        """Showing a frame means parsing its file, so only the project's are shown."""
        return (
            excinfo.traceback.filter(lambda entry: self._tree.relative(str(entry.path)))
            or excinfo.traceback[-1:]
        )


class _Outcome(unittest.TestResult):
    """What one test reports.

    The runner's own result hears all but the failures, which would hide any other cause of its exit status.
    """

    def __init__(self, item: Case, theirs: Any) -> None:
        super().__init__()
        self._item, self._theirs = item, theirs
        self._raised: list[Any] = []
        self._end: Callable[[], object] = lambda: pytest.skip("its class did not run it")

    def tell_pytest(self) -> None:
        if self._raised:
            _raise(self._raised.pop(0))
        self._end()

    def startTest(self, test: Any) -> None:
        self._theirs.startTest(test)

    def stopTest(self, test: Any) -> None:
        self._theirs.stopTest(test)

    def addSuccess(self, test: Any) -> None:
        self._end = _nothing
        self._theirs.addSuccess(test)

    def addError(self, test: Any, err: Any) -> None:
        self._raised.append(err)
        self.errors.append((test, ""))  # A `tearDown` may ask whether its test has failed.

    addFailure = addError

    def addSkip(self, test: Any, reason: str) -> None:
        if hasattr(test, "test_case") and hasattr(test, "params"):
            self._add_subtest(test, lambda: pytest.skip(str(reason)))
        else:
            self._end = lambda: pytest.skip(str(reason))
        self._theirs.addSkip(test, reason)

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self._end = lambda: pytest.xfail("expected failure")

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._end = lambda: pytest.fail("Unexpected success", pytrace=False)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        self._add_subtest(subtest, (lambda: _raise(err)) if err else _nothing)

    def _add_subtest(self, subtest: Any, end: Callable[[], object]) -> None:
        # unittest reports no success for a test of which a subtest was skipped or failed.
        self._end = _nothing
        self._item.report_subtest(subtest, end)


def _raise(raised: Any) -> None:
    raise raised[1].with_traceback(raised[2])
