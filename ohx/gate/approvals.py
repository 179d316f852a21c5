"""Find an approval of a commit: in the store, in a git note, or in a file."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from ohx.gate.site import Site
from ohx.git.notes import read_note
from ohx.git.repository import Repository
from ohx.model.errors import SetupError
from ohx.model.evidence import Approval
from ohx.model.tree import SYMLINK, Revision
from ohx.trust import portable, signers
from ohx.trust.dsse import Rejected
from ohx.trust.record import Record

NOTES = "refs/notes/ohx-approvals"
_MOST_REASONS = 10


def approval_for(site: Site, records: Sequence[Record], candidate: Revision) -> Approval | None:
    for record in reversed(records):
        if record.kind == "approval" and candidate.commit and record.subject == candidate.subject():
            return Approval(candidate.commit, record.actor, "the store")
    return None


def portable_approval(
    repository: Repository, commit: str, signers_from: Revision, files: Sequence[Path] = ()
) -> tuple[Approval | None, list[str]]:
    """The approval of `commit` (a full id), and why any other that was found does not count.

    The reasons quote untrusted text, and are not yet escaped.
    """
    return _portable(repository, commit, signers_text(repository, signers_from), files)


def signers_text(repository: Repository, revision: Revision) -> str:
    entry = revision.files.get(signers.PATH)
    return "" if entry is None or entry.mode == SYMLINK else repository.read(entry).decode(errors="replace")


def _portable(
    repository: Repository, commit: str, signers_file: str, files: Sequence[Path] = ()
) -> tuple[Approval | None, list[str]]:
    allowed, now = signers.parse(signers_file), datetime.now(UTC)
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
                by = portable.approver(approval, commit, allowed, now)
                found = found or Approval(commit, by, via)
            except Rejected as rejected:
                reasons.append(f"The approval in {via} {rejected.reason}.")
    return found, list(dict.fromkeys(reasons))[:_MOST_REASONS]


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(portable.MOST_BYTES)
