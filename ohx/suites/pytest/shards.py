"""Cut a suite into consecutive parts of equal cost, and put their runs together again."""

import bisect
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from ohx.core.ledger import Footprint, Ledger
from ohx.core.paths import ancestors, name, parent
from ohx.core.request import Selection
from ohx.core.results import Result, Run
from ohx.lab.bench import Execution
from ohx.suites.pytest.events import Seen

_CACHES = ("pytest_cache", "pytest-cache", ".hypothesis", "__pycache__")
_TEMPORARY = re.compile(r"tmp\w{6,}")
# A cut between files is the least likely to part tests that need each other, so it may be this much less even.
_SLACK = {"file": 0.02, "unit": 0.01}


def unit_of(test: Result) -> str:
    """Its function or class."""
    return f"{test.file}::{test.id.partition('[')[0].partition('::')[2].partition('::')[0]}"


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


def selection_for(tests: Sequence[Result], part: range, spare_files: Collection[str]) -> Selection:
    """Whatever is collected falls to exactly one part. The last also gets the files that had no test."""
    ours = tests[part.start : part.stop]
    files, units = {test.file: None for test in ours}, Counter(map(unit_of, ours))
    before, after = (Counter(map(unit_of, each)) for each in (tests[: part.start], tests[part.stop :]))
    others: dict[str, list[str]] = defaultdict(list)
    for unit in (before | after).keys() - units.keys():
        file, _, top = unit.rpartition("::")
        others[file] += [top] * (file in files)
    windows = {
        unit: (before[unit], before[unit] + count if after[unit] else None)
        for unit, count in units.items()
        if before[unit] or after[unit]
    }
    spare = set(spare_files).difference(test.file for test in tests) if part.stop == len(tests) else ()
    return Selection(
        files=(*files, *spare),
        others={f: tuple(names) for f, names in others.items() if names},
        windows=windows,
    )


def costs_of(tests: Sequence[Result], collecting: Mapping[str, float]) -> list[float]:
    sizes = Counter(test.file for test in tests)
    return [test.seconds + collecting.get(test.file, 0) / sizes[test.file] for test in tests]


def joined(executions: Sequence[Execution]) -> Execution | None:
    """None if a test ran twice, as when its cases come in another order each time."""
    runs, seen = [execution.runs[0] for execution in executions], Seen()
    results = tuple(result for run in runs for result in run.results)
    if len({result.id for result in results}) < len(results):
        return None
    for part in (execution.seen[0] for execution in executions):
        seen.add(part)
    run = Run(
        results=results,
        collection=tuple({result.id: result for run in runs for result in run.collection}.values()),
        interruption=next((run.interruption for run in runs if run.interruption), None),
        contradictions=tuple(text for run in runs for text in run.contradictions),
        began=all(run.began for run in runs),
        signs=tuple(dict.fromkeys(sign for run in runs for sign in run.signs)),
        outside_modules={module: file for run in runs for module, file in run.outside_modules.items()},
        failures=tuple(failure for run in runs for failure in run.failures),
        switched_off=runs[0].switched_off,
        held_back=tuple({path: None for run in runs for path in run.held_back}),
    )
    return replace(
        executions[0],
        runs=[run],
        seen=[seen],
        output=b"\n".join(execution.output for execution in executions)[-64 * 1024 :],
        rewritten=tuple({path: None for execution in executions for path in execution.rewritten}),
        shards=tuple(execution.ledger for execution in executions),
    )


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
    caches = {target for target in targets if any(cache in target for cache in _CACHES)}
    return targets - {above or "." for cache in caches for above in ancestors(cache)}
