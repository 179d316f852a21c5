"""The events of `go test -json` and of the driver, and what they say about one package."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.paths import name
from ohx.core.results import FailureKind, Outcome, Result, TestId
from ohx.formats import go_control

OUTCOMES: dict[str, Outcome] = {"pass": "passed", "skip": "skipped", "fail": "failed"}
# A name can run twice, as when a package and its external tests both declare it. The worse outcome counts.
_WORST_LAST = ("passed", "skipped", "unfinished", "failed")
_FRAMING = re.compile(r"\s*(=== [A-Z]+ |--- (PASS|FAIL|SKIP): )|(PASS|FAIL)$|(FAIL|ok  |\?   )\t")
_CRASH = ("panic: ", "fatal error: ")
_KEPT_LINES, _SHOWN_LINES, _LONGEST_TEXT = 200, 12, 2000


class Package(Struct, frozen=True):
    """As `go list` saw it, before any of the project's code ran. Paths are from the top of the repository."""

    folder: str
    test_files: tuple[str, ...] = ()
    tests: dict[str, tuple[str, int]] = {}  # function -> its file and line
    imports: tuple[str, ...] = ()
    test_imports: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return f"./{self.folder}" if self.folder else "the top package"


class Event(Struct, frozen=True, rename="pascal", gc=False):
    action: str
    package: str = ""
    test: str = ""
    output: str = ""
    elapsed: float = 0.0
    import_path: str = ""  # of what is being built
    failed_build: str = ""
    # The driver's own.
    about: Package | None = None
    status: int = 0
    rewritten: tuple[str, ...] = ()


class Witness(Struct, frozen=True):
    """What `go_control.go` saw from inside, after all the tests."""

    any_failed: bool
    filters: str


class PackageRun:
    """One start of a package's test binary."""

    def __init__(self, package: Package, nonce: str, tags: str = "") -> None:
        self.package, self._nonce, self._tags = package, nonce, tags
        self.results: dict[str, Result] = {}  # by Go's name of the test
        self.running: Counter[str] = Counter()
        self.unannounced: list[str] = []  # the tests with an outcome that no start preceded
        self.end: Event | None = None
        self.began = False
        self.control: Outcome | None = None
        self.witness: Witness | None = None
        self.started_in: str | None = None  # the working folder once the package's `init` had run
        self.crash: list[str] = []
        self.last = ""  # the test that was heard of last
        self._printed: dict[str, deque[str]] = {}

    def take(self, event: Event) -> Result | None:
        test = event.test
        self.began |= bool(test)
        if event.action == "output":
            self._print(event)
        elif not test:
            self.end = event if event.action in OUTCOMES else self.end
        elif self._nonce in test or test in go_control.TESTS:
            if test.endswith("MustFail") and event.action in OUTCOMES and self.control != "passed":
                self.control = OUTCOMES[event.action]
        elif event.action == "run":
            self.running[test] += 1
            self.last = test
        elif event.action in OUTCOMES:
            if self.running[test] > 0:
                self.running[test] -= 1
            else:
                self.unannounced.append(test)
            return self._record(test, OUTCOMES[event.action], event.elapsed)
        return None

    @property
    def is_complete(self) -> bool:
        return bool(self.end and self.witness and self.control and not self.running.total())

    def final_results(self, top: str) -> Iterator[Result]:
        for test in +self.running:
            self._record(test, "unfinished", 0.0)
        if self.end is None and self.last:
            # When a binary exits with 0 in a test, `go` gives the package's pass to that test.
            self._record(self.last, "unfinished", 0.0)
        for test, result in self.results.items():
            yield result if result.outcome == "passed" else self._explained(test, result, top)

    def said_outside_tests(self) -> str:
        return shortened(list(self._printed.get("", ())))

    def crash_text(self, top: str) -> str:
        """The message, and the frames that are in the tree."""
        frames = (line.strip().partition(" +0x")[0] for line in self.crash if line.startswith(f"\t{top}/"))
        return shortened([*self.crash[:1], *(f"at {frame.removeprefix(top + '/')}" for frame in frames)])

    def test_id(self, test: str) -> TestId:
        function, slash, subtest = test.partition("/")
        return TestId(
            id_prefix(self.package.folder, self._tags), function, subtest=subtest if slash else None
        )

    def _print(self, event: Event) -> None:
        line = event.output.rstrip("\n")
        if self._nonce in line:
            if seen := re.fullmatch(rf"ohx{self._nonce} failed=(\w*) filters=(.*)", line):
                failed = seen[1] == "true" or bool(self.witness and self.witness.any_failed)
                self.witness = Witness(failed, seen[2].replace(self._nonce, ""))
            elif seen := re.fullmatch(rf"ohx{self._nonce} folder=(.*)", line):
                self.started_in = seen[1]
        elif line.startswith(_CRASH):
            self.crash = [line]
        elif self.crash:
            self.crash += [line] if len(self.crash) < _KEPT_LINES else []
        elif line and not _FRAMING.match(line):
            self._printed.setdefault(event.test, deque(maxlen=_KEPT_LINES)).append(line)

    def _record(self, test: str, outcome: Outcome, seconds: float) -> Result:
        earlier = self.results.get(test)
        if earlier is None or _WORST_LAST.index(outcome) > _WORST_LAST.index(earlier.outcome):
            unknown = (next(iter(self.package.test_files), self.package.folder), None)
            file, line = self.package.tests.get(test.partition("/")[0], unknown)
            # A subtest's time is part of its parent's.
            self.results[test] = Result(
                self.test_id(test), file, outcome, line, "", seconds * ("/" not in test)
            )
        if self.results[test].outcome == "passed":
            self._printed.pop(test, None)
        return self.results[test]

    def _explained(self, test: str, result: Result, top: str) -> Result:
        lines = list(self._printed.get(test, ()))
        if self.crash and result.outcome != "skipped" and (self.last + "/").startswith(test + "/"):
            lines += self.crash_text(top).splitlines()
        text = shortened(lines)
        place = re.search(rf"(?:^|[\s/]){re.escape(name(result.file))}:(\d{{1,9}})", text)
        line = int(place[1]) if place else result.line
        kind: FailureKind = "error" if self.crash else "assertion"
        return replace(result, line=line, text=text, failure=kind if result.outcome == "failed" else None)


def id_prefix(folder: str, tags: str = "") -> str:
    """The tags tell a test from its namesake in the module's plain suite."""
    return f"[{tags}] " * bool(tags) + f"{folder}::" * bool(folder)


def shortened(lines: Sequence[str]) -> str:
    return "\n".join(line.removeprefix("    ") for line in lines[-_SHOWN_LINES:])[:_LONGEST_TEXT]
