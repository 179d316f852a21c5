"""The probe's pytest plugin that runs each chosen test many times, with one input varied each time."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import importlib
import itertools
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pytest

from .asleep import watch_for_sleep
from .channel import Channel
from .headroom import headroom
from .inputs import Inputs, identity
from .neighbours import TOKEN, Constants, Neighbour, in_turn, neighbours
from .symptoms import Symptoms
from .trial import Trial
from .values import Describer, is_data

_MOST_INPUTS, _MOST_REVERSALS, _TESTS_A_DECISION, _MOST_OVERRUNS, _LARGEST_FILE = 60, 24, 6, 3, 20_000
_DEPTH_OF_A_GLANCE, _FIRST_OF_AN_INPUT = 50, 4
_SECONDS_TO_STOP, _MORE_BYTES = 0.2, 512 * 2**20
# At a glance, a varied run may work for these seconds, and this many times as long as the test does as it is.
_LEAST_WORK, _SLACK = 0.1, 10
_open, _clock, _work = open, time.monotonic, time.process_time


class File(str):
    """The path of a data file that a test read. Its text is an input."""


class Trials:
    def __init__(
        self,
        plan: dict[str, Any],
        symptoms: Symptoms,
        channel: Channel,
        describe: Describer,
        trial: Trial,
        ids: dict[Any, str],
    ) -> None:
        self._wanted, self._symptoms, self._send = plan["tests"], symptoms, channel.send
        self._constants = Constants(plan["numbers"], plan["texts"], plan["reshapes"])
        self._spelt = {str(each).lower() for each in plan["spelt"]}
        self._describe, self._trial, self.inputs = describe, trial, Inputs(symptoms)
        self._read: set[str] | None = None
        self._reversals: Counter[str] = Counter()
        self._set_up, self._overruns, self._is_late = plan["set_up"], 0, False
        self._most_work = 0.0
        self._protocol = importlib.import_module("_pytest.runner").runtestprotocol
        self.ids = ids
        sys.addaudithook(self._note_file)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        """Each test first runs in reverse order and then again, since code may answer by the order of its calls."""
        session.config.option.tbstyle = "no"
        signal.signal(signal.SIGPROF, self._overran)
        items = [item for item in session.items if self.ids.get(item) in self._wanted]
        items = [
            item for item in items if not getattr(getattr(item, "_obj", None), "is_hypothesis_test", False)
        ]
        inputs = {}
        for item, following in zip(items[::-1], [*items[-2::-1], *items[:1]]):
            inputs[item] = self._first(item, following)
        items = [item for item in items if inputs[item] is not None]
        session._setupstate.teardown_exact(items[0] if items else None)
        for item, following in itertools.zip_longest(items, items[1:]):
            self._vary(item, inputs[item] or {})
            self._trial.begin()
            self._run(item, {"kind": "last"})
            self._disturb(item, following)
        return True

    def _first(self, item: Any, following: Any) -> dict[str, Any] | None:
        self._read = set()
        self._trial.begin()
        self._run(item, {"kind": "first"})
        if self._is_late:  # As the base may, with a red test.
            self._read = None
            item.session._setupstate.teardown_exact(None)
            return None
        self.inputs.noted = {}
        self._trial.begin(first=True)
        self._run(item, {"kind": "again"}, following)
        noted, read, self.inputs.noted, self._read = self.inputs.noted, self._read, None, None
        files = (File(path) for path in sorted(read) if 0 < os.path.getsize(path) <= _LARGEST_FILE)
        return noted | {f"file {path}": path for path in files}

    def _vary(self, item: Any, inputs: dict[str, Any]) -> None:
        wanted, trial, self._overruns = self._wanted[self.ids[item]], self._trial, 0
        trial.begin()
        started = _work()
        self._run(item, {"kind": "before"})
        self._most_work = wanted["seconds"]
        if wanted["depth"] <= _DEPTH_OF_A_GLANCE:
            self._most_work = min(self._most_work, _LEAST_WORK + _SLACK * (_work() - started))
        texts = [value for value in inputs.values() if type(value) is str]
        chosen = [value for key, value in inputs.items() if not key.startswith("key ")]
        chosen.sort(key=lambda value: not self._is_spelt(value))
        lists = [self._variations(value, wanted["depth"], texts) for value in chosen[:_MOST_INPUTS]]
        # A few variations of one input show more than one of each.
        spelt = (
            itertools.islice(each, _FIRST_OF_AN_INPUT)
            for value, each in zip(chosen, lists)
            if self._is_spelt(value)
        )
        variations = itertools.chain(
            itertools.islice(itertools.chain(*spelt), 2 * _FIRST_OF_AN_INPUT), in_turn(*lists)
        )
        costly: set[str] = set()  # the inputs that say how long or how much, as a timeout does
        for old, shown, new, is_shared in itertools.islice(variations, wanted["runs"]):
            if self._overruns < _MOST_OVERRUNS and (key := identity(old)) not in costly:
                started = _clock()
                self._run_with(item, old, shown, new, is_shared)
                if (self._is_late or _clock() - started > wanted["seconds"]) and not self._is_spelt(old):
                    costly.add(key)

    def _disturb(self, item: Any, following: Any) -> None:
        """These runs come last, since they may leave wrong answers in a cache."""
        trial, is_in_depth = self._trial, self._wanted[self.ids[item]]["depth"] > _DEPTH_OF_A_GLANCE
        choices = dict.fromkeys(
            site for each in trial.checks.values() for site in each["way"] if site[-1] in "+-"
        )
        rare = sorted(choices, key=lambda choice: (self._reversals[choice], choice[-1] == "-"))[
            :_MOST_REVERSALS
        ]
        self._reversals.update(rare)
        chosen = [choice for choice in rare if is_in_depth or self._reversals[choice] <= _TESTS_A_DECISION]
        trial.begin(twice=True)
        self._run(item, {"kind": "twice"}, ... if chosen else following)
        for choice in chosen:
            trial.begin(reversed_=choice)
            self._run(item, {"kind": "reversed", "key": choice}, following if choice == chosen[-1] else ...)

    def _is_spelt(self, value: Any) -> bool:
        words = TOKEN.findall(value) if type(value) is str else []
        return any(str(each).lower() in self._spelt for each in (value, *words))

    def _variations(
        self, value: Any, depth: int, texts: list[str]
    ) -> Iterator[tuple[Any, Any, Neighbour, bool]]:
        shown = value
        if type(value) is File:
            with _open(value, encoding="utf-8", errors="surrogateescape", newline="") as file:
                shown = file.read()
        parts = min(len(TOKEN.findall(shown)), 12) if type(shown) is str else 0
        with contextlib.suppress(ArithmeticError, ValueError):
            for each in itertools.islice(neighbours(shown, self._constants), depth + parts):
                yield value, shown, each, False
                if each.part and self.inputs.is_shared(each.part, texts):
                    yield value, shown, each, True

    def _run_with(self, item: Any, old: Any, shown: Any, new: Neighbour, is_shared: bool) -> None:
        about = {
            "kind": "varied",
            "key": f"{hash_of(old)} {hash_of(new.value)} {is_shared}",
            "old": self._describe(shown),
            "new": self._describe(new.value),
            "part": new.part,
            "new_part": new.new_part,
        }
        self._trial.begin(with_calls=self._wanted[self.ids[item]]["with_calls"])
        self.inputs.replace(old, new.value, (new.part, new.new_part) if is_shared else None)
        try:
            _write(old, new.value)
            with headroom(_MORE_BYTES):
                self._run(item, about)
        finally:
            self.inputs.restore()
            _write(old, shown)

    def _run(self, item: Any, about: dict[str, Any], following: Any = ...) -> None:
        """By default the test's module and class stay set up."""
        test, trial = self.ids[item], self._trial
        self._symptoms.test, self._symptoms.file = test, self._symptoms.tree.relative(str(item.path)) or ""
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        usual, seconds = dict(parameters), self._wanted[test]["seconds"]
        parameters.update({name: self.inputs.given(_fresh(value)) for name, value in usual.items()})
        self.inputs.from_pytest = getattr(item, "fixturenames", ())
        getattr(item, "renew", lambda: None)()
        item.repr_failure = lambda *_, **__: ""  # Nobody reads it, and pytest would parse files to write it.
        # An unvaried run may have to set up what all the tests share.
        seconds += 0 if about["kind"] in ("varied", "reversed", "twice") else self._set_up
        self._is_late = False
        work = self._most_work if about["kind"] == "varied" else seconds
        signal.setitimer(signal.ITIMER_PROF, work, _SECONDS_TO_STOP)
        watch_for_sleep(seconds, 5 * seconds, self._overran)
        try:
            reports = self._protocol(
                item, log=False, nextitem=item.parent if following in (..., item) else following
            )
            passed = all(report.passed for report in reports)
        except pytest.fail.Exception:
            passed = False
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_REAL, 0)
            parameters.update(usual)
            item._report_sections.clear()
        passed = passed and not trial.failed
        if not trial.checks:
            trial.record("end", "", ["constant", "True"] if passed else ["raises", "refusal"], passed)
        seen = {"checks": trial.checks, "calls": trial.calls, "errors": trial.errors}
        about = about | {"stand_ins": trial.stand_ins.after_the_test()}
        self._send(
            "trial",
            trial=about | seen | {"test": test, "passed": passed, "surroundings": sorted(trial.surroundings)},
        )

    def _overran(self, *_: object) -> None:
        """The test sees an error first. If it goes on all the same, it is ended."""
        if not self._is_late:
            self._is_late, self._overruns = True, self._overruns + 1
            watch_for_sleep(_SECONDS_TO_STOP, _SECONDS_TO_STOP, self._overran)
            raise TimeoutError("it took too long")
        pytest.fail("ohx: the test took too long", pytrace=False)

    def _note_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self._read is not None and not isinstance(arguments[0], int):
            full = os.path.abspath(os.fsdecode(arguments[0]))
            if self._symptoms.tree.relative(full) in self._symptoms.test_side and not full.endswith(".py"):
                self._read.add(full)


def _fresh(parameter: Any) -> Any:
    """A test may alter a list that it is given, and pytest's `raises` remembers what it caught."""
    if type(parameter) in (list, tuple, set, dict) and is_data(parameter):
        return copy.deepcopy(parameter)
    is_a_check = type(parameter).__module__.startswith("_pytest") and hasattr(parameter, "__enter__")
    return copy.copy(parameter) if is_a_check else parameter


def hash_of(value: Any) -> str:
    return hashlib.sha256(identity(value).encode(errors="replace")).hexdigest()[:12]


def _write(path: Any, text: str) -> None:
    if type(path) is File:
        with _open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(text)
