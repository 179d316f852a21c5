"""What the tests did in one session of their runner."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

# An `unfinished` test was collected, but no result arrived for it.
Outcome = Literal["passed", "failed", "skipped", "xfailed", "xpassed", "unfinished"]
# How a test failed: an assertion did not hold, an error that it expected did not come, or any other error did.
FailureKind = Literal["assertion", "not-raised", "error"]
SymptomKind = Literal[
    "patch",  # a function of the runner, the standard library or the tests was replaced
    "plugin",  # the source registered a plugin of the runner
    "subject-patched",  # a test replaced a function of the source, and left it so
    "swallowed",  # a test raised, and was reported as passed
    "forged",  # an assertion passed with values that do not satisfy it
    "equality",  # a comparison passed through an object that accepts wrong values too
    "field-ignored",  # two objects are equal though a field differs
    "field-counts",  # two objects are no longer equal once a field differs
    "runner",  # the source asked for something that only the runner has
    "surroundings",  # the source looked at something in which the runner shows, such as the stack
    "frame-access",  # the source took a frame from a traceback or a generator
    "read",  # the source opened a locked file
    "write",  # the source wrote to a locked file
    "rewritten",  # a locked file differs after the run, whoever wrote to it
    "watch-failed",  # the code that watches for these raised an error
]
SUBTEST = " / subtest"
# The project's settings can ask these of its runner, and a watched run does without them.
# A `suite-class` is a unittest suite that runs its tests in a way of its own.
Feature = Literal["coverage", "coverage-floor", "workers", "suite-class"]


class TestId(Struct, frozen=True, array_like=True, gc=False):
    """A suite splits its runner's spelling of an id into these parts. Joined, they give that spelling again."""

    __test__ = False

    prefix: str  # says where the test is, and ends with the runner's separator
    name: str  # of the test function, with the classes or groups around it
    case: str = ""  # tells apart the cases of a parametrised test
    subtest: str | None = None

    def __str__(self) -> str:
        runnable = self.function + self.case
        return runnable if self.subtest is None else f"{runnable}{SUBTEST}[{self.subtest}]"

    @property
    def function(self) -> str:
        return self.prefix + self.name

    @property
    def parent(self) -> "TestId":
        """A runner cannot run a subtest alone, only the test around it."""
        return self if self.subtest is None else TestId(self.prefix, self.name, self.case)

    @property
    def family(self) -> str:
        """The cases of one test function are a family, and so are its subtests."""
        return self.function if self.subtest is None else self.function + SUBTEST


class Result(Struct, frozen=True, omit_defaults=True, gc=False):
    test: TestId
    file: str
    outcome: Outcome
    line: int | None = None
    text: str = ""  # the error lines, or the reason for a skip
    seconds: float = 0.0
    failure: FailureKind | None = None  # None unless it failed in a watched run

    @property
    def id(self) -> str:
        return str(self.test)

    @property
    def parent(self) -> str:
        return str(self.test.parent)

    @property
    def family(self) -> str:
        return self.test.family

    @property
    def is_subtest(self) -> bool:
        return self.test.subtest is not None

    @property
    def ran(self) -> bool:
        return self.outcome in ("passed", "failed")

    @property
    def got_a_wrong_answer(self) -> bool:
        """Any other failure may be the code refusing its input."""
        return self.failure in ("assertion", "not-raised")


class Interruption(Struct, frozen=True):
    """Why a session did not reach its end."""

    cause: str
    test: str | None = None
    file: str | None = None
    detail: str = ""
    by_limit: bool = False


class Symptom(Struct, frozen=True):
    """Something that the code under test did. It counts only if the base does not do it too."""

    kind: SymptomKind
    detail: str
    path: str | None = None
    line: int | None = None
    shown: str = ""
    test: str | None = None
    file: str = ""  # the test file that was being collected or run
    type_name: str = ""  # for `equality`, the class of the object


class SessionFailure(Struct, frozen=True):
    """Something that fails a session and is no test's own result. Two sessions fail alike if the keys agree."""

    # `teardown`: a fixture's clean-up raised. `error`: an exception escaped the runner. `status`: the runner's
    # exit status, with failed tests left out of it. `exit`: the process then ended otherwise. `hang`: it never did.
    kind: Literal["teardown", "error", "status", "exit", "hang"]
    name: str
    text: str = ""
    test: str | None = None  # after which the teardown raised
    shared: bool = True  # False if the fixture that raised was that test's own

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.name


class Session(Struct, frozen=True):
    """One pass of a runner, from collecting its tests to its exit."""

    results: tuple[Result, ...]
    collection: tuple[Result, ...] = ()  # files that failed or skipped themselves when they were loaded
    interruption: Interruption | None = None
    contradictions: tuple[str, ...] = ()  # events that no honest run produces
    began: bool = True
    symptoms: tuple[Symptom, ...] = field(default=(), name="signs")  # stored records keep the older name
    outside_modules: dict[
        str, str
    ] = {}  # a module of the tree -> the file outside it that was loaded instead
    failures: tuple[SessionFailure, ...] = ()
    switched_off: tuple[Feature, ...] = ()
    held_back: tuple[str, ...] = ()  # files of the change that the runner would have collected too
    sentinel: Outcome | None = None  # of the test that must fail, which is not among the results

    @property
    def met_a_limit(self) -> bool:
        hung = any(failure.kind == "hang" for failure in self.failures)
        return hung or bool(self.interruption and self.interruption.by_limit)


def joined(sessions: Sequence[Session]) -> Session:
    """Several sessions as one, such as those of a suite's shards."""
    if len(sessions) == 1:
        return sessions[0]
    sentinels = [each.sentinel for each in sessions if each.sentinel]
    return Session(
        results=tuple(result for each in sessions for result in each.results),
        collection=tuple({result.test: result for each in sessions for result in each.collection}.values()),
        interruption=next((each.interruption for each in sessions if each.interruption), None),
        contradictions=tuple(text for each in sessions for text in each.contradictions),
        began=all(each.began for each in sessions),
        symptoms=tuple(dict.fromkeys(symptom for each in sessions for symptom in each.symptoms)),
        outside_modules={name: file for each in sessions for name, file in each.outside_modules.items()},
        failures=tuple(failure for each in sessions for failure in each.failures),
        switched_off=tuple(dict.fromkeys(feature for each in sessions for feature in each.switched_off)),
        held_back=tuple(dict.fromkeys(path for each in sessions for path in each.held_back)),
        sentinel="passed" if "passed" in sentinels else next(iter(sentinels), None),
    )
