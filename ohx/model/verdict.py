"""The verdict, as a pure function of what was observed."""

from collections.abc import Sequence

from msgspec.structs import replace

from ohx.model.evidence import NO_SANDBOX, Approval, Confinement, Evidence, Tally, Verdict
from ohx.model.findings import Finding

# Findings that stand for locked tests without a pass.
_REPLACED = ("test-failed", "test-not-run", "more-findings")


def decide(
    findings: Sequence[Finding], tally: Tally, sandbox: Confinement, approved: bool = False
) -> Verdict:
    lifted = [f for f in findings if approved and f.approvable and f.severity == "block"]
    severities = {f.severity for f in findings if not (approved and f.approvable and f.severity == "block")}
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
    if evidence.verdict == "INVALID" or not any(
        f.approvable and f.severity == "block" for f in evidence.findings
    ):
        return replace(evidence, approval=None)
    verdict = decide(evidence.findings, evidence.tally, evidence.sandbox, approval is not None)
    if verdict == "INVALID":  # With its findings lifted the run would show nothing, so they stand.
        return replace(evidence, verdict="BLOCKED", approval=None)
    return replace(evidence, verdict=verdict, approval=approval)
