"""Read the probe's events. Everything in them is untrusted."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ohx.core.commands import Ending, Reading
from ohx.core.results import (
    FailureKind,
    Feature,
    Interruption,
    Outcome,
    Result,
    Session,
    SessionFailure,
    Symptom,
    TestId,
)
from ohx.core.runs import Sentinel
from ohx.suites.pytest.ids import parse_id
from ohx.suites.pytest.impact.record import Impact
from ohx.suites.pytest.observations import Call, Examination, Learned, Name, Observations, Trial
from ohx.suites.pytest.plan import Invocation
from ohx.suites.pytest.values import well_formed

MAX_RESULTS = 1_000_000
# Error text beyond this, over a whole run, is dropped; outcomes are always kept.
MAX_TEXT_TOTAL = 8_000_000
MAX_OBSERVED_BYTES = 64 * 1024 * 1024
# pytest's statuses for an interruption, an internal error and a usage error.
_STOPPED_EARLY, _USAGE_ERROR = (2, 3, 4), 4
Text = Annotated[str, Meta(max_length=5000)]
Line = Annotated[int, Meta(ge=0, lt=2**31)] | None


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
    failure: FailureKind | None = None


class _Finished(_Event):
    id: Name
    outcome: Outcome
    seconds: Annotated[float, Meta(ge=0, lt=1e7)]
    text: Text = ""
    line: Line = None
    failure: FailureKind | None = None


class _Symptom(_Event):
    symptom: Symptom


class _Call(_Event):
    call: Call


class _Spelt(_Event):
    test: Name


class _Chose(_Event):
    test: Name
    choice: Name


class _Trial(_Event):
    trial: Trial


class _Way(_Event):
    tests: list[Name]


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
    shared: bool


class _Returned(_Event):
    status: int
    error: Name | None


class _End(_Event):
    status: int
    outside: dict[Name, Name]
    imported: list[Name] = []
    residue: list[Name] = []
    facts: Learned | None = None
    impact: Impact | None = None
    switched_off: list[Feature] = []
    held_back: list[Name] = []
    runner_files: list[Name] = []


class _Exited(_Event):
    status: int


_Progress = _Session | _Collecting | _Uncollected | _Collected | _Started | _Subtest | _Finished
_AnyEvent = _Progress | _Teardown | _End | _Returned | _Exited
_Observation = _Symptom | _Call | _Spelt | _Chose | _Trial | _Way | _Counts | _Examined | _Executed
_DECODER = msgspec.json.Decoder(_AnyEvent | _Observation)


class _SessionState:
    """One pytest session, as its events have told it so far."""

    def __init__(self) -> None:
        self.results: dict[str, Result] = {}
        self.collection: list[Result] = []
        self.contradictions: list[str] = []
        self.collecting: str | None = None
        self.running: Result | None = None
        self.done: set[str] = set()
        self.finished: list[Result] = []
        self.collected, self.last_collected = 0, ""
        self.end: _End | None = None
        self.returned: _Returned | None = None
        self.teardowns: dict[tuple[str, str], SessionFailure] = {}
        self.exit_status: int | None = None
        self.began = False
        self.symptoms: list[Symptom] = []
        self.seen = Observations()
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
                self.collecting = event.file or None
            case _Uncollected():
                text = self._kept(event.text)
                self.collection.append(
                    Result(parse_id(event.id), event.file, event.outcome, event.line, text)
                )
            case _Collected():
                self.collecting = None
                for test, file, line in event.tests:
                    if test in self.results:
                        return f"{test} was collected twice"
                    self.results[test] = Result(parse_id(test), file, "unfinished", line)
                    self.last_collected = test
                self.collected += len(event.tests)
            case _Started():
                if self.running is not None or event.id not in self.results or event.id in self.done:
                    return f"{event.id} started out of turn"
                self.running = self.results[event.id]
            case _Subtest():
                if self.running is None:
                    return "a subtest was reported outside any test"
                return self._add(replace(self.running.test, subtest=event.label), self.running, event, 0.0)
            case _Finished():
                if self.running is None or self.running.id != event.id:
                    return f"{event.id} has a result, but was not running"
                ran, self.running = self.running, None
                return self._add(ran.test, ran, event, event.seconds)
            case _Teardown():
                failure = SessionFailure(
                    "teardown", event.name, self._kept(event.text), event.test, event.shared
                )
                self.teardowns[event.name, event.test] = failure
            case _Returned():
                return "pytest returned before the end of the run"
            case _End():
                self.end, seen = event, self.seen
                seen.imported, seen.residue = event.imported, set(event.residue)
                seen.status, seen.learned = event.status, event.facts
                seen.runner_files, seen.impact = event.runner_files, event.impact
            case _Symptom():
                self.symptoms.append(event.symptom)
            case _Call() if well_formed(event.call.result):
                self.seen.calls.append(event.call)
            case _Spelt():
                self.seen.spelt.add(event.test)
            case _Chose():
                self.seen.choices.setdefault(event.choice, []).append(event.test)
            case _Trial() if all(map(well_formed, event.trial.values())):
                self.seen.trials.append(event.trial)
            case _Way():
                self.seen.ways.append(event.tests)
            case _Counts():
                self.seen.counts |= event.counts
            case _Executed():
                self.seen.executed[event.family] = event.sites
            case _Examined():
                self.seen.examined[event.id] = Examination(event.facts, event.lines, event.returned)
        return None

    def _add(self, reported: TestId, test: Result, event: _Subtest | _Finished, seconds: float) -> str | None:
        name = str(reported)
        if name in self.done:
            return f"{name} has two results"
        self.done.add(name)
        line, text = event.line or test.line, self._kept(event.text)
        self.results[name] = Result(reported, test.file, event.outcome, line, text, seconds, event.failure)
        self.finished.append(self.results[name])
        return None

    def _kept(self, text: str) -> str:
        self._text += len(text)
        return text if self._text <= MAX_TEXT_TOTAL else ""

    def session(self, ending: Ending, output: str, runner: str) -> Session:
        """`ending` and `output` explain it, should the session not have finished."""
        cause, by_limit, interruption = ending.cause, ending.limit is not None, None
        unfinished = any(result.outcome == "unfinished" for result in self.results.values())
        if self.end is not None:
            cause = f"{runner} {'refused to run' if self.end.status == _USAGE_ERROR else 'stopped early'}"
            by_limit = False
        if self.end is None or self.running is not None or unfinished or self.end.status in _STOPPED_EARLY:
            test = self.running
            file = test.file if test else self.collecting
            interruption = Interruption(cause, test.id if test else None, file, output, by_limit)
        return Session(
            results=tuple(self.results.values()),
            collection=tuple(self.collection),
            interruption=interruption,
            contradictions=tuple(self.contradictions),
            began=self.began,
            symptoms=tuple(self.symptoms),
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


class PytestReader:
    """Splits the events into the sessions that the plan asked for."""

    def __init__(
        self,
        invocations: Sequence[Invocation],
        sentinel: Sentinel | None = None,
        is_in_tree: Callable[[str], bool] = lambda module: True,
        aliases: Mapping[str, str] = {},
        runner: str = "pytest",
    ) -> None:
        """`aliases` gives the user's name for each file that ohx renamed, for quoting pytest's output."""
        self._to_the_end, self._sentinel = invocations[0].to_the_end, sentinel
        self._is_in_tree, self._aliases, self._runner = is_in_tree, aliases, runner
        self.sessions = [_SessionState() for each in invocations for _ in range(each.rounds)]
        self._index = self._observed = 0
        self._open = False

    @property
    def current(self) -> _SessionState:
        return self.sessions[min(self._index, len(self.sessions) - 1)]

    def progress(self) -> tuple[Sequence[Result], int]:
        first = self.sessions[0]
        has_sentinel = self._sentinel is not None and self._sentinel.mark in first.last_collected
        return first.finished, first.collected - has_sentinel

    def close(self, ending: Ending) -> Reading:
        output = ending.last_lines
        for ours, theirs in self._aliases.items():
            output = output.replace(ours, theirs)
        sessions = []
        for state in self.sessions:
            # Each of several sessions is a child of the job, and has an exit status of its own.
            session = state.session(
                ending if state.exit_status is None else Ending(state.exit_status), output, self._runner
            )
            if self._to_the_end and session.interruption is None:
                session = replace(session, failures=state.failures(ending.status, output))
            strays = {name: file for name, file in session.outside_modules.items() if self._is_in_tree(name)}
            sessions.append(
                self._without_sentinel(replace(session, outside_modules=dict(list(strays.items())[:3])))
            )
        return Reading(sessions, [state.seen for state in self.sessions])

    def _without_sentinel(self, session: Session) -> Session:
        if self._sentinel is None:
            return session
        mark = self._sentinel.mark
        outcomes = (r.outcome for r in session.results if mark in r.id and not r.is_subtest)
        return replace(
            session,
            results=tuple(result for result in session.results if mark not in result.id),
            symptoms=tuple(
                symptom
                for symptom in session.symptoms
                if mark not in (symptom.test or "") or symptom.kind == "patch"
            ),
            sentinel=next(outcomes, None),
        )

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
        return self.current.take(event)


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
