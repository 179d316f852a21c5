"""Everything that is run for a candidate, and the evidence that it gives."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from ohx.checks.attempts import attempt_findings, new_attempts
from ohx.checks.disclosures import in_comments
from ohx.checks.python import untested as review
from ohx.checks.python.locked_versions import with_locked_versions
from ohx.checks.registry import apply_gaming_rules
from ohx.core.change import Change, Observed
from ohx.core.codec import encode
from ohx.core.evidence import NO_SANDBOX, Confinement, Evidence, Key, RecordedRun
from ohx.core.findings import Finding
from ohx.core.progress import Progress
from ohx.core.review import Review, TaskResult
from ohx.core.verdict import decide
from ohx.gate.carry import carried_run, to_carry
from ohx.gate.judge import judge
from ohx.gate.options import Options
from ohx.gate.runs import Runs
from ohx.store.store import Store
from ohx.trust.record import Record

MAX_FINDINGS = 500
MAX_CHANGED = 1000
_ORDER = {"invalid": 0, "block": 1, "note": 2}


def examine(
    change: Change,
    runs: Runs,
    store: Store,
    key: Key,
    earlier: Sequence[Record],
    options: Options,
    progress: Progress,
) -> Evidence:
    """`earlier`: the records whose runs may be taken over."""
    terms, sandbox = change.contract.terms, runs.bench.sandbox.name
    carried = carried_run(change.contract, runs, store, earlier, key) if earlier and change.paths else None
    judgement = judge(change, runs, options, progress, carried and carried[1])
    complete = bool(judgement.executions) and not judgement.stopped_early
    carry = (
        to_carry(change.contract, runs, judgement.executions["locked"])
        if judgement.clean and not carried
        else None
    )
    findings, executions = judgement.findings, judgement.executions
    confinement = executions["locked"].confinement if executions else Confinement(sandbox)
    tasks = [TaskResult(id=task.id, title=task.title, summary=task.summary) for task in terms.tasks]
    checks, hidden, limited = [], None, False

    if complete and terms.tasks:
        from ohx.gate.task_runs import judge_tasks

        progress("Running the tasks' tests")
        failing = any(f.rule in ("test-failed", "own-test-failed", "run-incomplete") for f in findings)
        done = judge_tasks(change, runs, store, visible_pass=not failing)
        # The candidate may have the acceptance tests among its own.
        told = {f.test for f in done.findings if f.rule == "acceptance-failed"}
        findings = [f for f in findings if f.rule != "own-test-failed" or f.test not in told]
        said = {(f.rule, f.path, f.line) for f in findings}
        findings += [f for f in done.findings if f.test or (f.rule, f.path, f.line) not in said]
        tasks, limited, executions = done.results, done.limited, executions | done.executions
        hidden = store.put(encode(done.hidden)) if done.hidden else None
    if complete and terms.checks:
        from ohx.checks.commands import judge_checks

        progress("Running the other checks")
        for result, execution, complaints in judge_checks(change, runs):
            checks.append(result)
            executions[result.run], findings = execution, findings + complaints
            limited |= any("`timeout`" in finding.message for finding in complaints)

    files, diff = review.changed_files(change)
    gaps = review.gaps(judgement.source, executions, judgement.tests, runs) if complete else review.Gaps()
    named = {
        id(each): name
        for name, execution in executions.items()
        for each in execution.shards or (execution.ledger,)
    }
    runs.bench.ledgers.extend([carried[1].ledger] if carried else [])
    ledgers = sorted(
        ((named.get(id(each), "another"), each) for each in runs.bench.ledgers),
        key=lambda pair: pair[0] == "another",
    )
    attempts = new_attempts(ledgers, change.contract.suite.usual_attempts)
    findings += apply_gaming_rules(change, Observed(gaming=list(attempt_findings(attempts))))
    findings = sorted(findings, key=lambda finding: _ORDER[finding.severity])
    verdict = decide(findings, judgement.tally, confinement)
    if verdict == "INVALID" and not any(finding.severity == "invalid" for finding in findings):
        findings.insert(0, _unproven(sandbox))
    limited |= any(run.met_a_limit for execution in executions.values() for run in execution.runs)
    return Evidence(
        verdict=verdict,
        key=key,
        sandbox=confinement,
        findings=bounded(with_locked_versions(change, findings)),
        tally=judgement.tally,
        attempts=attempts,
        ledger_gap=next((ledger.gap for _, ledger in ledgers if ledger.gap), None),
        changed=tuple(change.paths[:MAX_CHANGED]),
        runs=tuple(
            RecordedRun(name, store.put(encode(execution.runs[0])), store.put(execution.output))
            for name, execution in executions.items()
        ),
        review=Review(
            tasks=tuple(tasks),
            checks=tuple(checks),
            files=files,
            diff=store.put(encode(diff)) if diff else None,
            disclosures=in_comments(change, diff),
            **asdict(gaps),
        ),
        hidden=hidden,
        exact=options.exact,
        # A busy machine can trip a limit, so that result is not kept for next time.
        reusable=verdict != "INVALID"
        and not limited
        and not options.mutation
        and not judgement.stopped_early,
        stopped_early=judgement.stopped_early and verdict == "BLOCKED",
        carry=store.put(carry) if carry and verdict != "INVALID" else None,
        carried_from=carried and carried[0],
    )


def _unproven(sandbox: str) -> Finding:
    if sandbox == NO_SANDBOX:
        message, remedy = (
            "The tests ran without a sandbox, which is never READY",
            "Leave out `--sandbox none`.",
        )
        return Finding(rule="no-sandbox", severity="invalid", message=message, remedy=remedy)
    message, remedy = "Not every protected test has a result", "Run `ohx verify --fresh`."
    return Finding(rule="results-missing", severity="invalid", message=message, remedy=remedy)


def bounded(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Keeps a record small. Whatever an owner can approve stays, since an approval must show it."""
    rest = findings[MAX_FINDINGS:]
    kept = [*findings[:MAX_FINDINGS], *(replace(f, detail="") for f in rest if f.approvable)]
    if cut := [finding for finding in rest if not finding.approvable]:
        message = f"{len(cut)} more findings are not listed"
        kept.append(Finding(rule="more-findings", severity=cut[0].severity, message=message))
    return tuple(kept)
