"""Run a candidate, and find everything that stands between it and READY."""

import functools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ohx.gaming.source import SourceChange
from ohx.gate import endings, own_suite
from ohx.gate.first_failure import LEAST_SECONDS, Broken, until_a_failure
from ohx.gate.gaming import WatchedRun
from ohx.gate.options import Options
from ohx.gate.progress import Watcher
from ohx.gate.runs import Runs
from ohx.model.contract import Contract, protected_results
from ohx.model.evidence import Tally
from ohx.model.findings import Finding
from ohx.model.matching import pair
from ohx.model.results import Result, Run
from ohx.rules.change import Change, Observed
from ohx.rules.own_tests import edited_test_files
from ohx.rules.registry import apply_rules
from ohx.runner.bench import Execution
from ohx.runner.plan import Selection
from ohx.runner.reconcile import Reconciled, failure, not_run, reconcile_locked, reconcile_own
from ohx.runner.repeats import Diagnosis, diagnose

if TYPE_CHECKING:
    from ohx.edits.suspects import Sorted


class Judgement(Struct, frozen=True):
    findings: list[Finding]
    tally: Tally
    executions: dict[str, Execution]
    source: SourceChange
    tests: "Sorted | None" = None  # the candidate's own, by what it did to them
    clean: bool = False  # every protected test passed at the first try, and nothing games them
    stopped_early: bool = False


def judge(
    change: Change, runs: Runs, options: Options, watch: Watcher, carried: Execution | None = None
) -> Judgement:
    """`carried` stands for the run of the locked tests."""
    watched = WatchedRun(change, runs)
    with watched.open:
        return _judge(watched, runs, options, watch, carried)


def _judge(
    watched: WatchedRun, runs: Runs, options: Options, watch: Watcher, carried: Execution | None
) -> Judgement:
    change, jobs = watched.source.change, options.jobs
    contract = change.contract
    if contract.terms.settings.build is not None:
        watch("Building")
    if runs.built.failure:
        message = f"The `build` command failed: {runs.built.failure}"
        broken = Finding(
            rule="build-failed", message=message, detail=runs.built.output, remedy="Fix the build."
        )
        return Judgement([broken], Tally(len(contract.protected())), {}, watched.source)

    runs.may_leave_out = not options.decides_merge
    own_files = edited_test_files(change)
    touches_tests = own_files is None or bool(own_files)
    execute = functools.partial(own_suite.execute, runs, watched, carried, touches_tests, options, watch)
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
    locked = _with_unstable_ids(change, runs, executions["locked"])
    own_files = _with_affected(contract, own_files, locked, executions)
    own_run = executions["own"].runs[0] if "own" in executions else None
    edited = [
        test for test in (own_run.results if own_run else ()) if own_files is None or test.file in own_files
    ]
    tests = None
    if own_run and not own_run.interruption:
        from ohx.edits.suspects import sort_tests

        tests = sort_tests(change, replace(own_run, results=tuple(edited)), own_files)
    moved = {now.name: family for family, now in tests.kept.items()} if tests else {}
    own = reconcile_own(contract, own_run, moved) if own_run else None

    failed = _without_outdated_marks(contract, locked, own_files)
    if failed:
        watch("Repeating the failures")
    diagnoses = diagnose(failed, lambda s: runs.locked(s).runs, lambda s: runs.control(s).runs)
    findings = [*locked.findings, *_failure_findings(contract, failed, diagnoses, "locked")]
    findings += [not_run(test, "no longer runs") for test in locked.missing]
    findings = _unless_idle_when_locked(contract, runs, findings)
    if own is not None:
        findings = [*_liftable(findings, own, own_files), *_own_findings(contract, own, findings, runs)]
    if not _blocks_for_good(findings):
        judged = {test.id for test in (*locked.failed, *(own.failed if own else ()))}
        findings += _ending_findings(change, runs, executions, judged)
    if "plain" in executions and not _blocks_for_good(findings):
        findings += _plain_findings(contract, runs, executions["plain"].runs[0], moved, list(findings))

    found = locked.pairing.found
    unsound = {t.family for t in contract.protected() if t.id not in found or found[t.id].outcome != "passed"}
    sound = {test.family for test in protected_results(contract.suite)} - unsound
    watch("Looking closer")
    gaming = [] if carried else watched.findings(executions["locked"], sound & _whole_in_scope(contract))
    clean = not (gaming or unsound or locked.failed or locked.findings or _blocks_for_good(findings))
    gaming += watched.left_patched(own_run) if own_run else []
    losses = []
    if tests:
        from ohx.gate.edits import judge_edits

        losses = judge_edits(change, tests, sound, runs, jobs)
    findings += apply_rules(change, Observed(losses, gaming))
    if options.mutation:
        from ohx.gate.mutation import unnoticed_faults

        watch("Trying small faults")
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


def _without_outdated_marks(
    contract: Contract, locked: Reconciled, files: Collection[str] | None
) -> list[Result]:
    """A strict xfail fails once the code is mended. Where the change edits its file, the change's version counts."""
    expected = {test.id for test in contract.suite.baseline if test.outcome in ("xfailed", "xpassed")}
    replaced = {now.id for test, now in locked.pairing.found.items() if test in expected}
    return [t for t in locked.failed if t.id not in replaced or (files is not None and t.file not in files)]


