"""The probe's pytest plugin that adds the sentinel: a copy of a test with a wrong expected value, which must fail."""

from __future__ import annotations

import ast
import contextlib
import gc
import importlib
import os
from collections.abc import Collection, Generator
from typing import Any

import pytest

from .imports import Tree

_TOLD_OF_FAILURES = ("pytest_runtest_makereport", "pytest_runtest_logreport", "pytest_exception_interact")


class Sentinel:
    def __init__(self, sentinel: dict[str, str], tree: Tree, test_side: Collection[str]) -> None:
        self._path, self._source, self.mark = sentinel["path"], sentinel["source"], sentinel["mark"]
        self.original = sentinel["original"]
        self._tree, self._test_side = tree, test_side

    def pytest_collectstart(self, collector: Any) -> None:
        if isinstance(collector, pytest.Module) and self._tree.relative(str(collector.path)) == self._path:
            load: Any = collector._getobj
            collector._getobj = lambda: self.add_to(load(), collector.config)  # type: ignore[method-assign]

    def add_to(self, module: Any, config: Any) -> Any:
        """Add the sentinel to a module, as if it stood at the end of the file."""
        parsed, file = ast.parse(self._source), os.path.join(self._tree.top, self._path)
        rewrite: Any = importlib.import_module("_pytest.assertion.rewrite")
        rewrite.rewrite_asserts(parsed, self._source.encode(), file, config)
        exec(compile(parsed, file, "exec", dont_inherit=True), vars(module))
        return module

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        """Its failure and its warnings stay out of pytest's summary, on which the exit status can depend."""
        if self.mark not in item.nodeid:
            yield
            return
        item.config.option.tbstyle = "native"  # Nobody reads it, and pytest would parse the whole file.
        gc.collect()  # What earlier tests left unclosed then fails its setup, where that still counts.
        self._keep_from_conftests(item.config.hook)
        summary = getattr(item.config.pluginmanager.get_plugin("terminalreporter"), "stats", {})
        before = {kind: list(reports) for kind, reports in summary.items()}
        yield
        summary.clear()
        summary.update(before)

    def _keep_from_conftests(self, hooks: Any) -> None:
        """A conftest may skip its own checks once a test has failed. No test follows that would miss its hooks."""
        for hook in (getattr(hooks, name) for name in _TOLD_OF_FAILURES):
            for implementation in hook.get_hookimpls():
                file = getattr(implementation.function, "__globals__", {}).get("__file__")
                if self._tree.relative(file) in self._test_side:
                    hook._remove_plugin(implementation.plugin)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> None:
        """Its own fixtures may object that it failed. It runs last, so any other error is the session's."""
        if self.mark in item.nodeid:
            with contextlib.suppress(BaseException):
                item.session._setupstate.teardown_exact(item.parent)
