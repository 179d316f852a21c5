"""Compare what a test's checks saw on the locked source and on the change's, once one of its inputs is another."""

import re
from collections import defaultdict
from typing import Any

from msgspec import Struct

from ohx.core.results import Result, Session
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.values import alike, shown, well_formed

_NO_ERROR = re.compile(r"DID NOT RAISE|^E +AssertionError: \w+ not raised", re.MULTILINE)
_FAILED_CHECK = re.compile(r"^E +(assert |AssertionError)", re.MULTILINE)


class Sight(Struct, frozen=True):
    """One test in one session, in which no check stops it."""

    result: Result
    values: dict[str, list[list[Any]]]  # for each check, what it was shown each time


class Difference(Struct, frozen=True):
    test: str
    now: str
    was: str


def sights(run: Session, seen: Observations) -> dict[str, Sight]:
    found = {}
    for result in (r for r in run.results if r.id in seen.examined and r.outcome in ("passed", "failed")):
        values = defaultdict(list)
        for fact in seen.examined[result.id].facts:
            if len(fact) > 4 and fact[2] != "parts" and all(map(well_formed, fact[4:])):
                values[str(fact[0])].append(fact[4:])
        found[result.id] = Sight(result, values)
    return found


def incomparable(old: dict[str, Sight], new: dict[str, Sight]) -> set[str]:
    """The checks whose values differ with the tests as they are: a time, say, or an object with a new field."""
    return {
        site
        for test, was in old.items()
        for site, values in was.values.items()
        if test not in new or not alike(values, new[test].values.get(site, []))
    }


def difference(old: Sight, new: Sight, ignored: set[str]) -> Difference | None:
    """Refusing the other input is validation, and no difference."""
    test = new.result.id
    for site, rounds in old.values.items():
        for was, now in zip(rounds, () if site in ignored else new.values.get(site, ()), strict=False):
            for theirs, ours in zip(was, now, strict=False):
                if not alike(theirs, ours):
                    return Difference(test, f"the check at {site} sees {shown(ours)}", shown(theirs))
    if old.result.outcome == "passed" and _NO_ERROR.search(new.result.text):
        return Difference(test, "the expected error is not raised", "the error")
    return None


def got_a_wrong_answer(test: Result) -> bool:
    """Any other failure may be new validation, or a new limit, that refuses what ohx made up."""
    return bool(_FAILED_CHECK.search(test.text) or _NO_ERROR.search(test.text))
