"""Cut a suite into consecutive parts of equal cost."""

import bisect
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from ohx.core.ledger import Footprint, Ledger
from ohx.core.paths import ancestors, name, parent
from ohx.core.results import Result
from ohx.suites.pytest.ids import names_of, spelt, split_path
from ohx.suites.pytest.plan import CACHES, Invocation

_TEMPORARY = re.compile(r"tmp\w{6,}")
# A cut between files is the least likely to part tests that need each other, so it may be this much less even.
_SLACK = {"file": 0.02, "unit": 0.01}


def unit_of(test: Result) -> str:
    """Its function or class."""
    return spelt(test.file, next(iter(names_of(test.id)), ""))


def cut(
    tests: Sequence[Result],
    costs: Sequence[float],
    parts: int,
    whole: Collection[str] = (),
    cases: bool = True,
) -> list[range]:
    """At most `parts` ranges that cover `tests`. No file of `whole` is divided, nor a class but between its `cases`."""
    ends = [0.0, *itertools.accumulate(costs)]
    last_of = {key: index for index, test in enumerate(tests) for key in (test.file, unit_of(test))}
    places: dict[str, list[int]] = {"file": [], "unit": [], "case": []}
    open_file = open_unit = -1
    for index, test in enumerate(tests):
        # A plugin may interleave files. Then there is no place between them.
        if index and index > open_file:
            places["file"].append(index)
        elif index and test.file not in whole and index > open_unit:
            places["unit"].append(index)
        elif cases and index and test.file not in whole and test.family == tests[index - 1].family:
            places["case"].append(index)
        open_file, open_unit = max(open_file, last_of[test.file]), max(open_unit, last_of[unit_of(test)])
    cuts = {0, len(tests)}
    for part in range(1, parts):
        ideal, choices = ends[-1] * part / parts, []
        for kind, found in places.items():
            near = bisect.bisect(found, ideal, key=ends.__getitem__)
            choices += [
                (abs(ends[at] - ideal) - ends[-1] * _SLACK.get(kind, 0), at)
                for at in found[max(0, near - 1) : near + 1]
            ]
        cuts |= {min(choices)[1]} if choices else set()
    return [range(start, end) for start, end in itertools.pairwise(sorted(cuts))]


def invocation_for(tests: Sequence[Result], part: range, spare_files: Collection[str]) -> Invocation:
    """Whatever is collected falls to exactly one part. The last also gets the files that had no test."""
    ours = tests[part.start : part.stop]
    files, units = {test.file: None for test in ours}, Counter(map(unit_of, ours))
    before, after = (Counter(map(unit_of, each)) for each in (tests[: part.start], tests[part.stop :]))
    others: dict[str, list[str]] = defaultdict(list)
    for unit in (before | after).keys() - units.keys():
        file, top = split_path(unit)
        if file in files:
            others[file].append(top)
    windows = {
        unit: (before[unit], before[unit] + count if after[unit] else None)
        for unit, count in units.items()
        if before[unit] or after[unit]
    }
    spare = set(spare_files).difference(test.file for test in tests) if part.stop == len(tests) else ()
    return Invocation(
        files=(*files, *spare),
        others={f: tuple(names) for f, names in others.items() if names},
        windows=windows,
    )


def costs_of(tests: Sequence[Result], collecting: Mapping[str, float]) -> list[float]:
    sizes = Counter(test.file for test in tests)
    return [test.seconds + collecting.get(test.file, 0) / sizes[test.file] for test in tests]


def share_a_file(ledgers: Sequence[Ledger], usual: Collection[str]) -> bool:
    """Whether a shard wrote where a later one looked, or put a file that is not `usual` where it listed."""
    earlier: set[str] = set()
    for ledger in ledgers:
        asked = ledger.footprint or Footprint()
        new = (path for path in earlier if path not in usual and not _TEMPORARY.match(name(path)))
        if earlier & asked.touched or any(parent(path) in asked.opened for path in new):
            return True
        earlier |= written(ledger)
    return False


def written(ledger: Ledger) -> set[str]:
    """Without caches, and the folders above them, which pytest makes again in case they are missing."""
    targets = {attempt.target for attempt in ledger.inside if attempt.kind == "write"}
    caches = {target for target in targets if any(cache in target for cache in CACHES)}
    return targets - {above or "." for cache in caches for above in ancestors(cache)}
