"""Pair each expected test with the result that stands for it now."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from ohx.core.results import SUBTEST, Result

# Timestamps, versions (with their dev and local parts), addresses, UUIDs and positions.
_VOLATILE = re.compile(r"\d+(\.\d+)+[\w.+]*|(0x)?[0-9a-f]{4,}(-[0-9a-f]{4,})*|\d+")
# pytest names a value that it cannot spell by its argument and its position, as in `expected12`.
_POSITION = re.compile(r"(?<=[^\W\d])\d+(?=[-\]])")


class Pairing(Struct, frozen=True):
    found: dict[str, Result]  # by the expected id
    new: list[Result]


def pair(expected: Iterable[Result], results: Iterable[Result], unstable: Collection[str] = ()) -> Pairing:
    """Equal ids first; then, within a family and in order, ids that differ in numbers alone.

    Subtests, and the families in `unstable`, pair by position whatever their labels.
    No result ever stands for two expected tests, so a lost case always shows.
    """
    left = {result.id: result for result in results}
    found: dict[str, Result] = {}

    def by_values(result: Result) -> str:
        return result.family + "\0" + _POSITION.sub("", result.id[len(result.family) :])

    def by_shape(result: Result) -> str:
        return result.family + "\0" + _VOLATILE.sub("0", result.id[len(result.family) :])

    def by_position(result: Result) -> str:
        loose = result.family.endswith(SUBTEST) or result.family in unstable
        return result.family if loose else result.id

    keys: list[Callable[[Result], str]] = [lambda result: result.id, by_values, by_shape, by_position]
    waiting = list(expected)
    for key in keys:
        if not waiting:
            break
        queues: dict[str, deque[Result]] = defaultdict(deque)
        for result in left.values():
            queues[key(result)].append(result)
        for test in waiting:
            if queue := queues.get(key(test)):
                found[test.id] = left.pop(queue.popleft().id)
        waiting = [test for test in waiting if test.id not in found]
    return Pairing(found, list(left.values()))
