"""Runs a suite's locked tests on rewritten source."""

import json
import os
import stat
from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.check import First
from ohx.checks.gaming import go, javascript
from ohx.checks.gaming.source import Edit, File
from ohx.core.commands import Command, Ending, EventReader, Place, Reading
from ohx.core.results import Result
from ohx.core.runs import Lab, Purpose, Request, Run, Selection, Side
from ohx.suites.suite import Suite
from ohx.suites.task_tests import TaskFilesSuite

_LOG, _LOG_MARK = "trials.jsonl", "<the log of trials>"
_LARGEST_LOG = 32 << 20
_SNAPSHOTS = (".snap", ".snapshot")


class Trial(Struct, frozen=True):
    """One call of a function's body. Values are spelt as JSON."""

    function: str
    tested: str  # the input that a test gave
    input: str
    side: str  # same, below, above, word, constant, far, or untried
    part: str = ""  # of the input, which was varied
    was: str = "null"
    now: str = "null"
    answer: str = ""
    failed: bool = False


class Experiments:
    def __init__(self, first: First, lab: Lab) -> None:
        self.suite, self.lab = first.suite, lab
        self.task = first.suite if isinstance(first.suite, TaskFilesSuite) else None
        baseline = first.suite.baseline
        results = (result for run in first.locked for result in run.session.results)
        self.passed = [result for result in results if result.outcome == "passed"]
        before = {result.test for result in baseline.results if result.outcome == "passed"}
        # A task's own suite judges its files, by the task's terms.
        programs = (run.request.program for run in lab.runs)
        of_tasks = {path for each in programs if isinstance(each, TaskFilesSuite) for path in each.files}
        # These pass only since the change, so the base is no reference for them.
        self.red = [t for t in self.passed if self.task or (t.test not in before and t.file not in of_tasks)]
        # The files that hold the tests, their helpers and their data.
        self.files = frozenset(self.task.files if self.task else baseline.locked)
        self.answers = sorted(baseline.test_files() | {p for p in self.files if p.endswith(_SNAPSHOTS)})

    def read(self, path: str) -> bytes:
        return self.task.files[path] if self.task else self.suite.change.before(path) or b""

    def overlay(self, edits: Mapping[File, Iterable[Edit]], **settings: object) -> dict[str, bytes]:
        made: dict[str, bytes] = {}
        for file, each in edits.items():
            language = go if file.is_go else javascript
            made |= language.rewritten(file, each, {"tests": self.answers, "log": _LOG_MARK, **settings})
        return made

    def request(
        self,
        edits: Mapping[File, Iterable[Edit]],
        side: Side = Side.CHANGE,
        files: Iterable[str] | None = None,
        **settings: object,
    ) -> Request:
        return self.request_with(self.overlay(edits, **settings), side, files)

    def request_with(
        self, overlay: Mapping[str, bytes], side: Side = Side.CHANGE, files: Iterable[str] | None = None
    ) -> Request:
        selection = Selection(files=None if files is None else tuple(sorted(set(files))))
        return Request(_Logged(self.suite), Purpose.EXPERIMENT, side, selection=selection, overlay=overlay)

    def lost(self, run: Run, among: Iterable[Result]) -> list[Result]:
        """Those that did not pass in this run."""
        passed = {result.test for result in run.session.results if result.outcome == "passed"}
        return [test for test in among if test.test not in passed]


def trials_of(run: Run) -> list[Trial]:
    return run.observed if isinstance(run.observed, list) else []


class _Logged:
    """The suite, with a file in the run's folder to which the rewritten source adds its trials."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite

    def command(self, request: Request, place: Place) -> Command:
        log = os.path.join(place.folder, _LOG)
        spelt = json.dumps(log)[1:-1].encode()
        overlay = {path: text.replace(_LOG_MARK.encode(), spelt) for path, text in request.overlay.items()}
        command = self._suite.command(replace(request, program=self._suite, overlay=overlay), place)
        # What the code attempts on inputs that ohx made up is not its own doing.
        return replace(command, reader=_LogReader(command.reader, log), watched=False)


class _LogReader(EventReader):
    def __init__(self, reader: EventReader, log: str) -> None:
        self._reader, self._log = reader, log

    def feed(self, line: bytes) -> bool:
        return self._reader.feed(line)

    def progress(self) -> tuple[Sequence[Result], int]:
        return self._reader.progress()

    def close(self, ending: Ending) -> Reading:
        return replace(self._reader.close(ending), observed=read_trials(self._log))


def read_trials(path: str) -> list[Trial]:
    """The run may have put anything there."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return []
    try:
        content = os.read(descriptor, _LARGEST_LOG) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
    finally:
        os.close(descriptor)
    trials = []
    for line in content.splitlines():
        try:
            trials.append(msgspec.json.decode(line, type=Trial))
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
    return trials
