"""What the owner agreed to: the tests, their settings, their environment and what they did."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.environment import Environment
from ohx.core.evidence import Confinement
from ohx.core.frameworks import Framework
from ohx.core.hints import Hint
from ohx.core.ledger import Footprint
from ohx.core.results import Result, SessionFailure
from ohx.core.settings import Settings
from ohx.core.suites import IdleSuite, SuiteSettings
from ohx.core.tasks import CheckBaseline, Task
from ohx.core.toolchains import Need, Toolchain
from ohx.core.tree import Entry, LockedFile


class Unprotected(Struct, frozen=True):
    test: str
    reason: Literal[
        "failed", "flaky", "skipped", "xfailed", "xpassed", "unfinished", "not collected", "replaced"
    ]
    cause: str


class Layout(Struct, frozen=True, kw_only=True):
    """Where things are. Paths are from the top of the repository."""

    folder: str  # the project's, or that in which one of several suites starts
    pytest_config: str | None
    framework: Framework = Framework()
    import_roots: tuple[str, ...]  # put on the import path for each run
    idle_roots: tuple[str, ...] = ()  # those left off it: ohx guessed them, and no test needed that
    own_names: tuple[str, ...]  # top-level modules that must come from the tree
    search_path: tuple[str, ...] = ()  # every folder of the tree that was on the import path
    test_folders: tuple[str, ...] = ()  # locked whole
    test_patterns: tuple[str, ...] = ()  # pytest's `python_files` and doctest globs
    doctest_modules: bool = False
    hash_seed: int = 0  # of the baseline, and of plugins that shuffle tests
    cautious_patterns: bool = True  # see `formats.patterns`; off where the owner saw what the patterns lock

    # For one of several suites.
    project: str | None = None  # the project's folder
    label: str = ""  # begins the id of each of its tests
    config_start: str | None = None  # where its arguments make the runner look for settings, or their file
    left_out: tuple[str, ...] = ()  # the tests that another suite runs, each named from the top

    @property
    def project_folder(self) -> str:
        """The patterns of the settings are relative to it."""
        return self.folder if self.project is None else self.project


class SuiteTerms(Struct, frozen=True, kw_only=True):
    """For one of several suites, what takes the place of the project's layout and settings."""

    name: str  # empty for the suite that the runner finds by itself
    origin: str = ""  # says where it was found, unless the settings list it
    asked: SuiteSettings
    layout: Layout
    settings: Settings


class Baseline(Struct, frozen=True, kw_only=True):
    """What one suite did when it was locked."""

    locked: frozenset[str] = frozenset()  # the files that replace the change's in a locked run
    results: tuple[Result, ...] = ()
    collection: tuple[Result, ...] = ()
    failures: tuple[SessionFailure, ...] = ()
    unprotected: tuple[Unprotected, ...] = ()
    wanted_variables: tuple[str, ...] = ()  # named by tests that did not pass, and withheld from the run
    inspections: frozenset[str] = frozenset()  # ids of tests that only inspect their file, as a linter's do
    seconds: float = 0.0
    footprint: Footprint | None = None
    facts: dict[str, Any] = {}  # what the suite learned for its own use; nothing else reads it
    suite: SuiteTerms | None = None  # None if it is its runner's only one

    def protected(self, scope: range | None = None) -> list[Result]:
        """`scope` limits them to one shard, by position in `whole_tests`."""
        unprotected = {entry.test for entry in self.unprotected}
        passed = [test for test in self.results if test.outcome == "passed"]
        passed = [test for test in passed if test.id not in unprotected] if unprotected else passed
        # An inspection may not start to fail, but it goes when its file is renamed or deleted.
        protected = [
            test for test in passed if not self.inspections or test.id not in self.inspections
        ] or passed
        if scope is None:
            return protected
        wanted = {result.test for result in self.whole_tests()[scope.start : scope.stop]}
        return [result for result in protected if result.test.parent in wanted]

    @property
    def replaced(self) -> frozenset[str]:
        """The ids, without their cases, of the test functions that an open task replaces."""
        ids = {entry.test for entry in self.unprotected if entry.reason == "replaced"}
        return frozenset(test.test.function for test in self.results if ids and test.id in ids)

    def under(self, tasks: Sequence[Task]) -> "Baseline":
        """Without protection for the tests that these replace."""
        by = {(test.file, test.name): task.id for task in tasks for test in task.replaces}
        entries = {entry.test: entry for entry in self.unprotected} | {
            test.id: Unprotected(test.id, "replaced", task)
            for test in self.results
            if (task := by.get((test.file, test.test.name)))
        }
        return replace(self, unprotected=tuple(entries.values()))

    def whole_tests(self) -> list[Result]:
        return [result for result in self.results if not result.is_subtest]

    def test_files(self) -> set[str]:
        """Every file from which the runner collected tests, or tried to."""
        return {result.file for result in (*self.results, *self.collection)}


