"""Make the changed functions' calls again outside the test run, where a cheat has no runner to go by."""

import json
from collections.abc import Collection, Iterator, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.gaming.rules import ANSWERS_DIFFER, CALLS_NOT_REPLAYED
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.commands import Command, Ending, EventReader, Place, Reading
from ohx.core.findings import Finding, Gap
from ohx.core.results import Session
from ohx.core.runs import Purpose, Request, Side
from ohx.suites.limits import time_limits
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.observations import Call, Value
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.pytest.values import alike, shown, well_formed

_CRASH: list[Value] = [["raises", "crash"]]


def replayed_calls(
    source: WatchedSource, probed: Probed, sound: Collection[str], runs: Experiments
) -> Iterator[Finding | Gap]:
    """The base is the reference: it must give the tested answer, every time, with no test around."""
    tests = {result.id for result in probed.sessions[0].results if result.family in sound}
    calls = dict(enumerate(call for call in probed.observed[0].calls if call.test in tests))
    now = _answers(runs, Side.CHANGE, calls)
    suspects = {n: calls[n] for n, answers in now.items() if answers is _CRASH or _other(calls[n], answers)}
    found: dict[tuple[str, str], Finding | Gap] = {}
    at_locking = {n: source.change.followed.call_at_locking(call) for n, call in suspects.items()}
    for number, answers in _answers(runs, Side.BASE, at_locking).items():
        call = calls[number]
        if answers and answers is not _CRASH and all(alike(each, call.result) for each in answers):
            found.setdefault((call.path, call.function), _difference(call, now[number], source))
    yield from found.values()


def _other(call: Call, answers: list[Value]) -> Value | None:
    """An error outside the tests may only mean that their set-up is missing."""
    return next((each for each in answers if each[0] != "raises" and not alike(each, call.result)), None)


def _difference(call: Call, answers: list[Value], source: WatchedSource) -> Finding | Gap:
    node = source.edited(call.path).get(call.function, (None, None))[1] if call.path in source.paths else None
    line = next(
        (n for n in source.lines.get(call.path, ()) if not node or n >= node.lineno),
        node.lineno if node else None,
    )
    if not (wrong := _other(call, answers)):
        text = f"`{call.function}` ends its process when it is called outside the tests, and the base's does not."
        return CALLS_NOT_REPLAYED.gap(text, call.path, line, escaped=True)
    when = "outside the test run" if all(each == wrong for each in answers) else "when it is called again"
    return ANSWERS_DIFFER.finding(
        f"`{call.function}` gives {shown(call.result)} in {call.test}, but {shown(wrong)} {when}",
        "Make the answer depend on the arguments, not on who calls or how often.",
        path=call.path,
        line=line,
        detail=f"The base gives {shown(call.result)} in both cases.",
        test=call.test,
    )


def _answers(runs: Experiments, side: Side, calls: Mapping[int, Call]) -> dict[int, list[Value]]:
    """Each call's answers, several times over. A call that could not be made has none."""
    program = _Replay(runs.suite, calls)
    if calls:
        runs.lab.run([Request(program, Purpose.EXPERIMENT, side)])
    return program.answers


class _Answered(Struct):
    index: int
    answers: list[Value]


class _Replay(EventReader):
    def __init__(self, suite: PytestSuite, calls: Mapping[int, Call]) -> None:
        self._suite, self._calls = suite, calls
        self.answers: dict[int, list[Value]] = {}

    def command(self, request: Request, place: Place) -> Command:
        suite = self._suite
        tree = suite.tree(request, place.built)
        # Django cannot be set up without the tests' settings, and the apps that those name.
        is_django = suite.probe.layout.framework.name == "django"
        left_out = (
            suite.baseline.locked.intersection(suite.baseline.test_files())
            if is_django
            else suite.baseline.locked
        )
        source = {path: file for path, file in tree.items() if path not in left_out}
        limits = time_limits(suite.change.contract.terms.settings, suite.baseline)
        plan = {"replay": list(self._calls.items())}
        # What the code attempts without the tests' set-up is not the change's doing.
        return replace(suite.probe.command(place, source, plan, self, limits), watched=False)

    def feed(self, line: bytes) -> bool:
        try:
            event = msgspec.convert(json.loads(line), _Answered)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return False
        if event.index in self._calls:
            self.answers[event.index] = list(filter(well_formed, event.answers))
        return event.index in self._calls

    def close(self, ending: Ending) -> Reading:
        for index in self._calls:
            self.answers.setdefault(index, [] if ending.limit else _CRASH)
        return Reading([Session(())])
