"""The locked versions of some edited tests, and whatever the change has instead."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ohx.checks.python.edits.settled import only_surroundings_changed, weakening_of
from ohx.checks.python.edits.suspects import EditedTests, Family
from ohx.checks.python.edits.weakening import (
    TESTS_NOT_COMPARED,
    Weakening,
)
from ohx.core.findings import Gap
from ohx.core.results import Result
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.plan import Instruments, Invocation, selecting

DETAILED = Instruments(detailed=True)


class Versions:
    """`old` are the locked cases, and `new` the change's cases that may stand in for them."""

    def __init__(
        self, tests: EditedTests, suspects: list[Family], passing: Collection[str], experiments: Experiments
    ) -> None:
        self.change, self.tests, self.experiments = experiments.change, tests, experiments
        self.gaps: list[Gap] = []
        # A test that grew may have taken over another's checks, so both of its versions take part.
        grown = [
            (old, new)
            for old, new in tests.grown
            if old.name in passing and new.shape.ways_out <= old.shape.ways_out
        ]
        suspects = [*suspects, *(old for old, _ in grown)]
        self.old = [case for family in suspects for case in family.having("passed")]
        self.family = {case.id: family for family in suspects for case in family.cases}
        # A test with a way out that the locked ones lacked cannot stand in for them.
        allowed = {way for family in suspects for way in family.shape.ways_out}
        others = [
            family
            for family in (*tests.others.values(), *(new for _, new in grown))
            if family.shape.ways_out <= allowed
        ]
        self.new = [case for family in others for case in family.having("passed")]

    def as_run(self, probed: Probed) -> list[Result]:
        """Take the ids from this run, since they may have changed since locking."""
        families = {family.name: family for family in self.family.values()}
        found = [r for r in probed.sessions[0].results if r.family in families and r.outcome == "passed"]
        self.family |= {result.id: families[result.family] for result in found}
        return found

    def have_only_new_surroundings(self) -> bool:
        """Whether each test's own code is as it was, and only what acts on it has changed."""
        families, others = {family.name: family for family in self.family.values()}, self.tests.others
        return all(
            name in others and only_surroundings_changed(old, others[name]) for name, old in families.items()
        )

    def is_gone(self, test: str) -> bool:
        return self.family[test].name not in self.tests.others

    def weakened(self, test: str, why: str, detail: str = "") -> Weakening:
        return weakening_of(self.family[test], self.tests, why, detail)

    def all_weakened(self, why: str) -> list[Weakening]:
        return [self.weakened(test.id, why) for test in {test.family: test for test in self.old}.values()]

    def gap(self, text: str, escaped: bool = False) -> None:
        first = next(iter(self.family.values())).cases[0]
        self.gaps.append(TESTS_NOT_COMPARED.gap(text, first.file, first.line or 1, escaped=escaped))

    def not_run(self) -> list[Weakening]:
        ran = {self.family[test.id].name for test in self.old}
        others = {f.name: f.cases[0].id for f in self.family.values() if f.name not in ran}
        return [
            self.weakened(test, "could not be compared, as it fails when run apart")
            for test in others.values()
        ]


def examining(tests: Sequence[Result], alone: bool = False) -> Invocation:
    """By default whole files run, since a test may depend on those before it."""
    chosen = selecting(tests) if alone else Invocation(files=tuple({test.file for test in tests}))
    return replace(chosen, examined=tuple({test.family for test in tests}))
