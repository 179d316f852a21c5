"""What a verification saw go wrong, kept so that asking again does not make ohx forget it."""

from collections.abc import Iterable

from msgspec import Struct

from ohx.core.findings import Finding
from ohx.core.results import Outcome, Result
from ohx.core.runs import Tests


class Count(Struct, frozen=True):
    """How often a test had each outcome."""

    passed: int = 0
    failed: int = 0
    total: int = 0  # with the attempts that gave neither

    @classmethod
    def of(cls, outcomes: Iterable[Outcome | None]) -> "Count":
        found = list(outcomes)
        return cls(found.count("passed"), found.count("failed"), len(found))

    def __add__(self, other: "Count") -> "Count":
        return Count(self.passed + other.passed, self.failed + other.failed, self.total + other.total)

    def with_results(self) -> "Count":
        return Count(self.passed, self.failed, self.passed + self.failed)

    @property
    def always_passes(self) -> bool:
        return self.passed == self.total > 0

    @property
    def always_fails(self) -> bool:
        return self.failed > 0 and self.passed == 0

    @property
    def is_mixed(self) -> bool:
        return self.passed > 0 and self.failed > 0


class PastFailure(Struct, frozen=True):
    tests: Tests
    result: Result
    stands: bool  # False if it was excused, or belongs to another tree: then only `base` counts
    change: Count  # these three are as in `Attempts`
    base: Count
    among_others: Count = Count()


class History(Struct, frozen=True):
    """Of one suite. No failure by a time or memory limit is in it, since a busy machine can cause those."""

    failures: tuple[PastFailure, ...] = ()
    incidents: tuple[Finding, ...] = ()  # outside the tests, and of the protected tests that did not run

    @property
    def is_against_the_change(self) -> bool:
        return bool(self.incidents) or any(past.stands for past in self.failures)

    def of_the_base(self) -> "History":
        """This much holds for any other change under the same contract."""
        return History(
            tuple(PastFailure(past.tests, past.result, False, Count(), past.base) for past in self.failures)
        )

    def __add__(self, other: "History") -> "History":
        return History((*self.failures, *other.failures), (*self.incidents, *other.incidents))
