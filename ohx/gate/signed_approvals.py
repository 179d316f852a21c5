"""The signed approvals that count when a base is the contract."""

from collections.abc import Sequence
from pathlib import Path

from ohx.gate.anchor import not_the_owners
from ohx.gate.approvals import approval_for, portable_approval
from ohx.gate.bases import project_folder
from ohx.gate.site import Site
from ohx.model.evidence import Approval
from ohx.model.tree import Revision


def signed_approval(
    site: Site, head: Revision, base: Revision, files: Sequence[Path] = ()
) -> tuple[Approval | None, list[str]]:
    """An approval of the head, and why others were not taken."""
    assert head.commit and base.commit
    found, reasons = portable_approval(site.repository, head.commit, base, files)
    if found is None and (project := site.project_at(project_folder(base, site.repository.prefix))):
        records = project.records()
        own = approval_for(site, records, head)
        # Whose notes count is for the base to say, not for a contract that may be older.
        if own and own.via == "the store":
            # Anyone with a shell can lock a new store, and approve in it.
            disowned = not_the_owners(site.repository, records, [base.commit])
            reasons += [f"The approval in the store does not count. {why}" for why in disowned]
            found = None if disowned else own
    return found, reasons
