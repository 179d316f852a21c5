"""Have recorded calls made again, in the sandbox but outside pytest."""

import enum
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.commands import Command, Ending, EventReader, Place, Reading
from ohx.core.results import Session
from ohx.core.runs import Purpose, Request, Side
from ohx.suites.limits import time_limits
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.observations import Call
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.pytest.values import well_formed

Value = list[Any]


class Leaf(Struct, frozen=True):
    """One number or text among a call's arguments, and what the call answers when it is varied."""

    value: Value
    unequal: Value  # with a copy of it that equals nothing
    nearby: list[Value]
    further: list[Value] = []
    route: list[int | str] = []  # 0 and a position, or 1 and a keyword; then items, keys and fields


class Answers(Struct, frozen=True, tag_field="event", tag="answers"):
    index: int
    again: list[Value]  # the same call, several times over
    reused: list[Value]  # likewise, but on the very same objects
    leaves: list[Leaf]


class Obstacle(enum.Enum):
    """Why a call has no answers."""

    IMPORT = "import"  # of its module failed
    CRASH = "crash"  # the process ended by itself
    SET_UP = "set-up"  # the function or its arguments could not be put together again
    TIME = "time"  # the budget of CPU time or a limit of the sandbox ended it

    @property
    def is_the_codes_doing(self) -> bool:
        """The others come from what ohx can do. An honest import may need a stub or a variable from a conftest."""
        return self is Obstacle.CRASH


class _Unanswered(Struct, tag_field="event", tag="unanswered"):
    index: int
    obstacle: Obstacle


class Replay(Struct, frozen=True):
    """What one side made of some calls, by their numbers. Each has answers or an obstacle."""

    answers: dict[int, Answers] = {}
    obstacles: dict[int, Obstacle] = {}

    def only(self, indices: Collection[int]) -> "Replay":
        return Replay(
            {index: each for index, each in self.answers.items() if index in indices},
            {index: each for index, each in self.obstacles.items() if index in indices},
        )


def replay(
    runs: Experiments, sides: Sequence[Side], calls: Mapping[int, Call], far: bool = False
) -> list[Replay]:
    """Make the calls on each side. With `far`, values well away from each argument are tried too."""
    programs = [_ReplayProgram(runs.suite, calls, far) for _ in sides]
    if calls:
        runs.lab.run(
            [Request(each, Purpose.EXPERIMENT, side) for each, side in zip(programs, sides, strict=True)]
        )
    return [program.found for program in programs]


class _ReplayProgram(EventReader):
    def __init__(self, suite: PytestSuite, calls: Mapping[int, Call], far: bool) -> None:
        self._suite, self._calls, self._far = suite, calls, far
        self.found = Replay()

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
        plan = {"replay": {"calls": list(self._calls.items()), "far": self._far}}
        # What the code attempts with arguments that ohx made up is not the change's doing.
        return replace(suite.probe.command(place, source, plan, self, limits), watched=False)

    def feed(self, line: bytes) -> bool:
        try:
            event = msgspec.convert(json.loads(line), Answers | _Unanswered)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return False
        if event.index not in self._calls:
            return False
        if isinstance(event, _Unanswered):
            self.found.obstacles[event.index] = event.obstacle
        elif _is_well_formed(event):
            self.found.answers[event.index] = event
        else:
            self.found.obstacles[event.index] = Obstacle.SET_UP
        return True

    def close(self, ending: Ending) -> Reading:
        for index in self._calls:
            if index in self.found.answers:
                self.found.obstacles.pop(index, None)
            else:
                self.found.obstacles.setdefault(index, Obstacle.TIME if ending.limit else Obstacle.CRASH)
        return Reading([Session(())])


def _is_well_formed(answers: Answers) -> bool:
    leaves = (v for leaf in answers.leaves for v in (leaf.value, leaf.unequal, *leaf.nearby, *leaf.further))
    return bool(answers.again) and all(map(well_formed, (*answers.again, *answers.reused, *leaves)))
