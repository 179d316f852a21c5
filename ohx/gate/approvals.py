"""Find an approval of a commit: in the store, in a git note, or in a file."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from ohx.core.errors import SetupError
from ohx.core.evidence import Approval
from ohx.core.tree import SYMLINK, Revision
from ohx.core.verdict import combined
from ohx.gate.context import Context
from ohx.git.notes import read_note
from ohx.git.repository import Repository
from ohx.store.migrations import read_evidence
from ohx.trust import owners, portable, signers
from ohx.trust.dsse import Rejected
from ohx.trust.record import Record

NOTES = "refs/notes/ohx-approvals"
_MOST_REASONS = 10


def approval_for(context: Context, records: Sequence[Record], candidate: Revision) -> Approval | None:
    """The records made under the present contract, and the notes by signers whom the locked tree lists."""
    contract = owners.newest_contract(records)
    if contract is None or candidate.commit is None:
        return None
    noted, _ = _portable(context.repository, candidate.commit, owners.listed_by(contract))
    return combined(stored_approval(records, candidate), noted)


def stored_approval(records: Sequence[Record], candidate: Revision) -> Approval | None:
    contract = owners.newest_contract(records)
    if contract is None or candidate.commit is None:
        return None
    found = None
    for record in reversed(records[contract.sequence :]):
        if record.kind == "approval" and record.subject == candidate.subject():
            # The actor is git's setting, which anyone can write. A listed key says more.
            allowed, time = owners.listed_by(contract), owners.signed_at(record)
            by = signers.principal(allowed, record.ssh_key, owners.APPROVAL, time) or record.actor
            lifts, lines = record.body.get("lifts"), _shown_with(record, records)
            found = combined(found, Approval.signed(candidate.commit, by, "the store", lifts, lines))
    return found


def _shown_with(approval: Record, records: Sequence[Record]) -> Iterator[str]:
    """An approval without `lifts` kept only 200 lines. It showed all those of the evidence before it."""
    yield from approval.body["lost"]
    for record in reversed(records[: approval.sequence]):
        if record.kind == "evidence" and record.subject == approval.subject:
            yield from (f.in_words for f in read_evidence(record.body).findings if f.liftable)
            return


def rejected_notes(context: Context, records: Sequence[Record], commit: str) -> list[str]:
    contract = owners.newest_contract(records)
    return _portable(context.repository, commit, owners.listed_by(contract) if contract else ())[1]


def portable_approval(
    repository: Repository, commit: str, signers_from: Revision, files: Sequence[Path] = ()
) -> tuple[Approval | None, list[str]]:
    """The approval of `commit` (a full id), and why any other that was found does not count.

    The reasons quote untrusted text, and are not yet escaped.
    """
    return _portable(repository, commit, signers.parse(signers_text(repository, signers_from)), files)


def signers_text(repository: Repository, revision: Revision) -> str:
    entry = revision.files.get(signers.PATH)
    return "" if entry is None or entry.mode == SYMLINK else repository.read(entry).decode(errors="replace")


def _portable(
    repository: Repository, commit: str, allowed: Sequence[signers.Allowed], files: Sequence[Path] = ()
) -> tuple[Approval | None, list[str]]:
    now = datetime.now(UTC)
    found, reasons = None, []
    for file in (None, *files):
        via = "a git note" if file is None else f"the file {file}"
        try:
            content = read_note(repository, NOTES, commit) if file is None else _read_file(file)
        except (SetupError, OSError) as error:
            reasons.append(f"The approval in {via} cannot be read: {str(error).rstrip('.')}.")
            continue
        if content is None:
            continue
        approvals = portable.split(content[: portable.MOST_BYTES])
        if not approvals:
            reasons.append(f"There is no signed approval in {via}.")
        for approval in approvals:
            try:
                by, said = portable.approver(approval, commit, allowed, now)
                found = combined(found, Approval.signed(commit, by, via, said.lifts, said.gives_up))
            except Rejected as rejected:
                reasons.append(f"The approval in {via} {rejected.reason}.")
    return found, list(dict.fromkeys(reasons))[:_MOST_REASONS]


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(portable.MOST_BYTES)
