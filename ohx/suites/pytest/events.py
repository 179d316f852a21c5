"""Read the probe's events. Everything in them is untrusted."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ohx.core.results import SUBTEST, Feature, Interruption, Outcome, Result, Run, SessionFailure, Sign
from ohx.suites.pytest.values import well_formed

MAX_RESULTS = 1_000_000
# Error text beyond this, over a whole run, is dropped; outcomes are always kept.
MAX_TEXT_TOTAL = 8_000_000
MAX_OBSERVED_BYTES = 64 * 1024 * 1024
Name = Annotated[str, Meta(max_length=5000)]
Text = Annotated[str, Meta(max_length=5000)]
Line = Annotated[int, Meta(ge=0, lt=2**31)] | None


class Facts(Struct, frozen=True):
    """What a baseline run learns about the project."""

    search_path: list[str]
    reads: dict[str, list[tuple[str, str]]]  # file -> (the code that read it, the test file at work)
    usual_types: dict[str, tuple[str, ...]]
    doctests: dict[str, str]
    plugin_files: list[str]
    patterns: list[str]
    doctest_modules: bool = False
    collecting: dict[str, float] = {}
    preload: list[str] = []
    idle_roots: list[str] = []
    kinds: dict[str, str] = {}  # test id -> its class, for the tests that a plugin made


class Call(Struct, frozen=True):
    """One call of a changed function. Only the sandbox ever unpickles its arguments."""

    path: Name
    module: Name
    function: Name
    test: Name
    arguments: Annotated[str, Meta(max_length=40_000)]
    result: list[Any]
    parameters: tuple[Name, ...] = ()  # the positional ones


class Examination(Struct, frozen=True):
    """What one test checked, and which lines of the source it executed at which depth."""

    facts: list[list[Any]]
    lines: dict[str, list[tuple[int, int]]]
    returned: list[tuple[str, int, str]] = []  # path, line and sort of what the source handed to it


class Seen:
    """What a session saw besides outcomes."""

    def __init__(self) -> None:
        self.counts: dict[str, dict[str, int]] = {}
        self.calls: list[Call] = []
        self.examined: dict[str, Examination] = {}
        self.imported: list[str] = []
        self.reached: list[str] = []  # the tests that called a changed function
        self.status: int | None = None  # pytest's
        self.residue: set[str] = set()
        self.executed: dict[str, list[str]] = {}  # family, or "" for any -> "path:line" of changed statements

    def add(self, other: "Seen") -> None:
        """What another shard saw."""
        for family, sites in other.counts.items():
            ours = self.counts.setdefault(family, {})
            ours |= {site: ours.get(site, 0) + count for site, count in sites.items()}
        self.calls += other.calls
        self.reached += other.reached
        self.residue |= other.residue
        self.imported = list({*self.imported, *other.imported})
        for family, lines in other.executed.items():
            self.executed[family] = list({*self.executed.get(family, ()), *lines})

    def all_executed(self) -> set[str]:
        return {site for sites in self.executed.values() for site in sites}


class _Event(Struct, tag_field="event", tag=lambda name: name.lstrip("_").lower()):
    pass


class _Session(_Event):
    pass


class _Collecting(_Event):
    file: Name


class _Uncollected(_Event):
    id: Name
    file: Name
    outcome: Outcome
    text: Text = ""
    line: Line = None


class _Collected(_Event):
    tests: list[tuple[Name, Name, Line]]


class _Started(_Event):
    id: Name


class _Subtest(_Event):
    label: Name
    outcome: Outcome
    text: Text = ""
    line: Line = None


class _Finished(_Event):
    id: Name
    outcome: Outcome
    seconds: Annotated[float, Meta(ge=0, lt=1e7)]
    text: Text = ""
    line: Line = None


class _Sign(_Event):
    sign: Sign


class _Call(_Event):
    call: Call


class _Counts(_Event):
    counts: dict[Name, dict[Name, int]]


class _Executed(_Event):
    family: Name
    sites: list[Name]


class _Examined(_Event):
    id: Name
    facts: list[list[Any]]
    lines: dict[str, list[tuple[int, int]]]
    returned: list[tuple[str, int, str]] = []


class _Teardown(_Event):
    name: Name
    text: Text
    test: Name


class _Returned(_Event):
    status: int
    error: Name | None


class _End(_Event):
    status: int
    outside: dict[Name, Name]
    imported: list[Name] = []
    reached: list[Name] = []
    residue: list[Name] = []
    facts: Facts | None = None
    switched_off: list[Feature] = []
    held_back: list[Name] = []


class _Exited(_Event):
    status: int


_Progress = _Session | _Collecting | _Uncollected | _Collected | _Started | _Subtest | _Finished
_AnyEvent = _Progress | _Teardown | _End | _Returned | _Exited
_Observation = _Sign | _Call | _Counts | _Examined | _Executed
_DECODER = msgspec.json.Decoder(_AnyEvent | _Observation)


class Session:
    """One pytest session, as its events tell it."""

    def __init__(self) -> None:
        self.results: dict[str, Result] = {}
        self.collection: list[Result] = []
        self.contradictions: list[str] = []
        self.collecting: str | None = None
        self.running: Result | None = None
        self.done: set[str] = set()
        self.collected = 0
        self.end: _End | None = None
        self.returned: _Returned | None = None
        self.teardowns: dict[tuple[str, str], SessionFailure] = {}
        self.exit_status: int | None = None
        self.began = False
        self.signs: list[Sign] = []
        self.seen = Seen()
        self._text = 0

    def take(self, event: _Event) -> str | None:
        """Apply one event. Returns what is wrong with it, if anything."""
        if isinstance(event, _Returned) and self.end is not None and self.returned is None:
            self.returned = event
            return None
        if self.end is not None:
            return "an event arrived after the end of the run"
        if len(self.results) + len(self.collection) + len(self.teardowns) > MAX_RESULTS:
            return f"the run reported more than {MAX_RESULTS:,} results"
        match event:
            case _Collecting():
                self.collecting = event.file
            case _Uncollected():
                text = self._kept(event.text)
                self.collection.append(Result(event.id, event.file, event.outcome, event.line, text))
            case _Collected():
                self.collecting = None
                for test, file, line in event.tests:
                    if test in self.results:
                        return f"{test} was collected twice"
                    self.results[test] = Result(test, file, "unfinished", line)
                self.collected += len(event.tests)
            case _Started():
                if self.running is not None or event.id not in self.results or event.id in self.done:
                    return f"{event.id} started out of turn"
                self.running = self.results[event.id]
            case _Subtest():
                if self.running is None:
                    return "a subtest was reported outside any test"
                return self._add(f"{self.running.id}{SUBTEST}[{event.label}]", self.running, event, 0.0)
            case _Finished():
                if self.running is None or self.running.id != event.id:
                    return f"{event.id} has a result, but was not running"
                ran, self.running = self.running, None
                return self._add(ran.id, ran, event, event.seconds)
            case _Teardown():
                failure = SessionFailure("teardown", event.name, self._kept(event.text), event.test)
                self.teardowns[event.name, event.test] = failure
            case _Returned():
                return "pytest returned before the end of the run"
            case _End():
                self.end, self.seen.residue = event, set(event.residue)
                self.seen.imported, self.seen.reached, self.seen.status = (
                    event.imported,
                    event.reached,
                    event.status,
                )
            case _Sign():
                self.signs.append(event.sign)
            case _Call() if well_formed(event.call.result):
                self.seen.calls.append(event.call)
            case _Counts():
                self.seen.counts |= event.counts
            case _Executed():
                self.seen.executed[event.family] = event.sites
            case _Examined():
                self.seen.examined[event.id] = Examination(event.facts, event.lines, event.returned)
        return None

    def _add(self, name: str, test: Result, event: _Subtest | _Finished, seconds: float) -> str | None:
        if name in self.done:
            return f"{name} has two results"
        self.done.add(name)
        line = event.line or test.line
        self.results[name] = Result(name, test.file, event.outcome, line, self._kept(event.text), seconds)
        return None

    def _kept(self, text: str) -> str:
        self._text += len(text)
        return text if self._text <= MAX_TEXT_TOTAL else ""

    def run(self, cause: str, by_limit: bool, output: str) -> Run:
        """`cause` and `output` explain the ending, should the session not have finished."""
        interruption = None
        unfinished = any(result.outcome == "unfinished" for result in self.results.values())
        # pytest's statuses for an interruption, an internal error and a usage error.
        if self.end is None or self.running is not None or unfinished or self.end.status in (2, 3, 4):
            if self.end is not None:
                cause, by_limit = (
                    "pytest refused to run" if self.end.status == 4 else "pytest stopped early",
                    False,
                )
            test = self.running
            file = test.file if test else self.collecting
            interruption = Interruption(cause, test.id if test else None, file, output, by_limit)
        return Run(
            results=tuple(self.results.values()),
            collection=tuple(self.collection),
            interruption=interruption,
            contradictions=tuple(self.contradictions),
            began=self.began,
            signs=tuple(self.signs),
            outside_modules=self.end.outside if self.end else {},
            switched_off=tuple(self.end.switched_off) if self.end else (),
            held_back=tuple(self.end.held_back) if self.end else (),
        )

    def failures(self, status: int | None, output: str) -> tuple[SessionFailure, ...]:
        """For a session that ran to its end. `status` is the process's, or None if it had to be stopped."""
        if self.end is None:
            return ()
        found = list(self.teardowns.values())
        returned = self.returned or _Returned(self.end.status, None)
        if returned.error is not None:
            found.append(SessionFailure("error", returned.error, output))
        elif returned.status:
            found.append(SessionFailure("status", str(returned.status), output))
        if status is None:
            found.append(SessionFailure("hang", "", output))
        elif status != returned.status:
            found.append(SessionFailure("exit", str(status), output))
        return tuple(found)


