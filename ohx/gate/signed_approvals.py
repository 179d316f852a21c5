"""The signed approvals that count when a base is the contract."""

from collections.abc import Sequence
from pathlib import Path

from ohx.gate.approvals import approval_for, portable_approval
from ohx.gate.bases import project_folder
from ohx.gate.site import Site
from ohx.model.evidence import Approval
from ohx.model.tree import Revision


def signed_approval(
    site: Site, head: Revision, base: Revision, files: Sequence[Path] = ()
) -> tuple[Approval | None, list[str]]:
    """An approval of the head, and why others were not taken."""
    assert head.commit
    found, reasons = portable_approval(site.repository, head.commit, base, files)
    if found is None and (project := site.project_at(project_folder(base, site.repository.prefix))):
        own = approval_for(site, project.records(), head)
        # Whose notes count is for the base to say, not for a contract that may be older.
        found = own if own and own.via == "the store" else None
    return found, reasons
