"""Everything that is run for a candidate, and the evidence that it gives."""

from collections.abc import Sequence

from msgspec.structs import asdict

from ohx.gaming.source import SourceChange
from ohx.gate import review
from ohx.gate.attempts import attempt_findings, new_attempts
from ohx.gate.disclosures import in_comments
from ohx.gate.judge import judge
from ohx.gate.progress import Watcher
from ohx.gate.runs import Runs
from ohx.model.codec import encode
from ohx.model.evidence import NO_SANDBOX, Confinement, Evidence, Key, RecordedRun
from ohx.model.findings import Finding
from ohx.model.review import Review, TaskResult
from ohx.model.verdict import decide
from ohx.rules.change import Change, Observed
from ohx.rules.registry import apply_gaming_rules
from ohx.store.store import Store

MAX_FINDINGS = 500
MAX_CHANGED = 1000
_ORDER = {"invalid": 0, "block": 1, "note": 2}


def examine(
    change: Change, runs: Runs, store: Store, key: Key, jobs: int, mutation: bool, watch: Watcher
) -> Evidence:
    terms, sandbox = change.contract.terms, runs.bench.sandbox.name
    judgement = judge(change, runs, jobs, watch, mutation)
    findings, executions = judgement.findings, judgement.executions
    confinement = executions["locked"].confinement if executions else Confinement(sandbox)
    tasks = [TaskResult(id=task.id, title=task.title, summary=task.summary) for task in terms.tasks]
    checks, hidden, limited = [], None, False

    if executions and terms.tasks:
        from ohx.gate.task_runs import judge_tasks

        watch("Running the tasks' tests")
        failing = any(f.rule in ("test-failed", "own-test-failed", "run-incomplete") for f in findings)
        done = judge_tasks(change, runs, store, visible_pass=not failing)
        # The candidate may have the acceptance tests among its own.
        told = {f.test for f in done.findings if f.rule == "acceptance-failed"}
        findings = [f for f in findings if f.rule != "own-test-failed" or f.test not in told]
        said = {(f.rule, f.path, f.line) for f in findings}
        findings += [f for f in done.findings if f.test or (f.rule, f.path, f.line) not in said]
        tasks, limited, executions = done.results, done.limited, executions | done.executions
        hidden = store.put(encode(done.hidden)) if done.hidden else None
    if executions and terms.checks:
        from ohx.gate.checks import judge_checks

        watch("Running the other checks")
        for result, execution, complaints in judge_checks(change, runs):
            checks.append(result)
            executions[result.run], findings = execution, findings + complaints
            limited |= any("`timeout`" in finding.message for finding in complaints)

    files, diff = review.changed_files(change)
    gaps = (
        review.gaps(SourceChange(change), executions, judgement.tests, runs) if executions else review.Gaps()
    )
    named = {id(execution.ledger): name for name, execution in executions.items()}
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
    limited |= any(
        run.interruption and run.interruption.by_limit for e in executions.values() for run in e.runs
    )
    return Evidence(
        verdict=verdict,
        key=key,
        sandbox=confinement,
        findings=_bounded(findings),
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
        # A busy machine can trip a limit, so that result is not kept for next time.
        reusable=verdict != "INVALID" and not limited and not mutation,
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


def _bounded(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    if len(findings) <= MAX_FINDINGS:
        return tuple(findings)
    rest = findings[MAX_FINDINGS:]
    summary = Finding(
        rule="more-findings",
        severity=rest[0].severity,
        message=f"{len(rest)} more findings are not listed",
        approvable=all(finding.approvable or finding.severity == "note" for finding in rest),
    )
    return (*findings[:MAX_FINDINGS], summary)
