"""Try faults against the tests that execute their lines."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ohx.checks.python.faults.choose import Fault
from ohx.core.results import Result, Session
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.observations import Examination, Observations
from ohx.suites.pytest.plan import Instruments, Invocation

Depths = dict[str, dict[int, int]]
# A test that uses this many times its usual seconds, and these more, of the processor is taken for an endless loop.
_SLACK, _SPARE_CPU_SECONDS = 10, 2
# A session that waits this much longer is ended, and shows nothing about its fault.
_SPARE_SECONDS = 8
# What a session costs besides collecting and running its tests.
_START_SECONDS = 0.2


class Coverage:
    """Which of some passing tests execute which lines."""

    def __init__(self, tests: Sequence[Result], examined: Mapping[str, Examination]) -> None:
        self.depths: Depths = {}
        self._all = list(tests)
        self._tests: dict[tuple[str, int], list[Result]] = {}
        for test in (test for test in tests if test.id in examined):
            for path, lines in examined[test.id].lines.items():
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


def affordable(
    faults: Sequence[Fault], coverage: Coverage, change: PythonChange, work: float, in_tests: float = math.inf
) -> list[Fault]:
    """Return the first faults, as many as take `work` seconds by the durations at locking, and at least one.

    At most `in_tests` of those go to the tests themselves.
    No clock takes part, so a busy machine tries the same faults as an idle one.
    """
    usual = {test.id: test.seconds for test in change.baseline.results}
    for number, fault in enumerate(faults):
        if min(work, in_tests) <= 0:
            return list(faults[:number])
        tests = coverage.reaching(fault)
        seconds = sum(usual.get(test.id, 0) for test in tests)
        work, in_tests = work - _START_SECONDS - seconds, in_tests - seconds
        work -= sum(change.facts.collecting.get(file, 0) for file in {test.file for test in tests})
    return list(faults)


def try_faults(
    faults: Sequence[Fault], coverage: Coverage, experiments: Experiments, tests: Tests, seconds: float
) -> dict[Fault, str | None]:
    """Return the test that noticed each fault, or None where no test did.

    A fault is left out if its session gave no result, or had not begun after `seconds`.
    """
    noticed: dict[Fault, str | None] = {fault: None for fault in faults if not coverage.reaching(fault)}
    waiting, jobs = [fault for fault in faults if fault not in noticed], experiments.lab.jobs
    slowest = max((test.seconds for fault in waiting for test in coverage.reaching(fault)), default=0)

    def experiment(share: Sequence[Fault], whole_files: bool, planted: bool = True) -> Experiment:
        cpu_seconds = (_SPARE_CPU_SECONDS + _SLACK * slowest) * (_SLACK if whole_files else 1)
        invocations = []
        for fault in share if planted else ():
            invocation = _invocation(coverage.reaching(fault), cpu_seconds, whole_files, not fault.reach)
            broken = fault.applied_to(experiments.change.after(fault.path) or b"")
            invocations.append(replace(invocation, replaced={fault.path: broken}, fail_fast=True))
        if not planted:
            reaching = [test for fault in share for test in coverage.reaching(fault)]
            invocations.append(_invocation(reaching, cpu_seconds, whole_files))
        limit = ("-p", "_ohx_probe.cpu_limit", f"--ohx-cpu-seconds={cpu_seconds}")
        return Experiment(Side.CHANGE, tests, invocations, Instruments(budget=seconds, more_arguments=limit))

    whole_files = False
    while waiting:
        shares = [waiting[start::jobs] for start in range(min(jobs, len(waiting)))]
        # Tests that fail without any fault would seem to notice every one, so they also run untouched.
        control, *runs = experiments.side_by_side(
            [experiment(waiting, whole_files, planted=False), *(experiment(s, whole_files) for s in shares)]
        )
        untouched = _outcome(control.sessions[0], control.observed[0])
        if untouched.failure or not untouched.is_known:
            if whole_files:
                break
            whole_files = True  # A test may need those before it.
            continue
        waiting = []
        for share, probed in zip(shares, runs, strict=True):
            broken = map(_outcome, probed.sessions, probed.observed)
            noticed |= {
                fault: each.failure for fault, each in zip(share, broken, strict=True) if each.is_known
            }
            # A fault that meets a limit, as of memory, ends the run. Those after it get another.
            begun = [session for session in probed.sessions if session.began]
            if begun and begun[-1].met_a_limit:
                waiting += share[len(begun) :]
    return noticed


def _invocation(
    tests: Sequence[Result], cpu_seconds: float, whole_files: bool, by_family: bool = False
) -> Invocation:
    """`by_family` is for a fault that may change which cases there are."""
    by_id = {test.id: test for test in tests}
    seconds = _SPARE_SECONDS + _SLACK * sum(test.seconds for test in by_id.values())
    names = {test.test.function for test in tests} if by_family else by_id
    return Invocation(
        files=tuple({test.file for test in tests}),
        tests=None if whole_files else tuple(names),
        by_family=by_family,
        seconds=cpu_seconds + (_SLACK * seconds if whole_files else seconds),
    )


class _Outcome(NamedTuple):
    failure: str | None  # the test or file that failed
    is_known: bool = True


def _outcome(session: Session, seen: Observations) -> _Outcome:
    for result in (*session.results, *session.collection):
        if result.outcome == "failed":
            return _Outcome(result.id)
    # A session that never reported its end was stopped from outside, as by a clock on a busy machine.
    if seen.status is None:
        return _Outcome(None, is_known=False)
    stop = session.interruption
    return _Outcome(stop.test or stop.file or "the session") if stop else _Outcome(None)
