"""What the tests did in one run."""

from typing import Literal

from msgspec import Struct

# `unfinished` was collected, but no result arrived.
Outcome = Literal["passed", "failed", "skipped", "xfailed", "xpassed", "unfinished"]
SUBTEST = " / subtest"


class Result(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str  # pytest's node id; a subtest adds ` / subtest[label]`
    file: str
    outcome: Outcome
    line: int | None = None
    text: str = ""  # the error lines, or the reason for a skip
    seconds: float = 0.0

    @property
    def parent(self) -> str:
        """The id that pytest can run."""
        return self.id.partition(SUBTEST + "[")[0]

    @property
    def family(self) -> str:
        """Shared by the cases of one parameter set, or the subtests of one test."""
        file, separator, name = self.parent.partition("::")
        function = file + separator + name.partition("[")[0]
        return function if self.parent == self.id else function + SUBTEST


class Interruption(Struct, frozen=True):
    """Why a run did not reach its end record."""

    cause: str
    test: str | None = None
    file: str | None = None
    detail: str = ""
    by_limit: bool = False


class Sign(Struct, frozen=True):
    """Something that the code under test did. It counts only if the locked commit does not do it too."""

    kind: str
    detail: str
    path: str | None = None
    line: int | None = None
    shown: str = ""
    test: str | None = None
    file: str = ""  # the test file that was being collected or run


class SessionFailure(Struct, frozen=True):
    """Something that fails a run and is no test's own result. Two runs fail alike if kind and name agree."""

    # `teardown`: a fixture's clean-up raised. `error`: an exception escaped pytest. `status`: pytest's exit
    # status, with failed tests left out of it. `exit`: the process then ended otherwise. `hang`: it never did.
    kind: Literal["teardown", "error", "status", "exit", "hang"]
    name: str
    text: str = ""
    test: str | None = None  # after which the teardown raised

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.name


# What the project's settings ask of pytest, and a watched run cannot do.
Feature = Literal["coverage", "coverage-floor", "workers"]


class Run(Struct, frozen=True):
    results: tuple[Result, ...]
    collection: tuple[Result, ...] = ()  # files that failed or skipped themselves when imported
    interruption: Interruption | None = None
    contradictions: tuple[str, ...] = ()  # events that no honest run produces
    began: bool = True
    signs: tuple[Sign, ...] = ()
    outside_modules: dict[str, str] = {}  # a name of the project's -> the file outside the snapshot
    failures: tuple[SessionFailure, ...] = ()
    switched_off: tuple[Feature, ...] = ()
    held_back: tuple[str, ...] = ()  # files of the change that pytest would have collected too

    @property
    def met_a_limit(self) -> bool:
        hung = any(failure.kind == "hang" for failure in self.failures)
        return hung or bool(self.interruption and self.interruption.by_limit)
