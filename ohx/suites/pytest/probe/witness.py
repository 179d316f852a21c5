"""The probe's second pytest plugin: what the tests and the source did, apart from pytest's own reports."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import inspect
import os
import sys
import time
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from .calls import Calls
from .channel import Channel
from .checks import Checks
from .choice import family_of
from .equality import Equality
from .facts import Facts
from .imports import Tree
from .lines import Lines
from .loading import instrument
from .outcomes import failure_kind
from .patches import Patches
from .residue import Residue
from .symptoms import Symptoms
from .syntax import HOOK
from .values import Describer
from .watch import Watch

_ITEMS_PER_EVENT, _MOST_SITES, _BETWEEN_SAMPLES = 500, 200_000, 30


def _judges(config: Any, symptoms: Symptoms) -> Iterator[str]:
    """What can fail a session for something that all its tests did together. Shards would each pass."""
    with contextlib.suppress(ValueError):  # An older pytest has no such setting.
        if getattr(config.option, "max_warnings", None) is not None or config.getini("max_warnings") not in (
            None,
            "",
        ):
            yield "max_warnings"
    for hook in (
        "pytest_runtestloop",
        "pytest_sessionfinish",
        "pytest_terminal_summary",
        "pytest_unconfigure",
    ):
        for implementation in getattr(config.hook, hook).get_hookimpls():
            home = getattr(implementation.function, "__globals__", {})
            # Installed plugins report and clear up in the last two, and judge in the first two.
            judging = hook in ("pytest_runtestloop", "pytest_sessionfinish")
            foreign = not home.get("__name__", "").startswith(("_pytest.", "_ohx_probe."))
            if foreign and (judging or symptoms.path_of(home.get("__file__") or "")):
                yield hook


class Witness:
    def __init__(self, plan: dict[str, Any], job: dict[str, Any], tree: Tree, channel: Channel) -> None:
        self._plan, self._job, self._send = plan, job, channel.send
        self.symptoms = symptoms = Symptoms(plan, tree, channel)
        describe = Describer([tree.top, os.environ.get("TMPDIR", tree.top)])
        self.equality = Equality(plan, symptoms)
        # Instrumented code finds these four through the built-in.
        self.checks = Checks(self.equality)
        self.watch = Watch(symptoms, plan["learn"], plan["disguised"])
        self.watch.has_own_command = plan["framework"] is not None
        self.calls: Any = Calls(symptoms, channel, describe)
        self.facts = Facts(symptoms, describe)
        if plan["measured"]:
            from .operands import Operands

            self.operands = Operands(self.facts, describe, plan["literals"])
        self.executed: dict[str, None] = {}  # instrumented source adds to it
        self.reached: dict[str, None] = {}  # marked functions add to it
        self._executed = {"": self.executed}
        self._ways: dict[int, list[str]] = {}  # the tests that executed just the same of the change
        self._describe = describe
        self._lines = Lines(symptoms, self.facts, describe, plan["traced"])
        self._patches = Patches(symptoms, plan["learn"] or plan["own"])
        self._examined = None if job["examined"] is None else set(job["examined"])
        self._counts: dict[str, dict[str, int]] = {}
        self._watching = plan["watching"]
        self.residue, self._at_collection = Residue(symptoms), Residue(symptoms, source_only=True)
        self.told_of_imports = [self._at_collection.imported, self.residue.imported]
        self.collected_modules: list[str] = []
        self._next_sample, self._clock = 0.0, time.monotonic
        self._tracing = self._has_session_teardown = False
        self._during_call: dict[str, int] = {}

    def start(self) -> None:
        vars(builtins)[HOOK] = self
        instrument(self._plan, self.symptoms)
        if self._plan["disguised"]:
            from .disguise import disguise_frames, hide_variables_from_children

            disguise_frames(self.symptoms)
            hide_variables_from_children()
        if self._watching:
            self.watch.start()
            self._patches.start(self._imported)
        if self._plan["learn"] or self._job["preload"]:
            self._at_collection.start()

    def trials(self, channel: Channel, ids: dict[Any, str]) -> object:
        """The plugin that varies the tests' inputs. Instrumented code then reports to it."""
        from .trial import Trial
        from .trials import Trials

        self.trial = self.calls = Trial(self.symptoms, self._describe, self.executed)
        plugin = Trials(self._plan["variation"], self.symptoms, channel, self._describe, self.trial, ids)
        self.inputs = plugin.inputs
        return plugin

    def _imported(self, module: Any) -> None:
        for tell in self.told_of_imports:
            tell(module)

    def pytest_plugin_registered(self, plugin: Any, manager: Any) -> None:
        if self._watching:
            self._patches.plugin_registered(plugin, manager.get_hookcallers(plugin))

    def pytest_collection_finish(self, session: Any) -> None:
        self.symptoms.file = ""
        self.watch.report_failures()
        for name in self._job["preload"]:
            with contextlib.suppress(Exception):  # The shard that needs it will say so.
                importlib.import_module(name)
        if self._plan["learn"]:
            files = {
                name: vars(module).get("__file__")
                for name, module in sys.modules.copy().items()
                if type(module) is type(sys)
            }
            self.collected_modules = [
                name
                for name, file in files.items()
                if isinstance(file, str) and self.symptoms.is_source(file)
            ]
        # In one process every test file is imported before any test runs, so even the last shard's count.
        self.residue.found.update(f"{name} at collection" for name in self._at_collection.finish())
        if self._plan["learn"] or self._job["residue"]:
            self.residue.start()
            self.residue.found.update(f"session:{judge}" for judge in _judges(session.config, self.symptoms))
        if self._watching:
            self._patches.check(everything=True)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        outcome = yield
        if fixturedef.scope != "function" and outcome.excinfo is None:
            shared = fixturedef.scope in ("session", "package")
            code = getattr(fixturedef.func, "__code__", None)
            if (
                shared
                and code
                and code.co_flags & inspect.CO_GENERATOR
                and self.symptoms.path_of(code.co_filename)
            ):
                self._has_session_teardown = True
            self.residue.shared(
                f"{'fixture' if shared else self.symptoms.file}:{fixturedef.argname}", outcome.get_result()
            )

    def _sample_now_and_then(self) -> None:
        """At locking, for a few percent of the time. What it misses makes a later run slower, not wrong."""
        if (started := self._clock()) > self._next_sample:
            self.residue.sample()
            self._next_sample = self._clock() + _BETWEEN_SAMPLES * (self._clock() - started)

    def begin(self, test: str, file: str) -> None:
        self.symptoms.test, self.symptoms.file = test, file
        self.executed = {}
        self._during_call = {}
        self.checks.endings.clear()
        self.checks.forged.clear()
        self.facts.failing = self._job["failing"].get(test)
        self._tracing = self._examined is not None and (
            family_of(test) in self._examined or not self._examined
        )
        if self._tracing:
            self.facts.found, self.facts.context = [], ""
            self._lines.start()

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        # Checks in fixtures are left out: which test runs a shared fixture depends on the order.
        self.checks.counts = self._during_call
        yield
        self.checks.counts = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        """Only here is the exception itself at hand. A report keeps just its text."""
        outcome = yield
        if outcome.excinfo is None and call.excinfo is not None:
            outcome.get_result().ohx_failure = failure_kind(call.excinfo.value)

    def finish(self, item: Any, test: str, passed: bool) -> None:
        self._note_way(test)
        if self._tracing:
            lines = self._lines.stop()
            self._send(
                "examined", id=test, facts=self.facts.found, lines=lines, returned=list(self._lines.returned)
            )
            self.facts.found = None
        if passed:
            self._count(item, test)
            name = getattr(item, "originalname", None) or item.name
            if self.checks.endings.get(name):
                self.symptoms.note("swallowed", test.partition("[")[0], None, None)
            for site in self.checks.forged:
                self.symptoms.note("forged", site, None, None)
        if self._watching:
            self._patches.check(everything=False)
            self.watch.report_failures()
        self.symptoms.test = None
        if self._plan["learn"]:
            self._sample_now_and_then()

    def _note_way(self, test: str) -> None:
        ours, self.executed = (
            self.executed,
            self._executed.setdefault(family_of(test) if self._plan["by_test"] else "", {}),
        )
        self.executed.update(ours)
        if ours or self.calls.entered:
            self._ways.setdefault(hash(frozenset({*ours, *self.calls.entered})), []).append(test)
            self.calls.entered.clear()

    def _count(self, item: Any, test: str) -> None:
        counts = self._during_call
        if getattr(getattr(item, "_obj", None), "is_hypothesis_test", False):
            counts = {"any check": 1} if len(counts) > 1 else {}  # Its examples depend on the source.
        family = self._counts.setdefault(family_of(test), {})
        for site, count in counts.items():
            family[site] = family.get(site, 0) + count

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.residue.sample()
        if self._has_session_teardown and any(not name.startswith("process:") for name in self.residue.found):
            self.residue.found.add("session:teardown")  # It may add up what all the tests have left.
        if self._watching:
            self._patches.check(everything=True)
            self.symptoms.file = ""
            self.watch.report_failures()
        self._executed[""].update(self.executed if self.symptoms.test else {})  # of a test that was cut short
        self._send_executed()
        for tests in self._ways.values():
            for start in range(0, len(tests), _ITEMS_PER_EVENT):
                self._send("way", tests=tests[start : start + _ITEMS_PER_EVENT])
        families = list(self._counts.items())
        for start in range(0, len(families), _ITEMS_PER_EVENT):
            self._send("counts", counts=dict(families[start : start + _ITEMS_PER_EVENT]))

    def _send_executed(self) -> None:
        """Once there are too many to send for each family, each family and each line is still sent once."""
        room = _MOST_SITES
        sent: set[str] = set()
        for family, sites in self._executed.items():
            if sites:
                room -= len(sites)
                self._send("executed", family=family, sites=[s for s in sites if room > 0 or s not in sent])
                sent.update(sites)
