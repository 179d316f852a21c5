"""Find the approvals that hold for a revision: in the store, in git notes, or in files."""

import functools
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from ohx.core.binding import Binding, ProjectName
from ohx.core.codec import from_plain
from ohx.core.errors import SetupError
from ohx.core.evidence import Approval
from ohx.core.report import Report
from ohx.core.tree import SYMLINK, Revision
from ohx.core.verdict import combined
from ohx.gate.context import Context, Target
from ohx.gate.judged_change import JudgedChange
from ohx.git.notes import all_notes
from ohx.git.objects import read_commit
from ohx.git.repository import Repository
from ohx.store.migrations import read_evidence
from ohx.trust import owners, portable, signers
from ohx.trust.dsse import Rejected
from ohx.trust.record import Record

NOTES = "refs/notes/ohx-approvals"
_MAIN_BRANCHES = ("refs/remotes/origin/HEAD", "refs/remotes/origin/main", "refs/remotes/origin/master")
_MAIN_BRANCHES_HERE = ("refs/heads/main", "refs/heads/master")
_MOST_REASONS = 10
# An approval, and why others do not count. The reasons quote untrusted text, and are not yet escaped.
Found = tuple[Approval | None, list[str]]


class _Bound(Struct, frozen=True):
    """The part of an approval's record that earlier versions did not write."""

    project: ProjectName | None = None
    binding: Binding | None = None


def approval_for(
    context: Context, records: Sequence[Record], candidate: Revision, main: Sequence[str] = ()
) -> Approval | None:
    """The records made under the present contract, and the notes by signers whom the locked tree lists.

    `main` are commits that are known to have reached the main branch through the gate.
    """
    return _local(context, records, candidate, main)[0]


def why_unapproved(
    context: Context, records: Sequence[Record], report: Report, main: Sequence[str] = ()
) -> list[str]:
    """Why the approvals that might have lifted the report's findings do not."""
    standing = {finding.loss for finding in report.findings if finding.liftable}
    if report.verdict != "BLOCKED" or not standing:
        return []
    return _local(context, records, context.resolve(Target(report.commit, report.staged)), main, standing)[1]


def _local(
    context: Context,
    records: Sequence[Record],
    candidate: Revision,
    main: Sequence[str],
    standing: Collection[str] = (),
) -> Found:
    contract = owners.newest_contract(records)
    if contract is None:
        return None, []
    base = functools.partial(trusted_base, context.repository, records, candidate, main)
    change = JudgedChange(context.repository, candidate, contract.body["layout"]["folder"], base, standing)
    return together(stored_approval(records, change), portable_approval(change, owners.listed_by(contract)))


def trusted_base(
    repository: Repository, records: Sequence[Record], revision: Revision, main: Sequence[str] = ()
) -> str | None:
    """The newest commit below `revision` that was locked, or that reached the main branch through the gate.

    Anyone can move a ref, so a commit that only a ref vouches for also needs READY evidence.
    """
    tip, trusted = revision.commit or repository.resolve("HEAD"), list(main)
    ready = {
        r.subject.get("gitTree") for r in records if r.kind == "evidence" and r.body["verdict"] == "READY"
    }
    for ref in (*_MAIN_BRANCHES, *_MAIN_BRANCHES_HERE):
        with suppress(SetupError):
            shared = repository.merge_base(repository.resolve(ref), tip)
            if shared and read_commit(repository.location, shared)[0] in ready:
                trusted.append(shared)
    if contract := owners.newest_contract(records):
        trusted.append(contract.body["commit"])
    newest = None
    for commit in filter(repository.has_commit, trusted):
        shared = repository.merge_base(commit, tip)
        if (
            shared
            and shared != revision.commit
            and (newest is None or repository.is_ancestor(newest, shared))
        ):
            newest = shared
    return newest


def together(*found: Found) -> Found:
    reasons = dict.fromkeys(reason for _, reasons in found for reason in reasons)
    return combined(*(approval for approval, _ in found)), list(reasons)[:_MOST_REASONS]


def stored_approval(records: Sequence[Record], change: JudgedChange) -> Found:
    contract = owners.newest_contract(records)
    if contract is None:
        return None, []
    found, reasons = None, []
    for record in reversed(records[contract.sequence :]):
        if record.kind != "approval":
            continue
        commit, lifts = record.subject["gitCommit"], record.body.get("lifts")
        bound = from_plain(record.body, _Bound)
        holds, why = change.is_approved_by(commit, bound.project, bound.binding, lifts or ())
        reasons += [why] if why else []
        if holds:
            # The actor is git's setting, which anyone can write. A listed key says more.
            allowed, time = owners.listed_by(contract), owners.signed_at(record)
            by = signers.principal(allowed, record.ssh_key, owners.APPROVAL, time) or record.actor
            found = combined(
                found, Approval.signed(commit, by, "the store", lifts, _shown_with(record, records))
            )
    return found, reasons


def _shown_with(approval: Record, records: Sequence[Record]) -> Iterator[str]:
    """An approval without `lifts` kept only 200 lines. It showed all those of the evidence before it."""
    yield from approval.body["lost"]
    for record in reversed(records[: approval.sequence]):
        if record.kind == "evidence" and record.subject == approval.subject:
            yield from (f.in_words for f in read_evidence(record.body).findings if f.liftable)
            return


def signers_text(repository: Repository, revision: Revision) -> str:
    entry = revision.files.get(signers.PATH)
    return "" if entry is None or entry.mode == SYMLINK else repository.read(entry).decode(errors="replace")


def portable_approval(
    change: JudgedChange, allowed: Sequence[signers.Allowed], files: Sequence[Path] = ()
) -> Found:
    found = [noted_approval(change, allowed, NOTES, "a git note")]
    for file in files:
        try:
            with file.open("rb") as opened:
                found.append(
                    _signed_in(opened.read(portable.MOST_BYTES), change, allowed, f"the file {file}")
                )
        except OSError as error:
            found.append((None, [f"The approval in the file {file} cannot be read: {error}."]))
    return together(*found)


def noted_approval(change: JudgedChange, allowed: Sequence[signers.Allowed], notes: str, via: str) -> Found:
    """Every note is read, since a rebase leaves the approval's on a commit that this clone may never have had."""
    found = []
    try:
        for commit, content in all_notes(change.repository, notes, portable.MOST_BYTES):
            found.append(_signed_in(content, change, allowed, via, commit == change.revision.commit))
    except SetupError as error:
        found.append((None, [f"The approval in {via} cannot be read: {error.cause.rstrip('.')}."]))
    return together(*found)


def _signed_in(
    content: bytes, change: JudgedChange, allowed: Sequence[signers.Allowed], via: str, is_meant: bool = True
) -> Found:
    """`is_meant`: somebody gave it for this very commit, and should hear why it does not count."""
    approvals = portable.split(content)
    found, reasons = None, [f"There is no signed approval in {via}."] * (is_meant and not approvals)
    for approval in approvals:
        holds = False
        try:
            # The signature comes second, since most notes are about other changes.
            said = portable.statement_of(approval)
            holds, why = change.is_approved_by(said.commit, said.project, said.binding, said.lifts or ())
            if holds:
                by = portable.approver(approval, allowed, datetime.now(UTC))
                found = combined(found, Approval.signed(said.commit, by, via, said.lifts, said.gives_up))
            elif why:
                reasons.append(why)
            elif is_meant:
                reasons.append(f"The approval in {via} is for commit {said.commit[:10]}, another change.")
        except Rejected as rejected:
            reasons += [f"The approval in {via} {rejected.reason}."] * (is_meant or holds)
    return found, reasons
