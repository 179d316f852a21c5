"""Try faults against the tests that execute their lines."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from ohx.checks.python.faults.choose import Fault
from ohx.core.request import Selection
from ohx.core.results import SUBTEST, Result, Run
from ohx.suites.pytest.events import Examination

# Runs sessions in one sandbox, starting none after so many seconds.
Runner = Callable[[Sequence[Selection], float], list[Run]]
Depths = dict[str, dict[int, int]]
_SLACK, _START_SECONDS = 10, 5


class Coverage:
    """Which of some passing tests execute which lines."""

    def __init__(self, tests: Sequence[Result], examined: Mapping[str, Examination]) -> None:
        self.depths: Depths = {}
        self._all = list(tests)
        self._tests: dict[tuple[str, int], list[Result]] = {}
        for test in tests:
            for path, lines in examined[test.id].lines.items() if test.id in examined else ():
                for line, depth in lines:
                    known = self.depths.setdefault(path, {})
                    known[line] = min(depth, known.get(line, depth))
                    self._tests.setdefault((path, line), []).append(test)

    def reaching(self, fault: Fault) -> list[Result]:
        if not fault.reach:
            return self._all
        return list(
            {t.id: t for line in fault.reach for t in self._tests.get((fault.path, line), ())}.values()
        )


def try_faults(
    faults: Sequence[Fault],
    coverage: Coverage,
    runner: Runner,
    read: Callable[[str], bytes | None],
    seconds: float,
    jobs: int,
) -> dict[Fault, str | None]:
    """For each fault that was tried in time: the test that noticed it, or None."""
    noticed: dict[Fault, str | None] = {fault: None for fault in faults if not coverage.reaching(fault)}
    waiting = [fault for fault in faults if fault not in noticed]

    def share(faults: Sequence[Fault], whole_files: bool = False) -> dict[Fault, str | None]:
        sound = [_selection(coverage.reaching(fault), whole_files, not fault.reach) for fault in faults]
        broken = [
            replace(
                selection, fault=(fault.path, fault.applied_to(read(fault.path) or b"").decode("latin-1"))
            )
            for fault, selection in zip(faults, sound, strict=True)
        ]
        # Tests that fail without any fault would seem to notice every one.
        everything = _selection([test for fault in faults for test in coverage.reaching(fault)], whole_files)
        untouched, *runs = runner([everything, *broken], seconds)
        if _failure(untouched) and not whole_files:
            return share(faults, whole_files=True)
        return (
            {}
            if _failure(untouched)
            else {f: _failure(run) for f, run in zip(faults, runs, strict=True) if run.began}
        )

    shares = [waiting[start::jobs] for start in range(jobs) if waiting[start::jobs]]
    with ThreadPoolExecutor(jobs) as pool:
        for found in pool.map(share, shares):
            noticed |= found
    return noticed


def _selection(tests: Sequence[Result], whole_files: bool, by_family: bool = False) -> Selection:
    """`by_family`: the fault may change which cases there are."""
    by_id = {test.id: test for test in tests}
    limit = _START_SECONDS + _SLACK * sum(test.seconds for test in by_id.values())
    return Selection(
        files=tuple({test.file for test in tests}),
        tests=None
        if whole_files
        else tuple({test.family.removesuffix(SUBTEST) for test in tests} if by_family else by_id),
        by_family=by_family,
        seconds=limit * (_SLACK if whole_files else 1),
    )


def _failure(run: Run) -> str | None:
    failed = next(
        (result.id for result in (*run.results, *run.collection) if result.outcome == "failed"), None
    )
    stop = run.interruption
    return failed or (stop and (stop.test or stop.file or "the run")) or None
