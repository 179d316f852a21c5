"""Have recorded calls made again, in the sandbox but outside pytest."""

import contextlib
import json
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.codec import encode
from ohx.lab.bench import Bench
from ohx.sandbox.interface import Outcome
from ohx.suites.pytest.events import Call
from ohx.suites.pytest.trees import Snapshot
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


# Gives answers by position in the calls. A call that cannot be made outside the tests has none.
Replay = Callable[[Sequence[Call], bool], dict[int, Answers]]


def replay(bench: Bench, files: Snapshot, calls: Sequence[Call], far: bool = False) -> dict[int, Answers]:
    """`far`: also try values well away from each argument."""
    with waiting_replay(bench, files, early=False) as ask:
        return ask(calls, far)


@contextlib.contextmanager
def waiting_replay(bench: Bench, files: Snapshot, early: bool = True) -> Iterator[Replay]:
    """The sandbox starts now, and is told its calls later. It can be asked once."""
    answers: dict[int, Answers] = {}

    def listen(line: bytes) -> bool:
        try:
            found = msgspec.convert(json.loads(line), Answers)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return False
        leaves = (v for x in found.leaves for v in (x.value, x.unequal, *x.nearby, *x.further))
        if found.again and all(map(well_formed, (*found.again, *found.reused, *leaves))):
            answers[found.index] = found
        return True

    def run() -> Outcome:
        with theirs, open(os.devnull, "wb") as null:
            limits = replace(bench.limits, event_bytes=32 * 1024 * 1024, silent_seconds=bench.limits.seconds)
            # What the code attempts with arguments that ohx made up is not the change's doing.
            brief = replace(
                bench,
                ledger=False,
                ledgers=[],
                limits=limits,
                streams=(theirs.fileno(), null.fileno(), null.fileno()),
            )
            with brief.workspace(files) as folder:
                return brief.probe(folder, files, {"replay": True}, listen)

    def ask(calls: Sequence[Call], far: bool) -> dict[int, Answers]:
        with contextlib.suppress(OSError):  # The job's own ending says why.
            ours.sendall(encode({"calls": calls, "far": far}))
        ours.close()
        if job.result().ending in ("timeout", "silence") and early:
            return replay(bench, files, calls, far)  # The wait used up its time.
        return {index: found for index, found in answers.items() if 0 <= index < len(calls)}

    ours, theirs = socket.socketpair()
    with bench.pool(1) as pool, ours:
        job = pool.submit(run)
        yield ask
