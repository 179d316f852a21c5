"""Turn failed and missing tests into findings, after asking whether the locked commit is any better."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.contract import Contract
from ohx.core.findings import Finding
from ohx.core.matching import pair
from ohx.core.request import Selection
from ohx.core.results import Result
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution
from ohx.lab.reconcile import Reconciled, failure, reconcile_locked
from ohx.lab.retry import Diagnosis, diagnose


def with_unstable_ids(change: Change, runs: Runs, execution: Execution) -> Reconciled:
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


def without_outdated_marks(
    contract: Contract, locked: Reconciled, files: Collection[str] | None
) -> list[Result]:
    """A strict xfail fails once the code is mended. Where the change edits its file, the change's version counts."""
    expected = {test.id for test in contract.suite.baseline if test.outcome in ("xfailed", "xpassed")}
    replaced = {now.id for test, now in locked.pairing.found.items() if test in expected}
    return [t for t in locked.failed if t.id not in replaced or (files is not None and t.file not in files)]


def unless_idle_when_locked(contract: Contract, runs: Runs, findings: list[Finding]) -> list[Finding]:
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


def failure_findings(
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


def liftable(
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


def own_findings(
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
    yield from failure_findings(contract, failed, diagnoses, "own")
