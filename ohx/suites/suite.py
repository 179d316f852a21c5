"""The seam between ohx and a test runner. `docs/architecture.md` says how to add one."""

import enum
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from ohx.core.change import Change
from ohx.core.commands import Command, Place, TimeLimits
from ohx.core.contract import Baseline, Layout, Unprotected
from ohx.core.environment import Environment
from ohx.core.findings import Gap, Rule
from ohx.core.results import Result, Session
from ohx.core.runs import Lab, Probes, Program, Request, Run, Side, Sparing, Tests
from ohx.core.settings import Settings
from ohx.core.suites import IdleSuite
from ohx.core.toolchains import Need, Toolchain
from ohx.core.tree import FILE, MadeFile, Tree, overlaid
from ohx.suites.trees import base_tree, change_tree, under_locked_tests


class Ability(enum.Enum):
    """What a suite offers beyond running its tests. A check applies to the suites that offer what it needs."""

    RUN = "run"  # every suite with locked files has this one
    WATCH = "watch"  # its runs honour `Probes`, and it can run experiments on the source
    COMPARE = "compare"  # it can run experiments on edited tests
    SYNTAX = "syntax"  # it has a `language`, in which its files can be read by meaning


class Followed(Struct, frozen=True):
    """The locked files of a suite that has a `language`, with the change's renames made."""

    files: Mapping[str, bytes] = {}
    names: tuple[str, ...] = ()  # each rename, in words


class Suite(Protocol):
    """One runner's tests, for one change. A class that inherits from this needs to write only `command`."""

    name: str
    change: Change
    baseline: Baseline
    abilities: frozenset[Ability] = frozenset({Ability.RUN})
    language: str = ""  # for a suite that has `Ability.SYNTAX`
    task_rule: Rule | None = None  # for the failures of a task's tests

    def command(self, request: Request, place: Place) -> Command: ...

    def is_test_side(self, path: str) -> bool:
        """Whether the contract, not the change, decides what a locked run finds at `path`."""
        return path in self.baseline.locked

    def tree(self, request: Request, built: Tree) -> Tree:
        tree = self._usual_tree(request, built)
        made = {path: MadeFile(FILE, content) for path, content in request.overlay.items()}
        return overlaid(tree, made) if made else tree

    def _usual_tree(self, request: Request, built: Tree) -> Tree:
        if request.side is Side.BASE:
            return base_tree(self.change, built)
        tree = change_tree(self.change, built)
        if request.tests is not Tests.LOCKED:
            return tree
        locked: Tree = {path: self.change.base_files[path] for path in self.baseline.locked}
        locked |= {path: MadeFile(locked[path].mode, text) for path, text in self.followed.files.items()}
        return under_locked_tests(tree, locked, self.is_test_side)

    @functools.cached_property
    def followed(self) -> Followed:
        if self.language != "javascript" or self.baseline.locked.isdisjoint(self.change.paths):
            return Followed()
        from ohx.suites.node.renames.follow import follow

        return follow(self)

    def locked_text(self, path: str) -> bytes | None:
        """A file of the base, as a locked run of the change has it."""
        return self.followed.files.get(path) or self.change.before(path)

    def edited_files(self) -> frozenset[str] | None:
        """The test files that the change touches, or None if it may reach any test. Then its own suite runs too."""
        return frozenset(filter(self.is_test_side, self.change.paths))

    def needs_plain_run(
        self, so_far: Sequence[Session], tests_differ: bool, exact: bool, spared: bool
    ) -> bool:
        """Whether the runner, left to itself, could fail where the watched runs pass."""
        return False

    def split(self, scope: range, parts: int) -> list[range]:
        """At most so many shards that cover the scope, or none if the suite must run in one process."""
        return []

    def spare(self, probes: Probes, jobs: int) -> Sparing | None:
        """The tests that the change cannot reach, if leaving them out is quicker than a run in so many shards."""
        return None

    def confirms_sparing(self, run: Run) -> bool:
        """Whether what the other tests did in this run bears that out."""
        return False

    def matrix_parts(self, jobs: int, by_time: bool) -> list[range]:
        """The scopes of at most so many jobs of a CI matrix. Durations may count only if `by_time`."""
        return [range(len(self.baseline.whole_tests()))]

    def shards_agree(self, runs: Sequence[Run], scope: range) -> bool:
        """Whether one process would have shown the same as these shards."""
        return False

    def run_name(self, tests: Tests) -> str:
        return f"{tests}:{self.name}"


class Use(enum.Enum):
    """What a baseline is taken for."""

    EDITS = "edits"  # quick runs too, so it records what lets them spare tests
    MERGES = "merges"  # only exact runs
    GUESS = "guess"  # It runs no test, and is never signed. See `gate.head_start`.


class ProjectCommand(Struct, frozen=True):
    """A start of a runner by the project's CI or one of its task runners."""

    arguments: tuple[str, ...]
    folder: str  # in which it runs
    path: str  # in which it is written


class Locking(Struct, frozen=True, kw_only=True):
    """What a runner is given when a revision is locked."""

    tree: Tree  # with the built and the git-ignored files
    tracked: Collection[str]
    read: Callable[[str], bytes]
    layout: Layout
    settings: Settings
    environment: Environment
    guessed_roots: tuple[str, ...]  # import roots that ohx chose, and that the tests may not need
    variables: Sequence[str]  # the names that the caller has set, to explain tests that miss them
    use: Use = Use.MERGES
    limits: TimeLimits | None = None  # in place of the usual ones, unless the settings have their own
    # Installs what is needed, or raises `SetupError` with the reason why it cannot be had here.
    toolchain: Callable[[Need], Toolchain] = lambda need: Toolchain(need=need, version="", origin="")
    earlier: Sequence["Found"] = ()  # by the runners before this one, apart from pytest
    # Those of one tool, such as `go test`, for a folder. It reads many files, so ask only where it matters.
    commands: Callable[[str, str], Sequence[ProjectCommand]] = lambda tool, folder: ()

    def read_if_tracked(self, path: str) -> bytes | None:
        return self.read(path) if path in self.tracked else None


class LockedTests(Struct, frozen=True):
    """What a runner found. With no tests in its baseline, the contract has no suite of that runner."""

    baseline: Baseline
    program: Program  # runs the same tests again, so that failures can be repeated
    used: Collection[str] = ()  # files that the tests loaded; the contract keeps the git-ignored ones
    in_doubt: Collection[str] = ()  # files that only a cautious reading of the patterns locks
    layout: Layout | None = None  # if the run showed more of it
    remark: str = ""  # the runner's own last words


class Found(Struct, frozen=True):
    """All the suites of one runner."""

    suites: Mapping[str, LockedTests] = {}  # by the runner's name, with `:` and a name of its own if needed
    idle: Sequence[IdleSuite] = ()
    gaps: Sequence[Gap] = ()  # what the project's tests include, and none of these suites runs


class Runner(Protocol):
    def lock(self, locking: Locking, lab: Lab) -> Found:
        """A suite that cannot run here is idle, and does not keep the others from being locked."""

    def open(self, change: Change, name: str, baseline: Baseline) -> Suite:
        """`baseline` is the one that the contract has under this name, which the suite takes."""


def unprotected_in(session: Session, cause: Callable[[Result], str]) -> tuple[Unprotected, ...]:
    """What did not pass at locking cannot be protected."""
    unloaded = [Unprotected(file.id, "not collected", cause(file)) for file in session.collection]
    others = [Unprotected(r.id, r.outcome, cause(r)) for r in session.results if r.outcome != "passed"]
    return (*unloaded, *others)
