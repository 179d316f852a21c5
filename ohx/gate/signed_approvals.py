"""The signed approvals that count when a base is the contract."""

from collections.abc import Sequence
from pathlib import Path

from ohx.core.errors import Untrusted
from ohx.core.evidence import Approval
from ohx.core.tree import Revision
from ohx.core.verdict import combined
from ohx.gate.anchor import not_the_owners
from ohx.gate.approvals import portable_approval, stored_approval
from ohx.gate.bases import project_folder
from ohx.gate.context import Context


def signed_approval(
    context: Context, head: Revision, base: Revision, files: Sequence[Path] = ()
) -> tuple[Approval | None, list[str]]:
    """An approval of the head, and why others were not taken."""
    assert head.commit and base.commit
    found, reasons = portable_approval(context.repository, head.commit, base, files)
    if project := context.project_at(project_folder(base, context.repository.prefix)):
        try:
            records = project.records()
        except Untrusted as damage:
            if found is None:
                raise
            return found, [*reasons, f"No approval in the store counts. {damage.cause}"]
        if own := stored_approval(records, head):
            # Anyone with a shell can lock a new store, and approve in it.
            disowned = not_the_owners(context.repository, records, [base.commit])
            reasons += [f"The approval in the store does not count. {why}" for why in disowned]
            found = found if disowned else combined(found, own)
    return found, reasons
