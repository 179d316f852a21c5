"""What the verifier asks of the probe."""

from msgspec import Struct


class Selection(Struct, frozen=True):
    """One pytest session. None leaves the choice of files or tests to pytest."""

    files: tuple[str, ...] | None = None
    tests: tuple[str, ...] | None = None
    to_the_end: bool = False  # pytest and the interpreter shut down, and how they do is judged
    waits_for_exit: bool = True  # False where the locked commit never exits
    plain: bool = False  # with the project's workers and coverage, and nothing watched
    withheld: tuple[str, ...] = ()  # files that are not collected; the run says which pytest would collect
    named: bool = False  # a task's: `files` are collected wherever they lie, and no failure is expected
    reversed: bool = False
    as_listed: bool = False  # run `tests` in their order here
    by_family: bool = False  # `tests` names families
    rounds: int = 1  # each is a session, forked after one collection
    twin: tuple[str, str, int] | None = (
        None  # a test file, the control to add to it, and that file's future flags
    )
    # For a shard.
    others: dict[str, tuple[str, ...]] = {}  # file -> its functions and classes that other shards run
    windows: dict[str, tuple[int, int | None]] = {}  # "file::name" -> which of its tests this one runs
    preload: tuple[str, ...] = ()  # modules that collecting the other shards would have imported
    residue: bool = False  # report what its tests leave behind
    examined: tuple[str, ...] | None = None  # families whose lines and facts are reported; empty for all
    failing: dict[str, str] = {}  # test -> the check that is made to fail
    fault: tuple[str, str] | None = None  # a file, and its bytes (as Latin-1) for this session
    varied: dict[str, str] = {}  # likewise, but every test runs to its end
    seconds: float | None = None

    @property
    def is_made_up(self) -> bool:
        return bool(self.fault or self.varied)


class Watch(Struct, frozen=True, kw_only=True):
    """What holds for all the sessions of one run."""

    test_side: tuple[str, ...] = ()  # every other file of the tree is source
    instrumented: tuple[str, ...] = ()  # helpers; pytest's own rewriting covers test modules
    guessed_roots: tuple[str, ...] = ()  # a baseline reports which of these import roots it did not need
    doctests: dict[str, str] = {}
    watching: bool = False  # for signs
    own: bool = False  # the tests are the candidate's, so they are watched too
    changed: dict[str, tuple[int, ...]] = {}  # source file -> its changed lines
    by_test: bool = False  # report which family executed which of those lines
    usual_types: dict[str, tuple[str, ...]] = {}
    thorough: bool = False  # question every comparison, not only those with new types
    disguised: bool = False  # hide the runner from the source
    recorded: dict[str, tuple[str, ...]] = {}  # source file -> functions whose calls are recorded
    literals: tuple[int | float | str, ...] = ()
    control: str | None = None  # the mark in the name of the test that must fail
    detailed: bool = False  # checks report what they establish
    going_on: bool = False  # with `detailed`: they report what they saw, and none stops its test
    traced: tuple[str, ...] | None = None  # limits the files whose lines are reported
    budget: float | None = None  # seconds, after which no further session starts
