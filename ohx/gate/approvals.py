"""Find the owner's approval of a commit."""

from collections.abc import Sequence

from ohx.gate.site import Site
from ohx.model.evidence import Approval
from ohx.model.tree import Revision
from ohx.trust.record import Record


def approval_for(site: Site, records: Sequence[Record], candidate: Revision) -> Approval | None:
    for record in reversed(records):
        if record.kind == "approval" and candidate.commit and record.subject == candidate.subject():
            return Approval(candidate.commit, record.actor, "the store")
    return None
