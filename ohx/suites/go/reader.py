"""Turn the events of a run into sessions. A pass counts only in a package that reached its end."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.commands import Ending, EventReader, Reading
from ohx.core.contract import Unprotected
from ohx.core.paths import join, parent
from ohx.core.results import Interruption, Result, Session, SessionFailure, TestId
from ohx.formats import go_control
from ohx.suites.go.events import Event, Package, PackageRun, id_prefix, shortened

_EVENT = msgspec.json.Decoder(Event)
_COMPILER = re.compile(r"^(?:vet: )?(\S+\.go):(\d{1,9}):", re.MULTILINE)
_OUTPUT_LINES = 1000


class Habits(Struct, frozen=True):
    """What a module's tests did besides passing and failing. Later runs are held to those of the baseline."""

    filters: dict[str, str] = {}  # the folder of each package that reached its end -> the filters in force
    unended: tuple[str, ...] = ()  # the folders of those that did not
    rewritten: tuple[str, ...] = ()  # the locked files that they wrote to
    broken: tuple[str, ...] = ()  # those of `unended` that failed, as by a panic or a failed build
    elsewhere: tuple[str, ...] = ()  # the folders of those that left their folder before any test


class Observed(Struct, frozen=True):
    packages: dict[str, Package]  # by import path
    habits: Habits
    folder: str = ""  # of the module

    def test_files(self) -> set[str]:
        """Those that the build constraints let in."""
        return {path for package in self.packages.values() for path in package.test_files}

    def never_reached(self, session: Session, tags: str = "") -> Iterator[Unprotected]:
        """The tests of a package that built and ended early. No result names them."""
        seen, unbuilt = {each.id for each in session.results}, {each.test.name for each in session.collection}
        for package in self.packages.values():
            if package.folder in self.habits.unended and package.label not in unbuilt:
                names = (name for name in package.tests if name.startswith("Test") and name != "TestMain")
                tests = (id_prefix(package.folder, tags) + name for name in names)
                cause = f"the tests of {package.label} ended before it"
                yield from (Unprotected(test, "unfinished", cause) for test in tests if test not in seen)


class Expectation(Struct, frozen=True, kw_only=True):
    top: str
    folder: str
    nonce: str
    habits: Habits | None = None  # None at locking
    tests: Sequence[Result] = ()  # those of the baseline that were asked for
    is_filtered: bool = False  # by ohx
    tags: str = ""


class GoReader(EventReader):
    def __init__(self, expected: Expectation) -> None:
        self.expected = expected
        self._packages: dict[str, Package] = {}
        self._round: _Round | None = None
        self._sessions: list[Session] = []
        self._habits = Habits()
        self._so_far: list[Result] = []
        self._output: deque[str] = deque(maxlen=_OUTPUT_LINES)

    def feed(self, line: bytes) -> bool:
        try:
            event = _EVENT.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            event = Event("build-output", output=line.decode(errors="replace") + "\n")
        if event.about and not self._round and not self._sessions:
            self._packages[event.package] = event.about
            return True
        marks = (self.expected.nonce, *go_control.TESTS)
        if event.output and not any(mark in event.output or mark in event.test for mark in marks):
            self._output.append(event.output)
        current = self._round = self._round or _Round(self._packages, self.expected)
        if event.action == "ohx-end":
            self._sessions.append(current.session(event))
            self._habits, self._round = current.habits(event), None
        elif event.action == "build-output":
            current.built[event.import_path].append(event.output.rstrip("\n"))
        elif event.package in current.runs:
            result = current.runs[event.package].take(event)
            if result and not result.is_subtest:
                self._so_far.append(result)
        return True

    def progress(self) -> tuple[Sequence[Result], int]:
        declared = sum(len(package.tests) for package in self._packages.values())
        return self._so_far, declared

    def close(self, ending: Ending) -> Reading:
        if self._round or not self._sessions or ending.status != 0:
            current = self._round or _Round(self._packages, self.expected)
            self._sessions.append(current.cut_short(ending))
            if ending.status != 0 and not ending.limit:
                # The driver did not end by itself, so the end that was reported may not be its own.
                stop = self._sessions[-1].interruption
                self._sessions[0] = replace(self._sessions[0], interruption=stop)
        output = "".join(self._output).encode(errors="replace")[-65536:] + ending.output
        return Reading(self._sessions, Observed(self._packages, self._habits, self.expected.folder), output)


