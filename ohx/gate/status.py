"""Re-check the stored evidence for a revision, and build its report. Runs no tests."""

from collections.abc import Sequence

from msgspec.structs import replace

from ohx.core.codec import decode, from_plain
from ohx.core.contract import Contract
from ohx.core.errors import SetupError, Untrusted
from ohx.core.evidence import Evidence, Key
from ohx.core.findings import Finding
from ohx.core.report import Recorded, Replacement, Report
from ohx.core.rules import LINES_NOT_EXECUTED
from ohx.core.shortcuts import with_commit_messages
from ohx.core.tree import Revision
from ohx.core.verdict import under
from ohx.formats.diff import added_lines
from ohx.gate.advance import unconfirmed, with_pending
from ohx.gate.anchor import Standing, standing_of
from ohx.gate.approvals import why_unapproved
from ohx.gate.context import Context, Target
from ohx.gate.contracts import confirm_environment, digest_of, key_for
from ohx.gate.earlier import latest_evidence
from ohx.gate.guard import Guard, approval_under, guard_for, live_records
from ohx.gate.provenance import explain
from ohx.gate.watched.watchlist import watchlist
from ohx.store.contracts import load_contract
from ohx.store.migrations import read_evidence, read_session
from ohx.trust.record import Record

_MOST_COMMITS, _EXCERPT = 100, 100
_WHAT_MOVED = {
    "contract": "the contract",
    "environment": "the environment",
    "ohx": "ohx itself",
    "variables": "a variable of `pass_env`, a lent file or a server",
    "lapsed": "the quarantine",
    "guard": "the tests of main, or the tasks of this branch",
}
_OTHER_WORK = Finding(
    rule="no-evidence",
    severity="note",
    message="This tree was verified, but other tests had failed on its line of work then",
)
_OTHER_TOOLCHAIN = Finding(
    rule="no-evidence",
    severity="note",
    message="This tree was verified, but the toolchain of a suite that it adds changed since",
)


def status(context: Context, target: Target) -> Report:
    candidate = context.resolve(target)
    contract = None
    try:
        project = context.project()
        records = project.records()
        guard = guard_for(context, records, candidate, target)
        contract = guard.owners
        standing = standing_of(context, project, records, candidate.commit)
        if standing.refusal:
            return replace(
                refusal_report(standing.refusal, candidate, target, contract), warnings=standing.warnings
            )
        guard = with_pending(context, records, guard)
        contract, tree = guard.contract, guard.tree
        confirm_environment(context, contract, tree.files)
        key = key_for(context, contract, tree)
        last = latest_evidence(records, key)
        if last:
            for blob in last[1].blobs():
                context.store.get(blob)
        watched = watchlist(context, records, contract, tree, target).seen_ids if last else ()
    except Untrusted as refusal:
        return refusal_report(refusal, candidate, target, contract)
    evidence = under(approval_under(context, records, guard, candidate), last[1]) if last else None
    outdated = _why_outdated(context, evidence, watched) if evidence else None
    if last and evidence and not outdated and not (evidence.awaits_packages and evidence.approval):
        if last[0].subject != candidate.subject():
            evidence = with_messages(context, contract, evidence, target.revision)
        report = report_of(context, contract, records, candidate, target, last[0], evidence, tree)
        return with_warnings(context, records, standing, report, guard)
    stale = Report(
        verdict="STALE",
        commit=candidate.commit,
        tree=candidate.tree,
        revision=target.revision,
        staged=target.staged,
        contract=contract.id,
        findings=(outdated or _why_stale(records, key),),
        unprotected=contract.unprotected,
        quarantine=contract.terms.settings.quarantine,
        replacements=_replacements(records),
    )
    return with_warnings(context, records, standing, stale, guard)


def earlier_report(context: Context, prefix: str) -> Report:
    """Any evidence as it was recorded, also if the contract, the environment or ohx has changed since."""
    records = context.project().records()
    found = [record for record in records if record.kind == "evidence" and record.id.startswith(prefix)]
    if len(found) != 1:
        cause = f"{'More than one' if found else 'No'} record of evidence begins with `{prefix}`."
        raise SetupError("no-evidence", cause, "`ohx log` lists the records.")
    record, evidence = found[0], read_evidence(found[0].body)
    before = records[: record.sequence]
    contract = load_contract(context.store, [each for each in before if each.id == evidence.key.contract])
    return Report(
        verdict=evidence.verdict,
        commit=record.subject.get("gitCommit"),
        tree=record.subject["gitTree"],
        contract=evidence.key.contract,
        findings=tuple(as_approved(evidence)),
        evidence=evidence,
        record=record.id,
        time=record.time,
        unprotected=contract.unprotected,
        quarantine=contract.terms.settings.quarantine,
        replacements=_replacements(before),
        unrun_code=unrun_code(context, evidence),
        warnings=(f"This is the verdict of {record.time}. `ohx status` gives the present one.",),
    )


def recorded(context: Context, report: Report) -> Recorded:
    if (evidence := report.evidence) is None:
        return Recorded()
    get, diff = context.store.get, evidence.review.diff
    runs = {
        run.name: (read_session(get(run.results)), get(run.output).decode(errors="replace"))
        for run in evidence.runs
    }
    return Recorded(runs, decode(get(diff), dict[str, str]) if diff else {})


