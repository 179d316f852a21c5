"""The seam between the gate and a check. `docs/architecture.md` says how to add one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from ohx.core.change import Change
from ohx.core.findings import Finding, Gap, Rule
from ohx.core.ledger import Attempt
from ohx.core.proof import Proof
from ohx.core.results import TestId
from ohx.core.review import Behaviour, CheckerResult
from ohx.core.runs import Lab, Probes, Run
from ohx.core.settings import Quarantine
from ohx.suites.pytest.change import PythonChange, python_change
from ohx.suites.suite import Ability, Suite


class First(Struct, frozen=True, eq=False):
    """One suite's first runs, after the retry."""

    suite: Suite
    locked: Sequence[Run]  # one, or its shards
    own: Run | None = None
    edited_files: frozenset[str] | None = frozenset()  # None if the change may reach any test
    sound: frozenset[str] = frozenset()  # the families whose protected tests all passed
    elsewhere: frozenset[str] = frozenset()  # the families of which other jobs of a CI matrix run any
    beside: Sequence[Run] = ()  # the first runs of the other suites, and of the tasks' acceptance tests
    quarantine: Sequence[Quarantine] = ()  # the entries that hold today

    @property
    def stopped_early(self) -> bool:
        return any(run.stopped_early for run in self.locked)


class CheckResult(Struct, frozen=True):
    """An empty result says that the check looked at everything, and found nothing."""

    findings: Sequence[Finding] = ()
    gaps: Sequence[Gap] = ()
    renamed: Mapping[str, TestId] = {}  # the locked id of each test function that was only renamed or moved
    attempts: Sequence[Attempt] = ()
    checkers: Sequence[CheckerResult] = ()
    behaviour: Sequence[Behaviour] = ()
    proofs: Sequence[Proof] = ()  # one for each suite

    @classmethod
    def of(cls, found: Iterable[Finding | Gap]) -> "CheckResult":
        both = list(found)
        return cls(
            [each for each in both if isinstance(each, Finding)], [g for g in both if isinstance(g, Gap)]
        )

    @classmethod
    def joined(cls, results: Iterable["CheckResult"]) -> "CheckResult":
        parts = list(results)
        return cls(
            [finding for part in parts for finding in part.findings],
            [gap for part in parts for gap in part.gaps],
            {function: test for part in parts for function, test in part.renamed.items()},
            [attempt for part in parts for attempt in part.attempts],
            [checker for part in parts for checker in part.checkers],
            list(dict.fromkeys(row for part in parts for row in part.behaviour)),
            [proof for part in parts for proof in part.proofs],
        )


class Check(Protocol):
    """It runs for each suite that has what it `needs`. One that needs nothing runs once, for the whole change."""

    rules: tuple[Rule, ...]  # of its findings and its gaps
    needs: frozenset[Ability] = frozenset()

    def prepare(self, suite: Suite) -> Probes:
        """What the suite's first runs must watch."""
        return Probes()

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult: ...


class StaticCheck(Check):
    """A check that only reads the change."""

    def __init__(
        self, rule: Rule, find: Callable[[PythonChange], Iterable[Finding | Gap]], *more: Rule
    ) -> None:
        self.rules, self._find = (rule, *more), find

    def read(self, change: Change) -> CheckResult:
        return CheckResult.of(self._find(python_change(change)))

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        return self.read(change)