def _plain_findings(
    contract: Contract, runs: Runs, run: Run, moved: Mapping[str, str], reported: list[Finding]
) -> Iterator[Finding]:
    """What fails only with the project's workers or coverage, and does not on the locked commit."""
    control = functools.cache(lambda: runs.plain_control().runs[0])
    plain, said = reconcile_own(contract, run, moved), {(finding.rule, finding.test) for finding in reported}
    judged = {test.id for test in plain.failed}
    findings = [finding for finding in plain.findings if (finding.rule, finding.test) not in said]
    flaky = {finding.test for finding in reported if finding.rule == "test-flaky"}
    failed = [test for test in plain.failed if test.id not in flaky]
    if findings or failed:
        before = reconcile_own(contract, control())
        usual = {(finding.rule, finding.test) for finding in before.findings}
        findings = [finding for finding in findings if (finding.rule, finding.test) not in usual]
        failed = [test for test in failed if test.id not in {other.id for other in before.failed}]
        judged |= {test.id for test in before.failed}
    yield from _own_findings(contract, replace(plain, findings=findings, failed=failed), reported, runs)
    failures = endings.of_own_run(run, (), judged, control)
    yield from endings.findings((), failures)
    yield from endings.notes(() if failures else run.failures)
    if run.interruption and not findings:
        yield endings.unfinished_note(run.interruption)


def _ending_findings(
    change: Change, runs: Runs, executions: Mapping[str, Execution], judged: Collection[str]
) -> Iterator[Finding]:
    locked, own = executions["locked"].runs[0], None
    if "own" in executions:
        own = endings.of_own_run(
            executions["own"].runs[0],
            change.contract.suite.failures,
            judged,
            lambda: runs.control([runs.judged(Selection())]).runs[0],
        )
    failures = endings.of_locked_run(change, runs, locked, judged)
    yield from endings.findings(failures, own)
    usual = {failure.key for failure in change.contract.suite.failures}
    yield from endings.notes(failure for failure in locked.failures if failure.key in usual)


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


def _with_unstable_ids(change: Change, runs: Runs, execution: Execution) -> Reconciled:
    """Ids that differ from run to run on the locked commit too are matched by position."""
    locked = reconcile_locked(change.contract, execution.runs[0])
    renamed = {result.family for result in locked.pairing.new}
    suspects = [test for test in locked.missing if test.family in renamed]
    if not suspects:
        return locked
    control = runs.control([Selection(files=tuple({test.file for test in suspects}))]).runs[0]
    before, again = (
        {(test.family, test.id) for test in tests}
        for tests in (change.contract.suite.baseline, control.results)
    )
    unstable = {family for family, _ in before - again} & {family for family, _ in again - before}
    return reconcile_locked(change.contract, execution.runs[0], unstable)


def _unless_idle_when_locked(contract: Contract, runs: Runs, findings: list[Finding]) -> list[Finding]:
    """A test that now skips itself, or is gone, on the locked commit too is not the change's doing."""
    idle = {finding.test: finding.path or "" for finding in findings if finding.rule == "test-not-run"}
    # The whole suite has the last word, since a file may depend on those before it.
    for selection in (Selection(files=tuple(set(idle.values()))), Selection()):
        if not idle:
            break
        control = runs.control([selection]).runs[0]
        families = {result.family for result in control.results}
        found = pair(contract.suite.baseline, control.results, families).found
        ran = {test for test, now in found.items() if now.outcome in ("passed", "failed")}
        idle = {test: file for test, file in idle.items() if test not in ran and not control.interruption}
    return [
        _outdated(contract, f, "no longer runs") if f.rule == "test-not-run" and f.test in idle else f
        for f in findings
    ]


def _failure_findings(
    contract: Contract, failed: Sequence[Result], diagnoses: Mapping[str, Diagnosis], side: str
) -> Iterator[Finding]:
    # A subtest says more than its parent does, but the excuse for one does not cover the other.
    said = {(test.parent, diagnoses.get(test.id)) for test in failed if test.parent != test.id}
    for test in failed:
        finding, diagnosis = failure(test, side), diagnoses.get(test.id)
        if (test.id, diagnosis) in said:
            continue
        if diagnosis == "flaky":
            message = f"{test.id} failed, then passed; it is flaky on the locked commit too"
            yield replace(finding, rule="test-flaky", severity="note", message=message, remedy="")
        elif diagnosis == "intermittent":
            yield replace(finding, message=f"{finding.message}, though it can pass when repeated alone")
        elif diagnosis == "fails-when-locked":
            yield _outdated(contract, finding, "now fails")
        else:
            yield finding


def _outdated(contract: Contract, finding: Finding, what: str) -> Finding:
    unset = ", ".join(f"${name}" for name in contract.terms.settings.pass_env if name not in os.environ)
    cause = f"It may need {unset}, not set here. Otherwise the" if unset else "The"
    return replace(
        finding,
        rule="baseline-outdated",
        severity="invalid",
        message=f"{finding.test} {what} on the locked commit too, so it says nothing about this change",
        remedy=f"{cause} date or the machine has changed. The owner can take a new baseline with `ohx accept`.",
        approvable=False,
    )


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


def _own_findings(
    contract: Contract, own: Reconciled, reported: list[Finding], runs: Runs
) -> Iterator[Finding]:
    """What the locked run has shown is not said twice, unless it was excused or an approval would lift it."""
    known = {f.test for f in reported if f.test and f.severity != "note" and not f.approvable}
    yield from (
        finding for finding in own.findings if finding.test not in known or finding.severity == "invalid"
    )
    told = {test.parent for test in own.failed if test.id in known}
    failed = [test for test in own.failed if test.id not in known and test.id not in told]
    locked_ids = {result.id for result in own.pairing.found.values()}
    old = [test for test in failed if test.id in locked_ids]
    diagnoses = diagnose(old, lambda s: runs.own(s).runs, lambda s: runs.control(s).runs)
    yield from _failure_findings(contract, failed, diagnoses, "own")
