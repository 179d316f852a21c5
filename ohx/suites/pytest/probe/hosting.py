"""The probe's pytest plugin for a project with another runner: its command finds the tests, and pytest runs them."""

from __future__ import annotations

import importlib
import os
import signal
import sys
import traceback
import unittest
import warnings
from collections.abc import Callable
from typing import Any

import pytest

from . import django_state
from .channel import Channel
from .choice import Choice
from .discovery import Discovery, Found
from .handed_over import base_class_files, note_replaced_assertions
from .imports import Tree, withdraw_lent_pytest
from .project_command import (
    intercept_suites,
    is_parallel,
    parts_of,
    run_command,
    runner_files,
    runs_its_own_way,
)
from .sentinel import Sentinel
from .symptoms import Symptoms, getframe
from .unittest_nodes import make_items

# These would change what the tests see: the filters of warnings, the handlers of logging, and the hooks for errors.
_LEFT_OUT = (
    "warnings",
    "logging",
    "unraisableexception",
    "threadexception",
    "faulthandler",
    "cacheprovider",
    "doctest",
)
ARGUMENTS = ("--noconftest", "-qq", *(f"-pno:{plugin}" for plugin in _LEFT_OUT))
_NO_PLUGINS = "PYTEST_DISABLE_PLUGIN_AUTOLOAD"
_USUAL_PATTERN = "test*.py"


