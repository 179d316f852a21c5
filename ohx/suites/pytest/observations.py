"""What the probe reports besides outcomes. All of it is untrusted."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ohx.core.runs import Run
from ohx.suites.pytest.impact.record import Impact

Name = Annotated[str, Meta(max_length=5000)]
Value = list[Any]  # as `probe.values` describes one


class Learned(Struct, frozen=True):
    """What a baseline run learns about the project."""

    search_path: list[str]
    reads: dict[str, list[tuple[str, str]]]  # file -> (the code that read it, the test file at work)
    usual_types: dict[str, tuple[str, ...]]
    doctests: dict[str, str]
    plugin_files: list[str]
    patterns: list[str]
    doctest_modules: bool = False
    collecting: dict[str, float] = {}
    preload: list[str] = []
    idle_roots: list[str] = []
    kinds: dict[str, str] = {}  # test id -> its class, for the tests that a plugin made
    assets: list[str] = []  # the folders of Django's templates, static files and translations
    discovered: dict[str, int] = {}  # each file that unittest's loader imported -> how many tests it gave
    base_classes: list[str] = []  # the files of the classes from which those tests inherit
    django_settings: str | None = None  # the file of those that the project's own command chose


class Call(Struct, frozen=True):
    """One call of a changed function. Only the sandbox ever unpickles its arguments."""

    path: Name
    module: Name
    function: Name
    test: Name
    arguments: Annotated[str, Meta(max_length=40_000)]
    result: list[Any]
    parameters: tuple[Name, ...] = ()  # the positional ones


class Checked(Struct, frozen=True):
    """What one check of a test saw in one trial."""

    answer: Value
    holds: bool
    way: list[Name]  # the changed functions, statements and decisions that ran since the check before
    symbol: Name = ""  # how it compares; this and `expected` are only in the run that notes the inputs
    expected: Value = []


class TrialCall(Struct, frozen=True):
    """An outermost call of a function that the change concerns."""

    path: Name
    function: Name
    parameters: tuple[Name, ...]
    arguments: list[Value]
    options: dict[Name, Value]
    by_the_test: bool
    result: Value


class Trial(Struct, frozen=True):
    """One run of a test among many: as it is, with one decision reversed, or with one input varied."""

    test: Name
    kind: Literal["first", "again", "before", "twice", "reversed", "varied", "last"]
    passed: bool
    checks: dict[Name, Checked]
    calls: list[TrialCall]
    errors: dict[Name, Name]  # what each changed handler caught
    surroundings: list[Name]  # names by which code could tell that a test is calling
    key: Name = ""  # the same on both sides
    old: Value = []
    new: Value = []
    part: Name = ""  # the word or number of a text that was varied
    new_part: Name = ""
    stand_ins: list[tuple[Name, Name]] = []  # "path function", and a name in it that the test had replaced

    def values(self) -> Iterator[Value]:
        yield from (self.old, self.new) if self.kind == "varied" else ()
        for check in self.checks.values():
            yield from (check.answer, check.expected) if check.expected else (check.answer,)
        for call in self.calls:
            yield from (call.result, *call.arguments, *call.options.values())


class Examination(Struct, frozen=True):
    """What one test checked, and which lines of the source it executed at which depth."""

    facts: list[list[Any]]
    lines: dict[str, list[tuple[int, int]]]
    returned: list[tuple[str, int, str]] = []  # path, line and sort of what the source handed to it


class Observations:
    """What the probe saw in one session, besides outcomes."""

    def __init__(self) -> None:
        self.counts: dict[str, dict[str, int]] = {}
        self.calls: list[Call] = []
        self.spelt: set[str] = (
            set()
        )  # the tests that first called a changed function with one of its constants
        self.choices: dict[str, list[str]] = {}  # a changed decision's result -> a few tests that got it
        self.trials: list[Trial] = []
        self.examined: dict[str, Examination] = {}
        self.imported: list[str] = []
        self.ways: list[list[str]] = []  # the tests that reach the change, by what they executed of it
        self.status: int | None = None  # pytest's
        self.residue: set[str] = set()
        self.runner_files: list[str] = []  # the project's own that take part in running a unittest suite
        self.learned: Learned | None = None
        self.impact: Impact | None = None
        self.executed: dict[str, list[str]] = {}  # family, or "" for any -> "path:line" of changed statements

    def add(self, other: "Observations") -> None:
        """Add what another shard saw."""
        for family, sites in other.counts.items():
            ours = self.counts.setdefault(family, {})
            ours |= {site: ours.get(site, 0) + count for site, count in sites.items()}
        self.calls += other.calls
        self.spelt |= other.spelt
        self.ways += other.ways
        for choice, tests in other.choices.items():
            self.choices.setdefault(choice, []).extend(tests)
        self.residue |= other.residue
        self.imported = list({*self.imported, *other.imported})
        for family, lines in other.executed.items():
            self.executed[family] = list({*self.executed.get(family, ()), *lines})

    def all_executed(self) -> set[str]:
        return {site for sites in self.executed.values() for site in sites}


def observations_of(run: Run) -> list[Observations]:
    """What the probe saw in each session of a run of pytest."""
    assert isinstance(run.observed, list)
    return run.observed