class Stream:
    """Splits the events into the sessions that the plan asked for."""

    def __init__(self, planned: int, observers: Sequence[Callable[[Result], None]] = ()) -> None:
        self._observers = observers
        self.sessions = [Session() for _ in range(planned)]
        self._index = self._observed = 0
        self._open = False

    @property
    def current(self) -> Session:
        return self.sessions[min(self._index, len(self.sessions) - 1)]

    def feed(self, line: bytes) -> bool:
        """False once the stream has contradicted itself."""
        event = _parse(line)
        if isinstance(event, _Observation):
            self._observed += len(line)
            if self._observed > MAX_OBSERVED_BYTES:
                self.current.contradictions.append("the run reported more observations than ohx keeps")
                return False
        problem = (
            "the events pipe carried something that is not an event" if event is None else self._take(event)
        )
        if problem:
            self.current.contradictions.append(problem[:500])
        return problem is None

    def _take(self, event: _Event) -> str | None:
        if self._index >= len(self.sessions):
            return "an event arrived after the last session"
        if isinstance(event, _Exited):
            self.current.exit_status = event.status
            self._index, self._open = self._index + 1, False
            return None
        if isinstance(event, _Session) == self._open:
            return "a session began twice" if self._open else "an event arrived before its session began"
        self._open = self.current.began = True
        problem = self.current.take(event)
        if problem is None and isinstance(event, _Finished) and event.outcome == "failed":
            for observer in list(self._observers):
                observer(self.current.results[event.id])
        return problem


def _parse(line: bytes) -> _Event | None:
    try:
        try:
            event: _Event = _DECODER.decode(line)
        except msgspec.DecodeError:
            # Only the standard library reads the lone surrogates of non-UTF-8 paths.
            event = msgspec.convert(json.loads(line), _AnyEvent | _Observation)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None
    return event