class Host:
    def __init__(
        self,
        plan: dict[str, Any],
        job: dict[str, Any],
        tree: Tree,
        channel: Channel,
        symptoms: Symptoms,
        choice: Choice,
        sentinel: Sentinel | None,
    ) -> None:
        self._plan, self._job, self._tree, self._send = plan, job, tree, channel.send
        self._symptoms, self._choice, self._sentinel = symptoms, choice, sentinel
        self._hidden = set(plan["added"]) - set(job["files"] or ())
        self._discovery = Discovery(plan, tree, self._hidden, self._entering)
        self._suites, self._has_doctests = 0, False
        self._stop: BaseException | None = None
        self._switched_off: set[str] = set()
        self._runner_files: set[str] = set()
        self._base_classes: set[str] = set()
        self._discovery.start()
        intercept_suites(self._run_suite, self._discovery.is_loading)
        os.environ[_NO_PLUGINS] = "1"
        for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
            os.environ.pop(name, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Any:
        return importlib.import_module("_pytest.main").wrap_session(config, self._main)

    def _main(self, config: Any, session: Any) -> int:
        self._session, self._rewriter = session, config.pluginmanager.rewrite_hook
        self._rewriter.fnpats, should_rewrite = [_USUAL_PATTERN], self._rewriter._should_rewrite
        # Django has modules of its own that are named like tests.
        self._rewriter._should_rewrite = lambda name, path, state: (
            self._tree.relative(path) and should_rewrite(name, path, state)
        )
        for name in (_NO_PLUGINS, "PYTEST_VERSION"):
            os.environ.pop(name, None)
        withdraw_lent_pytest(self._plan)
        framework = self._plan["framework"]
        if (
            len(self._plan["sessions"]) > 1
            and framework["name"] == "django"
            and "test" in framework["command"]
        ):
            framework["command"].append(
                "--noinput"
            )  # A session that was killed has left its database behind.
        status = run_command(framework, self._tree)
        self._choice.held_back += sorted(self._discovery.held_back.intersection(self._job["withheld"]))
        if self._stop:
            raise self._stop
        if status == pytest.ExitCode.NO_TESTS_COLLECTED and not session.testscollected:
            return status  # unittest has the same status for that.
        if status and not self._suites:
            return pytest.ExitCode.INTERNAL_ERROR  # The verifier takes this for a run that stopped early.
        return pytest.ExitCode.TESTS_FAILED if status or session.testsfailed else pytest.ExitCode.OK

    def _entering(self, file: str, pattern: str) -> None:
        if pattern and pattern != "__init__.py" and pattern not in self._rewriter.fnpats:
            self._rewriter.fnpats.append(pattern)
        self._symptoms.file = file
        self._send("collecting", file=file)

    def _run_suite(self, suite: Any, result: Any, _run: Callable[[], Any]) -> None:
        session, hooks = self._session, self._session.config.hook
        self._suites += 1
        self._runner_files |= runner_files(getframe(), [suite, result], self._tree)
        self._switched_off |= {"workers"} if is_parallel(suite) else set()
        self._switched_off |= {"suite-class"} if any(map(runs_its_own_way, parts_of(suite))) else set()
        items = make_items(session, self._examined(self._chosen(suite)), result, self._tree)
        self._has_doctests |= any(hasattr(item, "dtest") for item in items)
        suite._tests = []  # It would keep each test alive to the end.
        self._symptoms.floor, self._discovery.paused = getframe(), True
        if "ignore" in (session.config.option.pythonwarnings or ()):
            warnings.simplefilter("ignore")  # An experiment has asked for that.
        if self._job["cpu_seconds"]:
            signal.setitimer(signal.ITIMER_PROF, self._job["cpu_seconds"])
        try:
            hooks.pytest_collection_modifyitems(session=session, config=session.config, items=items)
            session.items, session.testscollected = items, session.testscollected + len(items)
            hooks.pytest_collection_finish(session=session)
            hooks.pytest_runtestloop(session=session)
        except (Exception, KeyboardInterrupt) as stop:
            self._stop = stop  # It is pytest's, and must not pass for an error of the command.
            session._setupstate.teardown_exact(None)
        finally:
            if self._job["cpu_seconds"]:
                signal.setitimer(signal.ITIMER_PROF, 0)
            self._symptoms.floor, self._discovery.paused = None, False

    def _chosen(self, suite: Any) -> list[Found]:
        found, files = self._discovery.tests_of(suite), self._job["files"]
        if self._job["named"] and self._suites == 1:
            found = [each for file in files for each in self._of_a_task(file)]
        # The project's own code may load tests without the loader's search.
        self._discovery.held_back.update(each.file for each in found if each.file in self._hidden)
        found = [each for each in found if each.file not in self._hidden]
        if files is not None:
            wanted = set(files)
            found = [each for each in found if each.file in wanted]
        for each in found:
            if each.is_stand_in:
                self._report_unloaded(each)
        found = [each for each in found if not each.is_stand_in]
        return found + self._sentinel_among(found)

    def _examined(self, found: list[Found]) -> list[Found]:
        tests = [each.test for each in found]
        if self._plan["watching"]:
            note_replaced_assertions(tests, self._symptoms)
        if self._plan["learn"]:
            self._base_classes |= base_class_files(tests, self._tree)
        return found

    def _of_a_task(self, file: str) -> list[Found]:
        """A task's file counts wherever it lies, and whatever the command leaves out."""
        path = os.path.join(self._tree.top, file)
        folders = [entry for entry in map(os.path.abspath, sys.path) if path.startswith(entry + os.sep)]
        name = os.path.relpath(os.path.splitext(path)[0], max(folders, key=len, default=self._tree.top))
        suite = unittest.TestLoader().loadTestsFromName(name.replace(os.sep, "."))
        return [self._discovery.named(each.test, file) for each in self._discovery.tests_of(suite)]

    def _report_unloaded(self, found: Found) -> None:
        error = getattr(found.test, "_exception", None)
        if error is None:
            method = getattr(found.test, found.test._testMethodName)
            outcome, text = "skipped", str(getattr(method, "__unittest_skip_why__", ""))[:300]
        else:
            # The loader keeps the real error only as a traceback in the text of its own.
            lines = "".join(traceback.format_exception_only(type(error), error)).strip().splitlines()
            outcome, text = "failed", "\n".join(line[:300] for line in [*lines[-4:-1], "E   " + lines[-1]])
        self._send(
            "uncollected", id=self._plan["label"] + found.id, file=found.file, outcome=outcome, text=text
        )

    def _sentinel_among(self, found: list[Found]) -> list[Found]:
        sentinel = self._sentinel
        original = sentinel and next(
            (each for each in found if self._plan["label"] + each.id == sentinel.original), None
        )
        if not (sentinel and original):
            return []
        self._sentinel, kind = None, type(original.test)
        module = sys.modules.get(kind.__module__)
        if getattr(module, kind.__name__, None) is not kind:
            return []
        sentinel.add_to(module, self._session.config)
        copy = getattr(module, kind.__name__ + sentinel.mark)(original.test._testMethodName + sentinel.mark)
        # Whatever the runner has done to the original must apply to the copy too.
        vars(copy).update({**vars(original.test), "_testMethodName": copy._testMethodName, "_cleanups": []})
        return [self._discovery.named(copy, original.file)]

    def observed(self) -> dict[str, Any]:
        return {"switched_off": sorted(self._switched_off), "runner_files": sorted(self._runner_files)}

    def learned(self) -> dict[str, Any]:
        # A pattern that fits any module would make every new file of the source a test.
        patterns = [each for each in self._discovery.patterns if each.removesuffix(".py").strip("*.")]
        return {
            "patterns": sorted(patterns) or [_USUAL_PATTERN],
            "doctest_modules": self._has_doctests,
            "discovered": self._discovery.loaded,
            "base_classes": sorted(self._base_classes),
            "django_settings": django_state.settings_file(self._tree),
        }
