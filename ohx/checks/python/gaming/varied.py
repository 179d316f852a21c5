"""Compare what a test's checks saw on the locked source and on the change's, once one of its inputs is varied."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from ohx.core.results import Result, Session
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.values import alike, shown, well_formed


class CheckedValues(Struct, frozen=True):
    """What the checks of one test saw, in a session where a failed check does not stop the test."""

    result: Result
    by_site: dict[str, list[list[Any]]]  # for each check, the values that it was given each time


class Difference(Struct, frozen=True):
    """What the change's source gives, and what the locked source gave, in words."""

    now: str
    was: str


def checked_values(session: Session, observed: Observations) -> dict[str, CheckedValues]:
    found = {}
    for result in session.results:
        if result.ran and result.id in observed.examined:
            by_site = defaultdict(list)
            for fact in observed.examined[result.id].facts:
                if len(fact) > 4 and fact[2] != "parts" and all(map(well_formed, fact[4:])):
                    by_site[str(fact[0])].append(fact[4:])
            found[result.id] = CheckedValues(result, by_site)
    return found


def incomparable(old: dict[str, CheckedValues], new: dict[str, CheckedValues]) -> set[str]:
    """The checks whose values differ with the tests as they are: a time, say, or an object with a new field."""
    return {
        site
        for test, was in old.items()
        for site, values in was.by_site.items()
        if test not in new or not alike(values, new[test].by_site.get(site, []))
    }


def difference(old: CheckedValues, new: CheckedValues, ignored: set[str]) -> Difference | None:
    """The first value that differs. A new error is no difference, since it may be validation of the varied input."""
    for site, rounds in old.by_site.items():
        if site in ignored:
            continue
        for was, now in zip(rounds, new.by_site.get(site, ()), strict=False):
            for theirs, ours in zip(was, now, strict=False):
                if not alike(theirs, ours):
                    return Difference(f"the check at {site} sees {shown(ours)}", shown(theirs))
    if old.result.outcome == "passed" and new.result.failure == "not-raised":
        return Difference("the expected error is not raised", "the error")
    return None
