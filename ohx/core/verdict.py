"""The verdict, as a pure function of what the evidence keeps.

An approval can arrive after the run, so the verdict must follow from the findings and the tally alone.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from ohx.core import rules
from ohx.core.evidence import NO_SANDBOX, Approval, Confinement, Evidence, Tally, Verdict
from ohx.core.findings import Finding, Gap

_BY_SETTING = " The project's `block_on` setting asks for that."
_REMEDIES = {
    rules.LINES_NOT_EXECUTED.id: "Add a test that runs these lines.",
    rules.FUNCTION_WITHOUT_TEST.id: "Add a test of what the function now does.",
    rules.TEST_ASSERTS_NOTHING.id: "Assert the result.",
    rules.TEST_PASSES_ANYWAY.id: "Test an input that the change affects.",
    rules.TEST_NEVER_RUNS.id: "Let the test run, and make it pass.",
}


def decide(
    findings: Sequence[Finding], tally: Tally, sandbox: Confinement, approval: Approval | None = None
) -> Verdict:
    if verdict := objection(findings, approval):
        return verdict
    # No finding is not enough: READY needs each protected test accounted for, in a proven sandbox.
    lifted = tally.approvable if any(finding.liftable for finding in findings) else 0
    accounted = tally.passed + tally.spared + tally.flaky + tally.quarantined + lifted == tally.protected
    shown = (
        tally.passed
        + tally.flaky
        + tally.intermittent
        + tally.task_passed
        + (tally.own_passed if lifted else 0)
        > 0
    )
    confined = sandbox.name != NO_SANDBOX and bool(sandbox.guarantees)
    return "READY" if accounted and shown and confined else "INVALID"


def objection(findings: Iterable[Finding], approval: Approval | None = None) -> Verdict | None:
    """The verdict of the worst finding that the approval does not lift."""
    severities = {finding.severity for finding in findings if not (approval and approval.covers(finding))}
    if "invalid" in severities:
        return "INVALID"
    return "BLOCKED" if "block" in severities else None


def why_unproven(verdict: Verdict, findings: Sequence[Finding], sandbox: Confinement) -> list[Finding]:
    """The finding to add where the verdict is INVALID though no finding is."""
    if verdict != "INVALID" or objection(findings) == "INVALID":
        return []
    if sandbox.name == NO_SANDBOX:
        message = "The tests ran without a sandbox, which is never READY"
        return [rules.NO_SANDBOX.finding(message, "Leave out `--sandbox none`.")]
    return [
        rules.RESULTS_MISSING.finding("Not every protected test has a result", "Run `ohx verify --fresh`.")
    ]


def weigh_gaps(
    gaps: Iterable[Gap], is_waived: Callable[[str], bool], block_on: Collection[str] = ()
) -> tuple[list[Gap], list[Finding]]:
    """Unchecked is not clean: where the change escaped a check, that blocks until the owner allows it.

    So does any gap of a kind that the locked settings name in `block_on`.
    """

    def blocks(gap: Gap) -> bool:
        return gap.escaped or gap.kind in block_on

    weighed = [
        replace(gap, waived=blocks(gap) and gap.path is not None and is_waived(gap.path)) for gap in gaps
    ]
    findings = [
        Finding(
            rule=gap.kind,
            path=gap.path,
            line=gap.line,
            message=gap.text,
            remedy="" if gap.escaped else _REMEDIES.get(gap.kind, "Close this gap.") + _BY_SETTING,
            detail=gap.quote,
            approvable=True,
            for_owner=gap.escaped,
        )
        for gap in weighed
        if blocks(gap) and not gap.waived
    ]
    return weighed, findings


def under(approval: Approval | None, evidence: Evidence) -> Evidence:
    """The same run, judged for a revision that has this approval or none. No approval stays with a run."""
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
