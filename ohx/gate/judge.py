"""Run a candidate, and find everything that stands between it and READY."""

import functools
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from msgspec.structs import replace

from ohx.gate.progress import Watcher
from ohx.gate.runs import Runs
from ohx.model.evidence import Tally
from ohx.model.findings import Finding
from ohx.model.matching import pair
from ohx.model.results import Result
from ohx.rules.change import Change, Observed
from ohx.rules.own_tests import files_to_run
from ohx.rules.registry import apply_rules
from ohx.runner.bench import Execution, Selection
from ohx.runner.reconcile import Reconciled, failure, not_run, reconcile_locked, reconcile_own
from ohx.runner.repeats import Diagnosis, diagnose


class Judgement(Struct, frozen=True):
    findings: list[Finding]
    tally: Tally
    executions: dict[str, Execution]


def judge(change: Change, runs: Runs, jobs: int, watch: Watcher) -> Judgement:
    contract = change.contract
    if contract.terms.settings.build is not None:
        watch("Building")
    if runs.built.failure:
        message = f"The `build` command failed: {runs.built.failure}"
        broken = Finding(
            rule="build-failed", message=message, detail=runs.built.output, remedy="Fix the build."
        )
        return Judgement([broken], Tally(contract.terms.protected), {})

    own_files = files_to_run(change)
    executions = _execute(runs, own_files, jobs, watch)
    locked = _with_unstable_ids(change, runs, executions["locked"])
    own_run = executions["own"].runs[0] if "own" in executions else None
    own = reconcile_own(contract, own_run) if own_run else None

    if locked.failed:
        watch("Repeating the failures")
    diagnoses = diagnose(locked.failed, lambda s: runs.locked(s).runs, lambda s: runs.control(s).runs)
    findings = [*locked.findings, *(_diagnosed(test, diagnoses[test.id], "locked") for test in locked.failed)]
    findings += [not_run(test, "no longer runs") for test in locked.missing]
    if own is not None:
        findings = [*_liftable(findings, own, own_files), *_own_findings(own, findings, runs)]
    findings += apply_rules(change, Observed(own_run, own_files))

    protected = {test.id for test in contract.protected()}
    excused = {test.parent for test in locked.failed} - {
        t.parent for t in locked.failed if diagnoses[t.id] != "flaky"
    }
    tally = Tally(
        protected=len(protected),
        passed=locked.passed,
        flaky=sum(
            test in protected and now.outcome == "failed" and now.parent in excused
            for test, now in locked.pairing.found.items()
        ),
        own=len(own_run.results) if own_run else 0,
        own_passed=own.passed if own else 0,
        unlocked=len(own.pairing.new) if own else 0,
    )
    return Judgement(findings, tally, executions)


def _execute(
    runs: Runs, own_files: Collection[str] | None, jobs: int, watch: Watcher
) -> dict[str, Execution]:
    run_locked = functools.partial(
        runs.locked, [Selection()], functools.partial(watch, "Running the locked tests")
    )
    if own_files is not None and not own_files:
        return {"locked": run_locked()}
    selection = Selection(files=None if own_files is None else tuple(own_files))
    run_own = functools.partial(
        runs.own, [selection], functools.partial(watch, "Running the change's own tests")
    )
    if jobs == 1:
        return {"locked": run_locked(), "own": run_own()}
    with ThreadPoolExecutor(1) as pool:
        own = pool.submit(run_own)
        return {"locked": run_locked(), "own": own.result()}


def _with_unstable_ids(change: Change, runs: Runs, execution: Execution) -> Reconciled:
    """Ids that differ from run to run on the locked commit too are matched by position."""
    locked = reconcile_locked(change.contract, execution.runs[0])
    renamed = {result.family for result in locked.pairing.new}
    suspects = [test for test in locked.missing if test.family in renamed]
    if not suspects:
        return locked
    control = runs.control([Selection(files=tuple({test.file for test in suspects}))]).runs[0]
    again = pair(change.contract.suite.baseline, control.results)
    unstable = {test.family for test in suspects if test.id not in again.found} & {
        r.family for r in again.new
    }
    return reconcile_locked(change.contract, execution.runs[0], unstable)


def _diagnosed(test: Result, diagnosis: Diagnosis, side: str) -> Finding:
    finding = failure(test, side)
    if diagnosis == "flaky":
        message = f"{test.id} failed, then passed; it is flaky on the locked commit too"
        return replace(finding, rule="test-flaky", severity="note", message=message, remedy="")
    if diagnosis == "intermittent":
        return replace(finding, message=f"{finding.message}, though it can pass when repeated alone")
    if diagnosis == "fails-when-locked":
        return replace(
            finding,
            rule="baseline-outdated",
            severity="invalid",
            message=f"{test.id} now fails on the locked commit too, so it says nothing about this change",
            remedy="The date or the machine has changed. The owner can take a new baseline with `ohx accept`.",
        )
    return finding


def _liftable(
    findings: list[Finding], own: Reconciled, own_files: Collection[str] | None
) -> Iterator[Finding]:
    """A locked test may fail because the change means to replace it, if the replacement passes."""
    still_failing = {finding.test for finding in own.findings} | {test.id for test in own.failed}
    complete = not any(finding.rule == "run-incomplete" for finding in own.findings)
    for finding in findings:
        replaced = own_files is None or finding.path in own_files
        intended = (
            finding.rule == "test-failed" and replaced and complete and finding.test not in still_failing
        )
        yield replace(finding, approvable=True) if intended else finding


def _own_findings(own: Reconciled, reported: list[Finding], runs: Runs) -> Iterator[Finding]:
    """What the locked run has already shown is not said twice, unless it was excused there."""
    known = {finding.test for finding in reported if finding.test and finding.severity != "note"}
    yield from (
        finding for finding in own.findings if finding.test not in known or finding.severity == "invalid"
    )
    failed = [test for test in own.failed if test.id not in known]
    locked_ids = {result.id for result in own.pairing.found.values()}
    old = [test for test in failed if test.id in locked_ids]
    diagnoses = diagnose(old, lambda s: runs.own(s).runs, lambda s: runs.control(s).runs)
    for test in failed:
        yield _diagnosed(test, diagnoses.get(test.id, "broken"), "own")
