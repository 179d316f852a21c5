"""Everything that a view of a verdict shows."""

from msgspec import Struct

from ohx.model.contract import Unprotected
from ohx.model.evidence import Evidence, Verdict
from ohx.model.findings import Finding


class Replacement(Struct, frozen=True):
    """A contract that took the place of a stronger one."""

    contract: str
    time: str
    actor: str
    lost: tuple[str, ...]


class Report(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    commit: str | None
    tree: str
    revision: str | None = None  # as the user named it; None for the working tree
    staged: bool = False
    contract: str | None
    findings: tuple[Finding, ...]
    evidence: Evidence | None = None
    record: str | None = None
    time: str | None = None
    unprotected: tuple[Unprotected, ...] = ()
    replacements: tuple[Replacement, ...] = ()
    warnings: tuple[str, ...] = ()  # about the records themselves; every view shows them
    upstream: str | None = None  # the branch that brought every test change that blocks
