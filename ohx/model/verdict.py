"""The verdict, as a pure function of what was observed."""

from collections.abc import Sequence

from ohx.model.evidence import NO_SANDBOX, Confinement, Tally, Verdict
from ohx.model.findings import Finding


def decide(findings: Sequence[Finding], tally: Tally, sandbox: Confinement) -> Verdict:
    severities = {finding.severity for finding in findings}
    if "invalid" in severities:
        return "INVALID"
    if "block" in severities:
        return "BLOCKED"
    # No finding is not enough: READY needs the passes themselves, from a proven sandbox.
    accounted = tally.passed > 0 and tally.passed + tally.flaky == tally.protected
    confined = sandbox.name != NO_SANDBOX and bool(sandbox.guarantees)
    return "READY" if accounted and confined else "INVALID"
