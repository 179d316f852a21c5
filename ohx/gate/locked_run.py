"""The run of the locked tests: in shards where that gives the same result, and otherwise in one process."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from ohx.core.ledger import Footprint
from ohx.core.matching import pair
from ohx.core.request import Selection
from ohx.core.results import Result
from ohx.gate.endings import new_failures
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution, Progress
from ohx.lab.reconcile import FAILED_BEFORE
from ohx.lab.retry import repeat
from ohx.suites.pytest import shards
from ohx.suites.pytest.sentinel import Control
from ohx.suites.pytest.sharing import may_touch_shared_state, undivided_files
from ohx.suites.pytest.source import SourceChange

# A shard costs a sandbox, a copy of the tree and pytest's start.
SECONDS_A_SHARD, MOST_SHARDS = 0.6, 32


def run_locked(
    source: SourceChange,
    runs: Runs,
    jobs: int,
    progress: Progress | None,
    twin_of: Control | None,
    **watch: Any,
) -> Execution:
    """With `contract.scope`, only those tests need to have run."""
    contract = source.change.contract
    suite, twin = contract.suite, twin_of.twin if twin_of else None
    tests = [test for test in suite.baseline if test.id == test.parent]
    scope = range(len(tests)) if contract.scope is None else contract.scope
    costs = shards.costs_of(tests, suite.collecting)[scope.start : scope.stop]
    wanted = max(1, min(jobs, MOST_SHARDS, int(sum(costs) / SECONDS_A_SHARD)))

    def in_one_process() -> Execution:
        return runs.locked(
            [runs.judged(Selection(twin=twin))], _adding_up(progress, 1, len(tests))(0), **watch
        )

    whole = undivided_files(suite)
    if (wanted == 1 and len(scope) == len(tests)) or whole is None or may_touch_shared_state(source):
        return in_one_process()
    parts = [
        range(scope.start + p.start, scope.start + p.stop)
        for p in shards.cut(tests[scope.start : scope.stop], costs, wanted, whole)
    ]
    selections = [
        replace(
            runs.judged(shards.selection_for(tests, part, runs.known_files)),
            preload=suite.preload,
            residue=part.stop < len(tests),
        )
        for part in parts
    ]
    if (
        twin_of
        and (at := next((i for i, s in enumerate(selections) if twin_of.path in (s.files or ())), None))
        is not None
    ):
        selections[at] = replace(selections[at], twin=twin)
    told = _adding_up(progress, len(parts), len(scope))
    with runs.bench.pool(len(parts)) as pool:
        executions = list(
            pool.map(lambda i: runs.locked([selections[i]], told(i), **watch), range(len(parts)))
        )
    execution = shards.joined(executions)
    if execution is not None and (
        runs.bench.stop.is_set()
        or _stands(
            source,
            runs,
            execution,
            tests[parts[0].stop : scope.stop] if not scope.start else tests[scope.start : scope.stop],
        )
    ):
        return execution
    return in_one_process()


def _stands(source: SourceChange, runs: Runs, execution: Execution, later: Sequence[Result]) -> bool:
    """Whether one process would have shown the same. `later` are the tests that lacked their predecessors."""
    contract, run = source.change.contract, execution.runs[0]
    if run.interruption or run.contradictions:
        return bool(
            run.interruption
            and (run.interruption.by_limit or run.interruption.test not in {t.id for t in later})
        )
    if new_failures(run, contract.suite.failures):
        return False
    usual = (contract.suite.footprint or Footprint()).touched
    if execution.seen[0].residue - contract.suite.residue or shards.share_a_file(execution.shards, usual):
        return False
    if contract.suite.footprint and not all(ledger.footprint for ledger in execution.shards):
        return False
    # Another machine's shard might have read what this one wrote.
    if contract.scope and any(shards.written(ledger) - usual for ledger in execution.shards):
        return False
    known = {result.id for result in contract.suite.collection}
    if any(result.id not in known for result in run.collection):
        return False
    pairing, late = pair(contract.suite.baseline, run.results), {test.id for test in later}
    protected = contract.protected()
    if any(test.id not in pairing.found for test in protected):
        return False
    odd = [test for test in protected if test.parent in late and pairing.found[test.id].outcome != "passed"]
    # One that passes alone on the locked commit needs no predecessor, so its failure is the change's.
    alone = repeat(lambda chosen: runs.control(chosen).runs, odd, 1) if odd else {}
    newly_run = [
        now
        for test, now in pairing.found.items()
        if now.outcome == "failed" and test in late and test not in alone
    ]
    failed_before = {entry.test for entry in contract.suite.unprotected if entry.reason in FAILED_BEFORE}
    return all(passes == [True] for passes in alone.values()) and all(
        now.id in failed_before for now in newly_run
    )


def _adding_up(progress: Progress | None, parts: int, total: int) -> Callable[[int], Progress | None]:
    done, lock = [0] * parts, threading.Lock()

    def of_part(index: int) -> Progress | None:
        def told(finished: int, _collected: int) -> None:
            with lock:
                done[index] = finished
                assert progress
                progress(sum(done), total)

        return told if progress else None

    return of_part
