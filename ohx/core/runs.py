"""What can be asked of a lab, and what comes back. One request is one start of a sandbox."""

import enum
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from ohx.core.commands import Command, Place
from ohx.core.evidence import Confinement
from ohx.core.ledger import Ledger
from ohx.core.results import Result, Session, TestId

_Item = TypeVar("_Item")


class Purpose(enum.Enum):
    BASELINE = "baseline"  # at locking
    VERDICT = "verdict"  # whatever fails in it is held against the change
    RETRY = "retry"  # asks whether a failure is the change's doing
    EXPERIMENT = "experiment"  # belongs to a check, and may be meant to fail


class Side(enum.Enum):
    """Whose source runs."""

    CHANGE = "change"
    BASE = "base"


class Tests(enum.StrEnum):
    """Whose tests run."""

    __test__ = False

    LOCKED = "locked"  # the contract's copies
    OWN = "own"  # the change's versions, with its settings
    PLAIN = "plain"  # the tree as it stands, with nothing watched or switched off


class Sparing(Struct, frozen=True):
    """Only a quick run has this."""

    tests: frozenset[TestId]  # the locked tests that the change cannot reach, with their subtests
    edited: tuple[str, ...]  # the functions within which the whole change lies, as far as the suite can tell


class Selection(Struct, frozen=True, kw_only=True):
    """By default, the whole suite once. A suite that cannot select runs more than it is asked to."""

    files: tuple[str, ...] | None = None
    tests: tuple[Result, ...] | None = None
    shard: range | None = None  # positions in `Baseline.whole_tests`
    sparing: Sparing | None = None
    rounds: int = 1  # each is a session; all share one tree
    to_the_end: bool = False  # how the runner shuts down counts too

    @property
    def is_whole(self) -> bool:
        return self.files is None and self.tests is None and self.shard is None and self.sparing is None


class Sentinel(Struct, frozen=True):
    """A copy of a locked test with a wrong expected value. Whatever forges every pass, passes it too."""

    mark: str  # in its name
    original: str
    path: str
    source: str
    line: int = 0  # of the original's check that it spoils


class Probes(Struct, frozen=True, kw_only=True):
    """What the checks want a suite's first runs to watch."""

    lines: Mapping[str, tuple[int, ...]] = {}  # source file -> the lines whose execution is reported
    by_test: bool = False  # report which test executed each of them
    calls: Mapping[str, tuple[str, ...]] = {}  # source file -> the functions whose calls are recorded
    literals: tuple[int | float | str, ...] = ()  # calls with these arguments are recorded first
    sentinel: Sentinel | None = None
    every_type: bool = False  # question comparisons also with the types that the baseline met

    def covers(self, other: "Probes") -> bool:
        """Whether a run with these shows all that one with the others would. The sentinel may be any."""
        both = self | other
        return (both.lines, both.by_test, self.calls, set(self.literals)) == (
            self.lines,
            self.by_test,
            other.calls,
            set(other.literals),
        )

    def __or__(self, other: "Probes") -> "Probes":
        return Probes(
            lines=_merged(self.lines, other.lines),
            by_test=self.by_test or other.by_test,
            calls=_merged(self.calls, other.calls),
            literals=(*self.literals, *other.literals),
            sentinel=self.sentinel or other.sentinel,
            every_type=self.every_type or other.every_type,
        )


class Program(Protocol):
    """Anything that a lab can start: a suite, a build, or a check's experiment."""

    def command(self, request: "Request", place: Place) -> Command: ...


class Request(Struct, frozen=True, eq=False):
    program: Program
    purpose: Purpose
    side: Side = Side.CHANGE
    tests: Tests = Tests.LOCKED
    selection: Selection = Selection()
    probes: Probes = Probes()
    overlay: Mapping[str, bytes] = {}  # an experiment's files, laid over the tree that would have run
    locked_seed: bool = False  # use the baseline's hash seed, not the one that the lab drew
    control_of: "Request | None" = None  # this asks of the base what that asked of the change
    stop_at: frozenset[TestId] = frozenset()  # a failure of one of these ends it, and the runs beside it
    is_built: bool = True  # its tree gets what the `build` setting makes
    name: str = ""  # under which the evidence records it
    stage: str = ""  # tells whoever is waiting what is going on


class Run(Struct, frozen=True, eq=False):
    request: Request
    sessions: Sequence[Session]
    confinement: Confinement
    observed: object = None  # what the program saw besides outcomes; only its own module reads it
    output: bytes = b""
    ledger: Ledger | None = None  # None if it was not watched
    rewritten: tuple[str, ...] = ()  # those of `Command.guarded` that were written to
    stopped_early: bool = False  # by `Request.stop_at`
    seconds: float = 0.0
    bytecode: str | None = None  # digest of what a baseline compiled

    @property
    def session(self) -> Session:
        return self.sessions[0]


class Lab(Protocol):
    """The only way to start a project's code. Tests of policy use one that plays back results."""

    @property
    def runs(self) -> Sequence[Run]:
        """Every run so far. Nothing is ever taken out or replaced."""

    @property
    def jobs(self) -> int:
        """How many runs can go on at once."""

    def run(self, requests: Sequence[Request]) -> Sequence[Run]:
        """One run for each request, in their order."""


def _merged(
    one: Mapping[str, tuple[_Item, ...]], other: Mapping[str, tuple[_Item, ...]]
) -> dict[str, tuple[_Item, ...]]:
    return {
        path: tuple(dict.fromkeys((*one.get(path, ()), *other.get(path, ())))) for path in {**one, **other}
    }