def with_warnings(
    context: Context, records: Sequence[Record], standing: Standing, report: Report, guard: Guard
) -> Report:
    """For a contract from the user's store. One that CI derives from the base has no owner to confirm."""
    said = (*standing.warnings, *guard.remarks, *unconfirmed(context, guard))
    said += tuple(why_unapproved(context, live_records(records, guard), report, [guard.base_commit]))
    return replace(report, warnings=said)


def with_messages(context: Context, contract: Contract, evidence: Evidence, head: str | None) -> Evidence:
    """With the shortcuts that the commits since locking own up to."""
    repository = context.repository
    try:
        messages = repository.messages(
            contract.terms.commit, repository.resolve(head or "HEAD"), _MOST_COMMITS
        )
    except SetupError:
        messages = []
    return with_commit_messages(evidence, messages)


def report_of(
    context: Context,
    contract: Contract,
    records: Sequence[Record],
    candidate: Revision,
    target: Target,
    record: Record,
    evidence: Evidence,
    merged: Revision | None = None,
) -> Report:
    judged = replace(merged or candidate, commit=candidate.commit)
    findings, upstream = explain(context.repository, contract, judged, as_approved(evidence))
    return Report(
        verdict=evidence.verdict,
        commit=candidate.commit,
        tree=candidate.tree,
        revision=target.revision,
        staged=target.staged,
        contract=contract.id,
        findings=findings,
        evidence=evidence,
        record=record.id,
        time=record.time,
        spared=tuple(
            test.id
            for suite in evidence.spared
            for start, end in suite.places
            for test in contract.baselines[suite.suite].whole_tests()[start:end]
        ),
        unprotected=contract.unprotected,
        quarantine=contract.terms.settings.quarantine,
        replacements=_replacements(records),
        upstream=upstream,
        unrun_code=unrun_code(context, evidence),
    )


def unrun_code(context: Context, evidence: Evidence) -> dict[tuple[str, int], str]:
    """The first line of each stretch that no test ran, from the recorded diff."""
    places = [
        (g.path, g.line) for g in evidence.gaps if g.kind == LINES_NOT_EXECUTED.id and g.path and g.line
    ]
    if not places or not evidence.review.diff:
        return {}
    diff = decode(context.store.get(evidence.review.diff), dict[str, str])
    added = {path: added_lines(diff.get(path, "")) for path in {path for path, _ in places}}
    return {
        (path, line): added[path][line].strip()[:_EXCERPT] for path, line in places if line in added[path]
    }


def as_approved(evidence: Evidence) -> list[Finding]:
    """The findings, with those that an approval lifted as notes."""
    return [_lifted(f) if evidence.approval and evidence.approval.covers(f) else f for f in evidence.findings]


def _lifted(finding: Finding) -> Finding:
    return replace(finding, severity="note", message=f"Approved: {finding.message}", remedy="")


def refusal_report(
    refusal: Untrusted, candidate: Revision, target: Target, contract: Contract | None = None
) -> Report:
    return Report(
        verdict="INVALID",
        commit=candidate.commit,
        tree=candidate.tree,
        revision=target.revision,
        staged=target.staged,
        contract=contract.id if contract else None,
        findings=(invalid_finding(refusal),),
    )


def invalid_finding(refusal: Untrusted) -> Finding:
    return Finding(rule=refusal.code, severity="invalid", message=refusal.cause, remedy=refusal.remedy)


def _why_outdated(context: Context, evidence: Evidence, watched: tuple[str, ...]) -> Finding | None:
    """Evidence also rests on some things that its key does not cover."""
    if evidence.verdict != "INVALID" and evidence.watched != watched:
        return _OTHER_WORK
    try:
        is_same = digest_of(context, evidence.toolchains) == evidence.toolchains_digest
    except SetupError:
        is_same = False
    return None if is_same else _OTHER_TOOLCHAIN


def _why_stale(records: Sequence[Record], key: Key) -> Finding:
    evidence = [record for record in records if record.kind == "evidence"]
    same_tree = [record for record in evidence if record.body["key"]["content"] == key.content]
    if same_tree:
        then = from_plain(same_tree[-1].body["key"], Key)
        moved = [words for field, words in _WHAT_MOVED.items() if getattr(then, field) != getattr(key, field)]
        shown = f"`ohx report --record {same_tree[-1].id[:10]}` shows that evidence"
        since = (
            f"{' and '.join(moved)} changed since" if moved else "without the packages that are now approved"
        )
        message = f"This tree was verified, but {since}; {shown}"
    elif evidence:
        message = "The files differ from every tree that was verified"
    else:
        message = "Nothing has been verified yet"
    return Finding(rule="no-evidence", severity="note", message=message)


def _replacements(records: Sequence[Record]) -> tuple[Replacement, ...]:
    return tuple(
        Replacement(record.id, record.time, record.actor, tuple(record.body["lost"]))
        for record in records
        if record.kind == "contract" and record.body["lost"]
    )
