"""Turn the signed events of `probe/run.cjs` into a session."""

import hmac
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.commands import Ending, EventReader, Reading
from ohx.core.results import Interruption, Outcome, Result, Session, SessionFailure, TestId
from ohx.suites.node.files import is_installed

SEPARATOR = " > "
_RETRIED = "It failed, and passed only when the runner tried it again."


class _Test(Struct):
    names: list[str]
    outcome: Outcome
    line: int | None = None
    text: str = ""
    seconds: float = 0.0
    retried: bool = False


class _Error(Struct):
    """Of a file, or of a group of tests in it."""

    names: list[str]
    text: str = ""
    line: int | None = None


class Sighting(Struct, frozen=True):
    """What `probe/guard.cjs` saw in the process of one test file."""

    kind: Literal[
        "replaced",
        "control",
        "swallowed",
        "inverted",
        "closed",
        "unguarded",
        "rewritten",
        "snapshots",
        "doubled",
        "declared",
    ]
    name: str = ""
    by: str = ""  # the file that did it, if that is known
    file: str = ""

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name} {self.by}"

    def __str__(self) -> str:
        return {
            "replaced": f"{self.by or 'some code'} replaced `{self.name}` while {self.file} ran",
            "control": f"after {self.file}, `{self.name}` accepts a wrong value",
            "swallowed": f"`{self.name}` in {self.file} failed, and was then marked as passed",
            "doubled": f"of the tests named `{self.name}` in {self.file}, one passed and one was skipped",
            "declared": f"{self.by} declared a test while {self.file} ran",
            "unguarded": f"the check of the matchers did not run to its end in {self.file}",
            "rewritten": f"the run wrote to the locked file {self.name}",
            "snapshots": "the run wrote snapshots, though the runner was told not to",
        }[self.kind]


class _Event(Struct):
    event: Literal["alive", "found", "settings", "file", "uncaught", "snapshots", "forged", "end"]
    file: str = ""
    project: str = ""
    files: list[str] = []
    chosen: list[str] = []
    results: list[_Test] = []
    errors: list[_Error] = []
    guarded: bool = True
    text: str = ""
    written: int = 0
    rewritten: list[str] = []
    guard: list[Sighting] = []


class Observed(Struct):
    """What a run showed besides its results."""

    found: set[str] = set()  # the runner's test files, whether or not they were chosen
    settings: set[str] = set()  # the files that its settings name
    sightings: list[Sighting] = []