class _Round:
    """One start of `go test`."""

    def __init__(self, packages: dict[str, Package], expected: Expectation) -> None:
        self._expected = expected
        self.runs = {
            path: PackageRun(package, expected.nonce, expected.tags) for path, package in packages.items()
        }
        # By import path. What `go` says about no package, or before version 1.24, is under "".
        self.built: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=_OUTPUT_LINES))

    def session(self, end: Event) -> Session:
        results = [result for run in self.runs.values() for result in run.final_results(self._expected.top)]
        unbuilt = [run for run in self.runs.values() if self._is_unbuilt(run, end)]
        started = [run for run in self.runs.values() if run not in unbuilt]
        unended = [run for run in started if run.package.test_files and not run.is_complete]
        crashed = [run for run in unended if run.crash and run.end and run.end.action == "fail"]
        stopped = [run for run in unended if run not in crashed and self._must_end(run)]
        failures = [
            SessionFailure("error", f"panic in {run.package.label}", run.crash_text(self._expected.top))
            for run in crashed
        ]
        failures += [
            SessionFailure("status", f"1 in {run.package.label}", run.said_outside_tests())
            for run in started
            if run.end
            and run.end.action == "fail"
            and run not in (*crashed, *stopped)
            and not _has_failure(run)
        ]
        if end.status and not unbuilt and not any(run.end and run.end.action == "fail" for run in started):
            failures.append(SessionFailure("status", str(end.status), shortened(list(self.built[""]))))
        return Session(
            results=(*results, *self._unreached([*unbuilt, *crashed], results)),
            collection=tuple(self._build_failures(unbuilt)),
            interruption=_interruption(stopped[0]) if stopped else None,
            contradictions=tuple(self._contradictions(end, results)),
            failures=tuple(failures),
        )

    def cut_short(self, ending: Ending) -> Session:
        results = tuple(each for run in self.runs.values() for each in run.final_results(self._expected.top))
        last = next((each for each in reversed(results) if each.outcome == "unfinished"), None)
        test, file = (last.id, last.file) if last else (None, None)
        stop = Interruption(ending.cause, test, file, ending.last_lines, by_limit=bool(ending.limit))
        return Session(results, interruption=stop)

    def habits(self, end: Event) -> Habits:
        tested = [run for run in self.runs.values() if run.package.test_files]
        return Habits(
            {run.package.folder: run.witness.filters for run in tested if run.is_complete and run.witness},
            tuple(run.package.folder for run in tested if not run.is_complete),
            end.rewritten,
            tuple(run.package.folder for run in tested if not run.is_complete and not _passed(run)),
            tuple(run.package.folder for run in tested if self._left_its_folder(run)),
        )

    def _left_its_folder(self, run: PackageRun) -> bool:
        """From another folder, a test's relative paths lead to other data than the locked."""
        return run.started_in not in (None, join(self._expected.top, run.package.folder))

    def _is_unbuilt(self, run: PackageRun, end: Event) -> bool:
        if run.end is None:
            return bool(end.status) and not run.began
        # Before version 1.24 a failed build has no field of its own, and only `go` itself has anything to say.
        is_silent = not (run.began or run.crash or run.said_outside_tests())
        return run.end.action == "fail" and bool(run.end.failed_build or (is_silent and self.built[""]))

    def _must_end(self, run: PackageRun) -> bool:
        habits = self._expected.habits
        folder = run.package.folder
        if habits is None:
            return False
        # A package that failed at locking may go on failing, but it cannot pass without its end.
        if folder in habits.unended and not (folder in habits.broken and _passed(run)):
            return False
        # The `TestMain` of a new package may decline to run its tests, as when they need a database.
        return run.began or folder in habits.filters or "TestMain" not in run.package.tests

    def _unreached(self, broken: Sequence[PackageRun], results: Sequence[Result]) -> Iterator[Result]:
        """The failure of their package speaks for these, unless the baseline had it too."""
        habits, seen = self._expected.habits, {result.test for result in results}
        folders = {run.package.folder for run in broken}.intersection(habits.filters if habits else ())
        for test in self._expected.tests if folders else ():
            if parent(test.file) in folders and test.test not in seen:
                yield Result(test.test, test.file, "unfinished", test.line)

    def _build_failures(self, unbuilt: Sequence[PackageRun]) -> Iterator[Result]:
        for run in unbuilt:
            said = self.built[run.end.failed_build if run.end else ""] or self.built[""]
            text = shortened([line for line in said if not line.startswith("# ")][:12])
            file, line = next(iter(run.package.test_files), run.package.folder), None
            if place := _COMPILER.search(text):
                named = join(self._expected.folder, place[1]).removeprefix(self._expected.top + "/")
                file, line = (file, None) if named.startswith(("/", "../")) else (named, int(place[2]))
            yield Result(
                TestId(id_prefix("", self._expected.tags), run.package.label), file, "failed", line, text
            )

    def _contradictions(self, end: Event, results: Sequence[Result]) -> Iterator[str]:
        habits = self._expected.habits
        for run in self.runs.values():
            where, witness = run.package.label, run.witness
            if run.control in ("passed", "skipped"):
                yield f"a test that must fail was reported as {run.control} in {where}"
            # A test that the binary never began is also where `go` puts the outcome of an early exit.
            if run.unannounced and run.end:
                yield f"an outcome was printed for {run.test_id(run.unannounced[0])}, which was not running"
            if witness and witness.any_failed and not _has_failure(run):
                yield f"a test failed in {where}, and no failure was reported"
            usual = habits.filters.get(run.package.folder) if habits else None
            if witness and usual not in (None, witness.filters) and not self._expected.is_filtered:
                yield f"code in {where} set `-test.run` or `-test.skip`, which choose the tests that run"
            if (
                habits
                and self._left_its_folder(run)
                and run.package.folder in habits.filters.keys() - habits.elsewhere
            ):
                yield f"code in {where} changed the working folder before the tests began"
        # Some tests write the new output over a golden file when they fail.
        if habits and not any(result.outcome == "failed" for result in results):
            written = [path for path in end.rewritten if path not in habits.rewritten]
            yield from (f"the locked file {path} was written to while the tests ran" for path in written[:3])


def _passed(run: PackageRun) -> bool:
    """When a binary exits with 0 in a test, the package has no outcome of its own."""
    return run.end.action == "pass" if run.end else run.began


def _has_failure(run: PackageRun) -> bool:
    return any(result.outcome == "failed" for result in run.results.values())


def _interruption(run: PackageRun) -> Interruption:
    last = run.results.get(run.last)
    cause = f"the tests of {run.package.label} did not reach their end"
    if last and last.outcome == "unfinished":
        return Interruption(cause, last.id, last.file, run.said_outside_tests())
    return Interruption(cause, detail=run.said_outside_tests())
