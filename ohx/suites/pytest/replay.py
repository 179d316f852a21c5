"""Have recorded calls made again, in the sandbox but outside pytest."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.commands import Command, Ending, EventReader, Place, Reading, TimeLimits
from ohx.core.results import Session
from ohx.core.runs import Purpose, Request, Side
from ohx.suites.limits import time_limits
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.observations import Call
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.pytest.values import well_formed

Value = list[Any]


class Leaf(Struct, frozen=True):
    """One number or text among a call's arguments, and what happens when it is varied."""

    value: Value
    unequal: Value
    nearby: list[Value]
    further: list[Value] = []
    route: list[int | str] = []  # 0 and a position, or 1 and a keyword; then items, keys and fields


class Answers(Struct, frozen=True):
    index: int
    again: list[Value]  # the same call, several times over
    reused: list[Value]  # likewise, but on the very same objects
    leaves: list[Leaf]


def replay(
    runs: Experiments, sides: Sequence[Side], calls: Sequence[Call], far: bool = False
) -> list[dict[int, Answers]]:
    """For each side, the answers by position in `calls`. A call that cannot be made outside the tests has none.

    With `far`, values well away from each argument are tried too.
    """
    programs = [_Replay(runs.suite, calls, far) for _ in sides]
    runs.lab.run(
        [Request(each, Purpose.EXPERIMENT, side) for each, side in zip(programs, sides, strict=True)]
    )
    return [program.answers for program in programs]


class _Replay(EventReader):
    def __init__(self, suite: PytestSuite, calls: Sequence[Call], far: bool) -> None:
        self._suite, self._calls, self._far = suite, calls, far
        self.answers: dict[int, Answers] = {}

    def command(self, request: Request, place: Place) -> Command:
        suite = self._suite
        tree = suite.tree(request, place.built)
        source = {path: file for path, file in tree.items() if path not in suite.baseline.locked}
        seconds = time_limits(suite.change.contract.terms.settings, suite.baseline).whole
        plan = {"replay": {"calls": self._calls, "far": self._far}}
        # What the code attempts with arguments that ohx made up is not the change's doing.
        return replace(
            suite.probe.command(place, source, plan, self, TimeLimits(seconds, seconds)), watched=False
        )

    def feed(self, line: bytes) -> bool:
        try:
            found = msgspec.convert(json.loads(line), Answers)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return False
        leaves = (v for leaf in found.leaves for v in (leaf.value, leaf.unequal, *leaf.nearby, *leaf.further))
        is_sound = found.again and all(map(well_formed, (*found.again, *found.reused, *leaves)))
        if is_sound and 0 <= found.index < len(self._calls):
            self.answers[found.index] = found
        return True

    def close(self, ending: Ending) -> Reading:
        return Reading([Session(())])
