"""What can become of a test. `core.account` gives each test one of these fates."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from ohx.core import excuses
from ohx.core.contract import Baseline
from ohx.core.excuses import Excuse
from ohx.core.findings import Rule
from ohx.core.incidents import Incident
from ohx.core.results import Result, TestId
from ohx.core.runs import Tests
from ohx.core.settings import Quarantine


class Expected(Struct, frozen=True):
    """What one suite must show."""

    baseline: Baseline
    quarantine: Sequence[Quarantine] = ()  # the entries that hold today
    scope: range | None = None  # for one job of a CI matrix
    task_rule: Rule | None = None  # set for a task. The base fails its tests, so it can excuse nothing
    renamed: Mapping[str, TestId] = {}  # the locked id of each test function that was only renamed or moved


class Passed(Struct, frozen=True):
    result: Result


class Spared(Struct, frozen=True):
    """A quick run left it out, since the change cannot reach it."""

    result: Result  # as it was at locking


class Failed(Struct, frozen=True):
    result: Result
    intermittent: bool = False  # it has also passed, under the same conditions
    passes_alone: bool = False
    only_earlier: bool = False  # it failed in an earlier verification of this tree, and not in this one


class Missing(Struct, frozen=True):
    result: Result  # as it was at locking
    now: Result | None = None  # if it was skipped, or expected to fail
    cut_off: bool = False  # its run ended, or its file failed to load, before it could have a result


class Outdated(Struct, frozen=True):
    """The base no longer passes it either, so it says nothing about the change."""

    result: Result
    failed: bool  # otherwise it no longer runs


class Excused(Struct, frozen=True):
    result: Result
    excuse: Excuse


Fate = Passed | Spared | Failed | Missing | Outdated | Excused
Fates = dict[TestId, Fate]


class Account(Struct, frozen=True):
    expected: Expected
    # `LOCKED` has every protected test. Besides those, each has only the tests that did not do as they must.
    fates: dict[Tests, Fates]
    incidents: list[Incident]  # outside the tests
    new: int  # tests that the baseline did not have


def sound_families(found: Account) -> frozenset[str]:
    """The families in which no protected test went wrong. In one job of a CI matrix, some did not run at all."""
    fates = found.fates[Tests.LOCKED]
    if found.expected.task_rule:
        unsound = {fate.result.test.function for fate in fates.values() if not isinstance(fate, Passed)}
    else:
        protected = (test.test for test in found.expected.baseline.protected())
        unsound = {test.family for test in protected if test in fates and not has_passed(fates[test])}
    return frozenset(test.family for test in found.expected.baseline.protected()) - unsound


def has_passed(fate: Fate) -> bool:
    """Whether the deciding run passed it, and no other failed it."""
    return isinstance(fate, Passed) or (
        isinstance(fate, Excused) and isinstance(fate.excuse, excuses.Relabelled)
    )
