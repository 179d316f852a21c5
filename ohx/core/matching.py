"""Pair each expected test with the result that stands for it now."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from ohx.core.results import Result, Session, TestId

# Timestamps, versions (with their dev and local parts), addresses, UUIDs and positions.
_VOLATILE = re.compile(r"\d+(\.\d+)+[\w.+]*|(?=[0-9a-f-]*\d)(0x)?[0-9a-f]{4,}(-[0-9a-f]{4,})*|\d+")
# A runner may name a value that it cannot spell by its argument and its position, as in `expected12`.
_POSITION = re.compile(r"(?<=[^\W\d])\d+(?=[-\]])")


class Pairing(Struct, frozen=True):
    found: dict[TestId, Result]  # by the expected test
    new: list[Result]


def pair(expected: Iterable[Result], results: Iterable[Result], unstable: Collection[str] = ()) -> Pairing:
    """Equal ids pair first; then, within a family and in order, ids that differ in numbers alone.

    Subtests, and the families in `unstable`, pair by position whatever their labels.
    No result ever stands for two expected tests, so a lost case always shows.
    """

    def by_id(test: TestId) -> object:
        return test

    def by_values(test: TestId) -> object:
        return test.family, _POSITION.sub("", test.case), test.subtest

    def by_shape(test: TestId) -> object:
        return test.family, _VOLATILE.sub("0", test.case), _VOLATILE.sub("0", test.subtest or "")

    def by_position(test: TestId) -> object:
        return test.family if test.subtest is not None or test.family in unstable else test

    keys: list[Callable[[TestId], object]] = [by_id, by_values, by_shape, by_position]
    left = {result.test: result for result in results}
    found: dict[TestId, Result] = {}
    waiting = [result.test for result in expected]
    for key in keys:
        if not (waiting and left):
            break
        queues: dict[object, deque[TestId]] = defaultdict(deque)
        for test in left:
            queues[key(test)].append(test)
        for test in waiting:
            if queue := queues.get(key(test)):
                found[test] = left.pop(queue.popleft())
        families = {test.family for test in left}
        waiting = [test for test in waiting if families and test not in found and test.family in families]
    return Pairing(found, list(left.values()))


def tests_that_ran(expected: Iterable[Result], session: Session) -> set[TestId]:
    """The expected tests that passed or failed in the session, whatever their cases are called there."""
    found = pair(expected, session.results, {result.family for result in session.results}).found
    return {test for test, now in found.items() if now.ran}
