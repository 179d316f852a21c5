"""Run a candidate, and find everything that stands between it and READY."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.gaming.check import WatchedRun
from ohx.checks.registry import apply_rules
from ohx.core.change import Change, Observed
from ohx.core.contract import Contract, protected_results
from ohx.core.evidence import Tally
from ohx.core.findings import Finding
from ohx.core.matching import pair
from ohx.core.progress import Progress
from ohx.gate import own_suite
from ohx.gate.endings import ending_findings
from ohx.gate.failures import (
    failure_findings,
    liftable,
    own_findings,
    unless_idle_when_locked,
    with_unstable_ids,
    without_outdated_marks,
)
from ohx.gate.first_failure import LEAST_SECONDS, Broken, until_a_failure
from ohx.gate.options import Options
from ohx.gate.plain_run import plain_findings
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution
from ohx.lab.reconcile import Reconciled, failure, not_run, reconcile_own
from ohx.lab.retry import diagnose
from ohx.suites.pytest.own_tests import edited_test_files
from ohx.suites.pytest.source import SourceChange

if TYPE_CHECKING:
    from ohx.checks.python.edits.suspects import Sorted


class Judgement(Struct, frozen=True):
    findings: list[Finding]
    tally: Tally
    executions: dict[str, Execution]
    source: SourceChange
    tests: "Sorted | None" = None  # the candidate's own, by what it did to them
    clean: bool = False  # every protected test passed at the first try, and nothing games them
    stopped_early: bool = False


def judge(
    change: Change, runs: Runs, options: Options, progress: Progress, carried: Execution | None = None
) -> Judgement:
    """`carried` stands for the run of the locked tests."""
    watched = WatchedRun(change, runs)
    with watched.open:
        return _judge(watched, runs, options, progress, carried)


def _judge(
    watched: WatchedRun, runs: Runs, options: Options, progress: Progress, carried: Execution | None
) -> Judgement:
    change, jobs = watched.source.change, options.jobs
    contract = change.contract
    if contract.terms.settings.build is not None:
        progress("Building")
    if runs.built.failure:
        message = f"The `build` command failed: {runs.built.failure}"
        broken = Finding(
            rule="build-failed", message=message, detail=runs.built.output, remedy="Fix the build."
        )
        return Judgement([broken], Tally(len(contract.protected())), {}, watched.source)

    runs.may_leave_out = not options.decides_merge
    own_files = edited_test_files(change)
    touches_tests = own_files is None or bool(own_files)
    execute = functools.partial(own_suite.execute, runs, watched, carried, touches_tests, options, progress)
    hurried = options.verdict_only and contract.terms.baseline_seconds >= LEAST_SECONDS and not carried
    executions = (
        until_a_failure(watched.source, runs, own_files, jobs, functools.partial(execute, may_stop=True))
        if hurried and own_files is not None
        else execute()
    )
    if isinstance(executions, Broken):
        reasons = [failure(executions.test, "locked"), *apply_rules(change, Observed())]
        tally = Tally(contract.terms.protected)
        return Judgement(reasons, tally, {"locked": executions.execution}, watched.source, stopped_early=True)
    locked = with_unstable_ids(change, runs, executions["locked"])
    own_files = _with_affected(contract, own_files, locked, executions)
    own_run = executions["own"].runs[0] if "own" in executions else None
    edited = [
        test for test in (own_run.results if own_run else ()) if own_files is None or test.file in own_files
    ]
    tests = None
    if own_run and not own_run.interruption:
        from ohx.checks.python.edits.suspects import sort_tests

        tests = sort_tests(change, replace(own_run, results=tuple(edited)), own_files)
    moved = {now.name: family for family, now in tests.kept.items()} if tests else {}
    own = reconcile_own(contract, own_run, moved) if own_run else None

    failed = without_outdated_marks(contract, locked, own_files)
    if failed:
        progress("Repeating the failures")
    diagnoses = diagnose(failed, lambda s: runs.locked(s).runs, lambda s: runs.control(s).runs)
    findings = [*locked.findings, *failure_findings(contract, failed, diagnoses, "locked")]
    findings += [not_run(test, "no longer runs") for test in locked.missing]
    findings = unless_idle_when_locked(contract, runs, findings)
    if own is not None:
        findings = [*liftable(findings, own, own_files), *own_findings(contract, own, findings, runs)]
    if not _blocks_for_good(findings):
        judged = {test.id for test in (*locked.failed, *(own.failed if own else ()))}
        findings += ending_findings(change, runs, executions, judged)
    if "plain" in executions and not _blocks_for_good(findings):
        findings += plain_findings(contract, runs, executions["plain"].runs[0], moved, list(findings))

    found = locked.pairing.found
    unsound = {t.family for t in contract.protected() if t.id not in found or found[t.id].outcome != "passed"}
    sound = {test.family for test in protected_results(contract.suite)} - unsound
    progress("Looking closer")
    gaming = [] if carried else watched.findings(executions["locked"], sound & _whole_in_scope(contract))
    clean = not (gaming or unsound or locked.failed or locked.findings or _blocks_for_good(findings))
    gaming += watched.left_patched(own_run) if own_run else []
    losses = []
    if tests:
        from ohx.checks.python.edits.comparison import judge_edits

        losses = judge_edits(change, tests, sound, runs, jobs)
    findings += apply_rules(change, Observed(losses, gaming))
    if options.mutation:
        from ohx.checks.python.faults.check import unnoticed_faults

        progress("Trying small faults")
        findings += unnoticed_faults(change, runs, jobs)

    protected = {test.id for test in contract.protected()}
    tally = Tally(
        protected=len(protected),
        passed=locked.passed,
        flaky=sum(
            test in protected and diagnoses.get(now.id) == "flaky"
            for test, now in locked.pairing.found.items()
        ),
        own=len(edited),
        own_passed=sum(test.outcome == "passed" for test in edited),
        # Cases that the source feeds to a locked test are new too, though no test file changed.
        unlocked=len((own or locked).pairing.new),
    )
    return Judgement(findings, tally, executions, watched.source, tests, clean)


def _with_affected(
    contract: Contract, files: frozenset[str] | None, locked: Reconciled, executions: Mapping[str, Execution]
) -> frozenset[str] | None:
    """The edited test files, with those that only pytest could name and those whose tests an edit silences."""
    if files is None or "own" not in executions:
        return files
    own = executions["own"].runs[0]
    found = pair(contract.suite.baseline, own.results, {test.family for test in own.results}).found
    silenced = {
        now.file
        for test, now in locked.pairing.found.items()
        if now.outcome == "passed" and (test not in found or found[test].outcome not in ("passed", "failed"))
    }
    new = {test.file for test in own.results} - contract.test_files()
    return (
        files | new | set(executions["locked"].runs[0].held_back) | (set() if own.interruption else silenced)
    )


def _blocks_for_good(findings: Sequence[Finding]) -> bool:
    """Then further runs could not change the verdict, and would mostly show what follows from these."""
    return any(finding.severity != "note" and not finding.approvable for finding in findings)


def _whole_in_scope(contract: Contract) -> set[str]:
    """The families that ran with all their cases."""
    ours = contract.protected()
    ids = {test.id for test in ours}
    return {test.family for test in ours} - {
        t.family for t in protected_results(contract.suite) if t.id not in ids
    }
