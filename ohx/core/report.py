"""Everything that a view of a verdict shows."""

from msgspec import Struct

from ohx.core.contract import Unprotected
from ohx.core.evidence import Evidence, Verdict
from ohx.core.findings import Finding
from ohx.core.results import Session
from ohx.core.settings import Quarantine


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
    base: str | None = None  # the commit that it was judged as merged into, by `ohx gate` or `ohx pr`
    contract: str | None
    findings: tuple[Finding, ...]
    evidence: Evidence | None = None
    record: str | None = None
    time: str | None = None
    spared: tuple[str, ...] = ()  # the ids of the tests that `Evidence.spared` gives by place
    unprotected: tuple[Unprotected, ...] = ()
    quarantine: tuple[Quarantine, ...] = ()
    replacements: tuple[Replacement, ...] = ()
    warnings: tuple[str, ...] = ()  # about the records themselves; every view shows them
    upstream: str | None = None  # the branch that brought every test change that blocks
    unrun_code: dict[tuple[str, int], str] = {}  # by path and line: how each stretch that no test ran begins


class Recorded(Struct, frozen=True):
    """The blobs of a report's evidence, for the views that show them. The hidden runs are not among them."""

    runs: dict[str, tuple[Session, str]] = {}  # each with its output
    diff: dict[str, str] = {}
