"""The signed approvals that count when a base is the contract."""

from collections.abc import Sequence
from pathlib import Path

from ohx.core.errors import Untrusted
from ohx.core.tree import Revision
from ohx.gate.anchor import not_the_owners
from ohx.gate.approvals import (
    Found,
    noted_approval,
    portable_approval,
    signers_text,
    stored_approval,
    together,
)
from ohx.gate.bases import project_folder
from ohx.gate.context import Context
from ohx.gate.judged_change import JudgedChange
from ohx.trust import signers


def signed_approval(
    context: Context,
    head: Revision,
    base: Revision,
    files: Sequence[Path] = (),
    fetched: tuple[str, str] | None = None,
) -> Found:
    """An approval of the head, and why others were not taken. `fetched`: a remote's name, and its notes' commit."""
    repository, ours, theirs = context.repository, base.commit, head.commit
    assert ours and theirs
    folder = project_folder(base, repository.prefix)
    change = JudgedChange(repository, head, folder, lambda: repository.merge_base(ours, theirs), target=ours)
    allowed = signers.parse(signers_text(repository, base))
    found = portable_approval(change, allowed, files)
    if fetched:
        found = together(found, noted_approval(change, allowed, fetched[1], f"a git note on {fetched[0]}"))
    if (project := context.project_at(folder)) is None:
        return found
    try:
        records = project.records()
    except Untrusted as damage:
        if found[0] is None:
            raise
        return together(found, (None, [f"No approval in the store counts. {damage.cause}"]))
    own = stored_approval(records, change)
    # Anyone with a shell can lock a new store, and approve in it.
    if own[0] and (disowned := not_the_owners(repository, records, [ours])):
        own = None, [f"The approval in the store does not count. {why}" for why in disowned]
    return together(found, own)