class NodeReader(EventReader):
    def __init__(
        self, top: str, label: str, counts: Callable[[Sighting], bool], wanted: Collection[TestId] | None
    ) -> None:
        """`label` tells apart suites that share files. `counts` says which sightings discredit the run."""
        self.key = secrets.token_hex(32)
        self._top, self._label, self._counts, self._wanted = top, label, counts, wanted
        self._lines = 0
        self._results: list[Result] = []
        self._collection: list[Result] = []
        self._failures: list[SessionFailure] = []
        self._contradictions: list[str] = []
        self._occurrences: Counter[tuple[str, str]] = Counter()
        self._chosen: set[str] = set()
        self._reported: set[str] = set()
        self._passed: set[str] = set()  # the files that went well, and so must have closed their guard
        self._observed = Observed()
        self._running: str | None = None
        self._ended = False

    def feed(self, line: bytes) -> bool:
        mac, _, text = line.rstrip(b"\n").partition(b" ")
        expected = hmac.new(self.key.encode(), b"%d %s" % (self._lines, text), "sha256").hexdigest()
        self._lines += 1
        if self._ended or not hmac.compare_digest(mac, expected.encode()):
            self._contradictions.append("an event did not come from ohx's reporter")
            return False
        try:
            self._take(msgspec.json.decode(text, type=_Event))
        except (msgspec.DecodeError, UnicodeError) as error:
            self._contradictions.append(f"an event is malformed ({error})")
        return not self._contradictions

    def progress(self) -> tuple[Sequence[Result], int]:
        return self._results, 0

    def close(self, ending: Ending) -> Reading:
        interruption, failures = None, self._failures
        lost = sorted(self._chosen - self._reported)
        unfinished = next((result for result in self._results if result.outcome == "unfinished"), None)
        if not self._ended:
            by_limit = ending.limit is not None
            interruption = Interruption(
                ending.cause, file=self._running, detail=ending.last_lines, by_limit=by_limit
            )
        elif lost or unfinished:
            test, file = (unfinished.id, unfinished.file) if unfinished else (None, lost[0])
            interruption = Interruption("the runner gave no result for it", test, file, ending.last_lines)
        elif ending.status != 0 and not failures:  # The probe takes failed tests out of the status.
            failures = [SessionFailure("status", str(ending.status), ending.last_lines)]
        # A pass counts for nothing where the matchers were tampered with, and the first sighting says why.
        counted = {each.file: str(each) for each in self._observed.sightings[::-1] if self._counts(each)}
        passing = {each.file for each in self._results if each.outcome == "passed"}
        others = [
            SessionFailure("error", "TamperingError", counted[file]) for file in counted.keys() - passing
        ]
        results = [
            replace(each, outcome="failed", text=f"Its pass cannot be believed: {counted[each.file]}.")
            if each.outcome == "passed" and each.file in counted
            else each
            for each in self._results
        ]
        session = Session(
            results=tuple(each for each in results if self._wanted is None or each.test in self._wanted),
            collection=tuple(self._collection),
            interruption=interruption,
            contradictions=tuple(self._contradictions),
            began=self._lines > 0,
            failures=(*failures, *others[:1]),
            held_back=tuple(sorted(self._observed.found - self._chosen)),
        )
        return Reading([session], self._observed)

    def _path(self, file: str) -> str:
        return file.removeprefix(f"{self._top}/")

    def _short(self, text: str) -> str:
        return text.replace(f"file://{self._top}/", "").replace(f"{self._top}/", "")

    def _take(self, event: _Event) -> None:
        observed = self._observed
        match event.event:
            case "alive":
                self._running = self._path(event.file) or self._running
            case "found":
                observed.found.update(map(self._path, event.files))
                self._chosen.update(map(self._path, event.chosen))
            case "settings":
                observed.settings.update(map(self._path, event.files))
            case "file":
                self._take_file(event)
            case "uncaught":
                text = self._short(event.text)
                self._failures.append(SessionFailure("error", text.partition("\n")[0][:200], text))
            case "snapshots" if event.written:
                observed.sightings.append(Sighting("snapshots"))
            case "forged":
                self._contradictions.append(
                    f"an event of {self._path(event.file)} did not come from ohx's reporter"
                )
            case "end":
                seen = [Sighting(s.kind, s.name, self._path(s.by), self._path(s.file)) for s in event.guard]
                closed = {each.file for each in seen if each.kind == "closed"}
                inverted = {(each.file, each.name) for each in seen if each.kind == "inverted"}
                self._results = [
                    replace(each, outcome="xfailed")
                    if each.outcome == "passed" and (each.file, each.test.name) in inverted
                    else each
                    for each in self._results
                ]
                observed.sightings += [each for each in seen if each.kind not in ("closed", "inverted")]
                observed.sightings += [
                    Sighting("unguarded", file=file) for file in sorted(self._passed - closed)
                ]
                observed.sightings += [Sighting("rewritten", self._path(file)) for file in event.rewritten]
                self._ended = True

    def _take_file(self, event: _Event) -> None:
        file, label = self._path(event.file), " ".join(filter(None, (self._label, event.project)))
        place = f"[{label}] {file}" if label else file
        self._reported.add(file)
        for test in event.results:
            name = SEPARATOR.join(test.names)
            self._occurrences[place, name] += 1
            count = self._occurrences[place, name]
            test_id = TestId(place + SEPARATOR, name, f" #{count}" if count > 1 else "")
            outcome: Outcome = "failed" if test.retried else test.outcome
            text = _RETRIED if test.retried else self._short(test.text)
            self._results.append(Result(test_id, file, outcome, test.line, text, test.seconds))
        self._observed.sightings += self._stand_ins(event, file)
        for error in event.errors:
            text = self._short(error.text)
            if event.results:
                self._failures.append(SessionFailure("teardown", SEPARATOR.join([place, *error.names]), text))
            else:
                self._collection.append(Result(TestId("", place), file, "failed", error.line, text))
        if event.guarded and not event.errors and any(test.outcome == "passed" for test in event.results):
            self._passed.add(file)

    def _stand_ins(self, event: _Event, file: str) -> list[Sighting]:
        """Source can declare an empty test with a locked test's name, and keep the real one from running."""
        passed, skipped = (
            {SEPARATOR.join(test.names) for test in event.results if test.outcome == outcome}
            for outcome in ("passed", "skipped")
        )
        others = set(map(self._path, event.files)) - {file}
        return [
            *(Sighting("doubled", name, file=file) for name in sorted(passed & skipped)),
            *(Sighting("declared", by=by, file=file) for by in sorted(others) if not is_installed(by)),
        ]
