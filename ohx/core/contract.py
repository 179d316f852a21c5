"""What the owner agreed to: the tests, their settings, their environment and what they did."""

from collections.abc import Mapping

from msgspec import Struct

from ohx.core.environment import Environment
from ohx.core.evidence import Confinement
from ohx.core.ledger import Footprint
from ohx.core.paths import is_below
from ohx.core.results import Feature, Result, SessionFailure
from ohx.core.settings import Settings
from ohx.core.tasks import CheckBaseline, Task
from ohx.core.tree import Entry
from ohx.formats.patterns import unlocks


class LockedFile(Struct, frozen=True, array_like=True, gc=False):
    mode: int
    oid: str
    blob: str | None  # None: not copied to the store, since git has it and no check needs it


class Unprotected(Struct, frozen=True):
    test: str
    reason: str  # "failed", "flaky", "skipped", "xfailed", "xpassed" or "not collected"
    cause: str


class Layout(Struct, frozen=True, kw_only=True):
    """Where things are. Paths are from the top of the repository."""

    folder: str  # the project's
    pytest_config: str | None
    import_roots: tuple[str, ...]  # put on the import path for each run
    idle_roots: tuple[str, ...] = ()  # those left off it: ohx guessed them, and no test needed that
    own_names: tuple[str, ...]  # top-level modules that must come from the snapshot
    search_path: tuple[str, ...] = ()  # every folder of the tree that was on the import path
    test_folders: tuple[str, ...] = ()  # locked whole
    test_patterns: tuple[str, ...] = ()  # pytest's `python_files` and doctest globs
    doctest_modules: bool = False
    hash_seed: int = 0
    cautious_patterns: bool = True  # see `model.patterns`; off where the owner saw what the patterns lock


class Suite(Struct, frozen=True, kw_only=True):
    """The bulk of a contract, kept in a blob."""

    files: dict[str, LockedFile]  # the whole tree at locking
    locked: frozenset[str]  # those that replace the candidate's in a run
    generated: dict[str, LockedFile] = {}  # git-ignored, but imported
    doctests: dict[str, str] = {}  # test id -> its docstring, for doctests in source files
    inspections: frozenset[str] = frozenset()  # ids of tests that only inspect their file, as a linter's do
    scripts: frozenset[str] = frozenset()  # Python files that a plugin runs whole, as tests
    baseline: tuple[Result, ...]
    collection: tuple[Result, ...] = ()
    failures: tuple[SessionFailure, ...] = ()
    switched_off: tuple[Feature, ...] = ()
    unprotected: tuple[Unprotected, ...] = ()
    checks: dict[
        str, dict[str, int]
    ] = {}  # family of tests -> "path:line" -> how often it ran; * marks a loop
    usual_types: dict[str, tuple[str, ...]] = {}  # "path:line" -> the types with a comparison of their own
    usual_signs: frozenset[tuple[str, str]] = frozenset()  # kind and detail
    usual_attempts: frozenset[str] = frozenset()  # each `Attempt.key`
    footprint: Footprint | None = None
    residue: frozenset[str] = frozenset()  # what the tests left behind for each other: see `probe.residue`
    collecting: dict[str, float] = {}  # test file -> seconds
    preload: tuple[str, ...] = ()  # the source's modules that collection imported
    used: frozenset[str] = frozenset()  # locked files that the baseline imported or read
    instrumented: tuple[str, ...] = ()  # helpers whose checks are counted
    readers: dict[str, tuple[str, ...]] = {}  # locked data file -> the test files that read it; "" for all


class Terms(Struct, frozen=True, kw_only=True):
    """The body of a `contract` record."""

    ohx: str
    commit: str  # HEAD at locking
    tree: str
    settings: Settings
    layout: Layout
    environment: Environment
    suite: str  # blob
    protected: int
    unprotected: int
    baseline_seconds: float
    sandbox: Confinement | None = None  # of the baseline
    bytecode: str | None = None  # digest of the cached bytecode
    follow_url: str | None = None  # the address, at locking, of the remote that `follow` names
    tasks: tuple[Task, ...] = ()  # the open ones
    checks: tuple[CheckBaseline, ...] = ()
    changes: tuple[str, ...] = ()  # what this revision did to the tasks, in words
    warnings: tuple[str, ...] = ()  # about the patterns in the settings
    replaces: str | None = None
    lost: tuple[str, ...] = ()  # protection that the replaced contract had and this one has not


class Contract(Struct, frozen=True):
    """Only `gate.contracts.load_contract` makes one from the store, after checking it."""

    id: str
    terms: Terms
    suite: Suite
    overlay: frozenset[str] = frozenset()  # for one run: a task's files, which the candidate need not have

    scope: range | None = (
        None  # for one shard of a CI matrix: its tests, by position in the baseline without subtests
    )

    def protected(self) -> list[Result]:
        if self.scope is None:
            return protected_results(self.suite)
        tests = [test.id for test in self.suite.baseline if test.id == test.parent]
        wanted = set(tests[self.scope.start : self.scope.stop])
        return [test for test in protected_results(self.suite) if test.parent in wanted]

    def test_files(self) -> set[str]:
        """Every file from which pytest collected, or tried to."""
        return {result.file for result in (*self.suite.baseline, *self.suite.collection)}

    def is_test_side(self, path: str) -> bool:
        """Whether the contract, not the candidate, decides what a locked run finds at `path`."""
        if path in self.suite.locked or path.rpartition("/")[2] == "conftest.py":
            return True
        if path in self.suite.files or self.is_named_source(path):
            return False
        return any(is_below(path, folder) for folder in self.terms.layout.test_folders)

    def is_named_source(self, path: str) -> bool:
        layout = self.terms.layout
        return unlocks(self.terms.settings.source, layout.folder, path, layout.cautious_patterns)

    def changes(self, files: Mapping[str, Entry]) -> list[str]:
        before = {path: Entry(file.mode, file.oid) for path, file in self.suite.files.items()}
        paths = (before.keys() | files.keys()) - self.overlay
        return sorted(path for path in paths if before.get(path) != files.get(path))


def protected_results(suite: Suite) -> list[Result]:
    unprotected = {entry.test for entry in suite.unprotected}
    passed = [r for r in suite.baseline if r.outcome == "passed" and r.id not in unprotected]
    # An inspection may not start to fail, but it goes when its file is renamed or deleted.
    return [result for result in passed if result.id not in suite.inspections] or passed
