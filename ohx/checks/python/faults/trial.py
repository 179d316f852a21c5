"""Try faults against the tests that execute their lines."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ohx.checks.python.faults.choose import Fault
from ohx.core.results import Result, Session
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.observations import Examination
from ohx.suites.pytest.plan import Instruments, Invocation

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
    faults: Sequence[Fault], coverage: Coverage, runs: Experiments, tests: Tests, seconds: float
) -> dict[Fault, str | None]:
    """For each fault that was tried in time: the test that noticed it, or None."""
    noticed: dict[Fault, str | None] = {fault: None for fault in faults if not coverage.reaching(fault)}
    waiting, jobs = [fault for fault in faults if fault not in noticed], runs.lab.jobs
    shares = [waiting[start::jobs] for start in range(min(jobs, len(waiting)))]

    def experiment(share: Sequence[Fault], whole_files: bool) -> Experiment:
        # Tests that fail without any fault would seem to notice every one, so they first run untouched.
        untouched = _selection([test for fault in share for test in coverage.reaching(fault)], whole_files)
        broken = [
            replace(
                _selection(coverage.reaching(fault), whole_files, not fault.reach),
                replaced={fault.path: fault.applied_to(runs.change.after(fault.path) or b"")},
                fail_fast=True,
            )
            for fault in share
        ]
        return Experiment(Side.CHANGE, tests, [untouched, *broken], Instruments(budget=seconds))

    for whole_files in (False, True):
        done = zip(
            shares, runs.side_by_side([experiment(share, whole_files) for share in shares]), strict=True
        )
        shares = []
        for share, probed in done:
            untouched, *sessions = probed.sessions
            if _failure(untouched):
                shares.append(share)
            else:
                noticed |= {f: _failure(each) for f, each in zip(share, sessions, strict=True) if each.began}
    return noticed


def _selection(tests: Sequence[Result], whole_files: bool, by_family: bool = False) -> Invocation:
    """`by_family`: the fault may change which cases there are."""
    by_id = {test.id: test for test in tests}
    limit = _START_SECONDS + _SLACK * sum(test.seconds for test in by_id.values())
    return Invocation(
        files=tuple({test.file for test in tests}),
        tests=None if whole_files else tuple({test.test.function for test in tests} if by_family else by_id),
        by_family=by_family,
        seconds=limit * (_SLACK if whole_files else 1),
    )


def _failure(run: Session) -> str | None:
    failed = next(
        (result.id for result in (*run.results, *run.collection) if result.outcome == "failed"), None
    )
    stop = run.interruption
    return failed or (stop and (stop.test or stop.file or "the run")) or None
