"""Have recorded calls made again, in the sandbox but outside pytest."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.model.values import well_formed
from ohx.runner.bench import Bench
from ohx.runner.events import Call
from ohx.runner.snapshot import Snapshot

Value = list[Any]


class Leaf(Struct, frozen=True):
    """One number or text among a call's arguments, and what happens when it is varied."""

    value: Value
    unequal: Value
    nearby: list[Value]


class Answers(Struct, frozen=True):
    index: int
    again: list[Value]  # the same call, several times over
    reused: list[Value]  # likewise, but on the very same objects
    leaves: list[Leaf]


def replay(bench: Bench, files: Snapshot, calls: Sequence[Call]) -> dict[int, Answers]:
    """By position in `calls`. A call that cannot be made outside the tests has no answers."""
    answers: dict[int, Answers] = {}

    def listen(line: bytes) -> bool:
        try:
            found = msgspec.convert(json.loads(line), Answers)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return False
        values = [
            *found.again,
            *found.reused,
            *(v for x in found.leaves for v in (x.value, x.unequal, *x.nearby)),
        ]
        if 0 <= found.index < len(calls) and found.again and all(map(well_formed, values)):
            answers[found.index] = found
        return True

    brief = replace(bench, limits=replace(bench.limits, event_bytes=32 * 1024 * 1024))
    with brief.workspace(files) as folder:
        brief.probe(folder, files, {"replay": calls}, listen)
    return answers
