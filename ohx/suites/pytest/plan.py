"""What the probe is asked to do. It reads these as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from ohx.core.results import Result
from ohx.core.runs import Sentinel

# To write at a path with one of these in it changes nothing for later tests.
CACHES = ("pytest_cache", "pytest-cache", ".hypothesis", "__pycache__")


class Invocation(Struct, frozen=True, kw_only=True):
    """One pytest session. None leaves the choice of files or tests to pytest."""

    files: tuple[str, ...] | None = None
    tests: tuple[str, ...] | None = None
    by_family: bool = False  # `tests` names families
    rounds: int = 1  # each is a session, forked after one collection
    named: bool = False  # a task's: `files` are collected wherever they lie, and no failure is expected
    plain: bool = False  # with the project's workers and coverage, and nothing watched

    # For a run that a verdict rests on.
    to_the_end: bool = False  # pytest and the interpreter shut down, and how they do is judged
    waits_for_exit: bool = True  # False where the locked commit never exits
    withheld: tuple[str, ...] = ()  # files that are not collected; the run says which pytest would collect

    # For a shard.
    others: dict[str, tuple[str, ...]] = {}  # file -> its functions and classes that other shards run
    windows: dict[str, tuple[int, int | None]] = {}  # "file::name" -> which of its tests this one runs
    preload: tuple[str, ...] = ()  # modules that collecting the other shards would have imported
    residue: bool = False  # report what its tests leave behind

    # For an experiment.
    replaced: dict[str, bytes] = {}  # files that have this content for the session
    fail_fast: bool = False
    examined: tuple[str, ...] | None = None  # families whose lines and facts are reported; empty for all
    failing: dict[str, str] = {}  # test -> the check that is made to fail
    # A plain run of unittest's suite then has one test, which fails in this way, and reports the command's own status.
    made_up: Literal["assertion", "error"] | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None  # after which the session's process is killed


def selecting(tests: Iterable[Result]) -> Invocation:
    chosen = list(tests)
    files = tuple(dict.fromkeys(test.file for test in chosen))
    return Invocation(files=files, tests=tuple(dict.fromkeys(test.parent for test in chosen)))


class Effort(Struct, frozen=True):
    """What one test may cost when its inputs are varied."""

    runs: int
    depth: int  # the most variations of one input
    seconds: float  # of processor time, after which a varied run is ended
    with_calls: bool = True  # a varied run reports its calls of changed functions, besides its checks


class Variation(Struct, frozen=True):
    tests: Mapping[str, Effort]
    set_up: float  # the seconds that a run may need beyond its test's own
    numbers: Sequence[float]  # the constants towards which inputs are varied
    texts: Sequence[str]
    spelt: Sequence[str]  # the change's new constants; an input that has one is varied first
    reshapes: bool = False  # a text also loses or gains a separator


class Recording(Struct, frozen=True):
    """Asks for an `Impact`. A baseline finds all of these by itself."""

    ends: tuple[str, ...] = ()  # the last test of each stretch
    state: frozenset[str] = frozenset()  # the names under which the baseline's tests changed state
    packages: tuple[str, ...] = ()
    caches: tuple[str, ...] = CACHES


class Instruments(Struct, frozen=True, kw_only=True):
    """What the probe measures in all the sessions of one run."""

    watching: bool = False  # for symptoms
    changed: Mapping[str, tuple[int, ...]] = {}  # source file -> its changed lines
    by_test: bool = False  # report which family executed which of those lines
    recorded: Mapping[str, tuple[str, ...]] = {}  # source file -> functions whose calls are recorded
    literals: tuple[int | float | str, ...] = ()
    sentinel: Sentinel | None = None
    impact: Recording | None = None
    pretending: bool = False  # no test runs, and each has the outcome that its marks suggest
    usual_types: Mapping[str, tuple[str, ...]] = {}
    thorough: bool = False  # question every comparison, not only those with new types
    disguised: bool = False  # hide the runner from the source
    detailed: bool = False  # checks report what they establish
    measured: bool = False  # checks report which wrong values they reject, `literals` among them
    variation: Variation | None = None  # the tests run many times, with other inputs, and have no outcomes
    traced: tuple[str, ...] | None = None  # limits the files whose lines are reported
    budget: float | None = None  # seconds, after which no further session starts
    more_arguments: tuple[str, ...] = ()  # for pytest


class TestSide(Struct, frozen=True, kw_only=True):
    """Which files of the tree are the tests'. Every other is source."""

    __test__ = False

    test_side: tuple[str, ...] = ()
    instrumented: tuple[str, ...] = ()  # helpers; pytest's own rewriting covers test modules
    doctests: Mapping[str, str] = {}  # the locked examples, which replace those in the source
    own: bool = False  # the tests are the change's, so they are watched too
    guessed_roots: tuple[str, ...] = ()  # a baseline reports which of these import roots it did not need
