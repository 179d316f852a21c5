"""The verdict, as a pure function of what was observed."""

from collections.abc import Sequence

from msgspec.structs import replace

from ohx.core.evidence import NO_SANDBOX, Approval, Confinement, Evidence, Tally, Verdict
from ohx.core.findings import Finding

# Findings that stand for locked tests without a pass.
_REPLACED = ("test-failed", "test-not-run")


def decide(
    findings: Sequence[Finding], tally: Tally, sandbox: Confinement, approval: Approval | None = None
) -> Verdict:
    lifted = [f for f in findings if approval and approval.covers(f)]
    severities = {f.severity for f in findings if not (approval and approval.covers(f))}
    if "invalid" in severities:
        return "INVALID"
    if "block" in severities:
        return "BLOCKED"
    # No finding is not enough: READY needs the passes themselves, from a proven sandbox.
    accounted = tally.passed > 0 and tally.passed + tally.flaky == tally.protected
    if any(finding.rule in _REPLACED for finding in lifted):
        accounted = tally.passed + tally.own_passed > 0
    confined = sandbox.name != NO_SANDBOX and bool(sandbox.guarantees)
    return "READY" if accounted and confined else "INVALID"


def under(approval: Approval | None, evidence: Evidence) -> Evidence:
    """The same run, judged for a commit that has this approval or none. An approval never outlives its commit."""
    if evidence.verdict == "INVALID" or not any(f.liftable for f in evidence.findings):
        return replace(evidence, approval=None)
    verdict = decide(evidence.findings, evidence.tally, evidence.sandbox, approval)
    if verdict == "INVALID":  # With its findings lifted the run would show nothing, so they stand.
        return replace(evidence, verdict="BLOCKED", approval=None)
    return replace(evidence, verdict=verdict, approval=approval)


def combined(*approvals: Approval | None) -> Approval | None:
    """One approval that lifts what any of these does. Those that add nothing are not named in it."""
    whole = None
    for each in filter(None, approvals):
        if whole is None or each.lifts is None:
            whole = each
        elif whole.lifts is not None and not (each.lifts <= whole.lifts and each.lines <= whole.lines):
            by, via = _both(whole.by, each.by), _both(whole.via, each.via)
            whole = Approval(whole.commit, by, via, whole.lifts | each.lifts, whole.lines | each.lines)
    return whole


def _both(names: str, name: str) -> str:
    return names if name in names.split(" and ") else f"{names} and {name}"