class Inventory(Struct, frozen=True, kw_only=True):
    """The bulk of a contract, which is kept in a blob."""

    files: dict[str, LockedFile]  # the whole tree at locking
    generated: dict[str, LockedFile] = {}  # git-ignored, but used by the tests
    baselines: dict[str, Baseline]  # by the runner's name, with `:` and the suite's if it has one
    idle_suites: tuple[IdleSuite, ...] = ()
    left_out: tuple[str, ...] = ()  # in words, for the owner: what the tests include and no suite runs
    usual_attempts: frozenset[str] = frozenset()  # the `Attempt.key` of all that the baselines attempted
    fills_ledger: bool = False  # they attempted more than a ledger holds
    lent: dict[str, dict[str, str]] = {}  # keyed digests of the files that `lend` named, by its entries


class Mainline(Struct, frozen=True):
    """The branch that work is merged into."""

    branch: str
    remote: str | None = None
    url: str | None = None  # the remote's address when this was recorded


class Terms(Struct, frozen=True, kw_only=True):
    """The body of a `contract` record."""

    ohx: str
    commit: str  # HEAD at locking
    tree: str
    settings: Settings
    layout: Layout
    environment: Environment
    toolchains: tuple[Toolchain, ...] = ()  # of the suites in other languages
    unmet: tuple[Need, ...] = ()  # what suites needed and this machine lacked
    suite: str  # blob: the `Inventory`
    protected: int
    unprotected: int
    baseline_seconds: float
    sandbox: Confinement | None = None  # of the baseline
    bytecode: str | None = None  # digest of the cached bytecode
    follow_url: str | None = None  # the address, at locking, of the remote that `follow` names
    main: Mainline | None = None
    forked_at: str | None = None  # if it was accepted on another branch: where that left main
    tasks: tuple[Task, ...] = ()  # the open ones
    checks: tuple[CheckBaseline, ...] = ()
    changes: tuple[str, ...] = ()  # what this revision did to the tasks, in words
    warnings: tuple[str, ...] = ()  # about the settings
    hints: tuple[str, ...] = ()  # why tests are not protected, and what would mend that
    suggested: tuple[Hint, ...] = ()  # each has a setting that may protect more tests; a key can repeat
    replaces: str | None = None
    lost: tuple[str, ...] = ()  # protection that the replaced contract had and this one has not


class Agreement(Struct, frozen=True):
    """What a contract says, whether or not it is signed."""

    terms: Terms
    inventory: Inventory

    @property
    def files(self) -> Mapping[str, LockedFile]:
        return self.inventory.files

    @property
    def generated(self) -> Mapping[str, LockedFile]:
        return self.inventory.generated

    @property
    def baselines(self) -> Mapping[str, Baseline]:
        """The stored ones never change, so closing a task protects again what it replaced."""
        if not any(task.replaces for task in self.terms.tasks):
            return self.inventory.baselines
        return {name: baseline.under(self.terms.tasks) for name, baseline in self.inventory.baselines.items()}

    @property
    def locked(self) -> frozenset[str]:
        return frozenset().union(*(baseline.locked for baseline in self.baselines.values()))

    @property
    def unprotected(self) -> tuple[Unprotected, ...]:
        return tuple(entry for baseline in self.baselines.values() for entry in baseline.unprotected)

    def changes(self, files: Mapping[str, Entry]) -> list[str]:
        before = {path: Entry(file.mode, file.oid) for path, file in self.files.items()}
        return sorted(path for path in before.keys() | files.keys() if before.get(path) != files.get(path))


class Contract(Agreement, frozen=True):
    """An agreement that is signed. Only `store.contracts` makes one, and evidence can name no other."""

    id: str
    guard: str = ""  # for the key of evidence: a digest of what holds beside the owner's record


class Followed(Struct, frozen=True, kw_only=True):
    """The body of a `main` record: a commit of the main branch whose tests are guarded."""

    follows: str  # the `suite` of the owner's contract, which revisions of tasks leave as it is
    terms: Terms  # the commit's own baseline
    passed: bool  # it was READY
    is_shared: bool  # the remote had it on main, or there is no remote
    is_base: bool  # it is both, and this contract holds for it, so later work is compared with it
    replaces: tuple[str, ...] = ()  # the commits whose added tests this one takes over
    # For a base: the baseline of its source under those of the owner's copies that still run apart.
    locked: Terms | None = None
    given_up: tuple[str, ...] = ()  # the tests and files that merged approvals have named so far
    spent: tuple[str, ...] = ()  # the `Finding.loss` of each finding that this commit's approval lifted
