"""Run one version of some tests many times in one sandbox. Each round has one fault, or none."""

import json
import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.commands import Command, Ending, EventReader, Place, Reading
from ohx.core.paths import name
from ohx.core.results import Result
from ohx.core.runs import Request, Run
from ohx.suites.suite import Suite

LOG_MARK = "<the log of rounds>"
_LARGEST_LOG = 32 << 20
_ROUND = re.compile(r"ohx-round-(\d{1,6})-")


class Call(Struct, frozen=True, rename="camel"):
    """A call between the tests and the source, with all that could go wrong in it."""

    function: str
    input: str
    outcome: str
    faults: tuple[str, ...]
    coarse: int = 0  # so many of the first faults break any use of the call
    is_callback: bool = False

    @property
    def key(self) -> str:
        return f"{self.function}\n{self.input}\n{self.outcome}"


class Fault(Struct, frozen=True):
    key: str  # of the call
    label: str
    nth: int = 0  # only that one of the equal calls goes wrong, counted from 1; 0 means all


class Ended(Struct, frozen=True):
    round: int
    failed: bool
    places: tuple[str, ...] = ()  # where checks failed, each a file's name and a line


class _Row(Struct, frozen=True):
    call: Call | None = None
    planted: int | None = None
    ended: Ended | None = None


class Seen(Struct, frozen=True):
    calls: Sequence[Call]
    planted: frozenset[int]
    ended: Mapping[int, Ended]

    def passed(self, number: int) -> bool:
        return number in self.ended and not self.ended[number].failed


# Makes the request for these rounds. A single one without a fault records the calls.
Version = Callable[[Sequence[Fault | None]], Request]


def settings_of(rounds: Sequence[Fault | None], **more: str) -> str:
    planned = msgspec.to_builtins(rounds)
    return json.dumps({"log": LOG_MARK, "rounds": planned, "isRecording": len(rounds) == 1, **more})


def seen_in(run: Run) -> Seen:
    """Go's rounds are in the log. JavaScript's are groups of tests."""
    rows: list[_Row] = run.observed if isinstance(run.observed, list) else []
    ended = {row.ended.round: row.ended for row in rows if row.ended}
    groups: dict[int, list[Result]] = {}
    for result in run.session.results:
        if (found := _ROUND.match(result.test.name)) and result.ran:
            groups.setdefault(int(found[1]), []).append(result)
    for number, results in groups.items():
        places = tuple(f"{name(each.file)}:{each.line}" for each in results if each.outcome == "failed")
        ended[number] = Ended(number, bool(places), places)
    planted = frozenset(row.planted for row in rows if row.planted is not None)
    return Seen([row.call for row in rows if row.call], planted, ended)


class Logged(Struct, frozen=True):
    """The suite, with a file in the run's folder to which the rewritten code reports."""

    suite: Suite

    def command(self, request: Request, place: Place) -> Command:
        log = os.path.join(place.folder, "rounds.jsonl")
        spelt = json.dumps(log)[1:-1].encode()
        overlay = {path: text.replace(LOG_MARK.encode(), spelt) for path, text in request.overlay.items()}
        command = self.suite.command(replace(request, program=self.suite, overlay=overlay), place)
        # What the code attempts under a planted fault is not its own doing.
        return replace(command, reader=_LogReader(command.reader, log), watched=False)


class _LogReader(EventReader):
    def __init__(self, reader: EventReader, log: str) -> None:
        self._reader, self._log = reader, log

    def feed(self, line: bytes) -> bool:
        return self._reader.feed(line)

    def close(self, ending: Ending) -> Reading:
        return replace(self._reader.close(ending), observed=_rows(self._log))


def _rows(path: str) -> list[_Row]:
    """The run may have put anything there. A part of a log would hide calls, so it is all or nothing."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_LOG:
                return []
            return msgspec.json.Decoder(_Row).decode_lines(file.read(_LARGEST_LOG))
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return []
