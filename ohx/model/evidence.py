"""The body of an `evidence` record."""

from typing import Literal

from msgspec import Struct

from ohx.model.findings import Finding
from ohx.model.ledger import Attempt
from ohx.model.review import Review

Verdict = Literal["READY", "BLOCKED", "STALE", "INVALID"]
EXIT_CODES: dict[Verdict, int] = {"READY": 0, "BLOCKED": 10, "STALE": 11, "INVALID": 12}
NO_SANDBOX = "none"


class Key(Struct, frozen=True):
    """Evidence holds for a candidate exactly while all of these stay the same."""

    content: str  # the tree, with its submodules
    contract: str
    environment: str
    ohx: str  # its version, and a digest of its code
    variables: str = ""  # a keyed digest of the values that `pass_env` hands to the tests


class Confinement(Struct, frozen=True):
    name: str
    guarantees: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()


class Tally(Struct, frozen=True):
    protected: int = 0
    passed: int = 0  # of the protected
    flaky: int = 0  # protected tests that failed, then passed, and are flaky on the locked commit too
    own: int = 0  # tests run from the candidate's new or edited files
    own_passed: int = 0
    unlocked: int = 0  # tests added since locking


class Approval(Struct, frozen=True):
    """An owner's word, already checked, that one commit's test changes are intended."""

    commit: str
    by: str
    via: str  # where it was found, in words


class RecordedRun(Struct, frozen=True):
    name: str
    results: str  # blob
    output: str  # blob


class Evidence(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    key: Key
    sandbox: Confinement
    findings: tuple[Finding, ...]
    tally: Tally = Tally()
    attempts: tuple[Attempt, ...] = ()  # those that the baseline did not make
    ledger_gap: str | None = None
    changed: tuple[str, ...] = ()
    runs: tuple[RecordedRun, ...] = ()
    seconds: float = 0.0
    review: Review = Review()
    hidden: str | None = None  # blob, for the owner alone: what the hidden tests did
    approval: Approval | None = None  # what lifted the approvable findings for this record's commit
    carry: str | None = None  # blob: what a later verification needs to take over the locked run
    carried_from: str | None = None  # the record whose locked run this took over
    exact: bool = False  # the suite ran as its runner runs it: nothing was split or spared
    stopped_early: bool = False  # at the first failure
    reusable: bool = False
    reused_from: str | None = None

    def blobs(self) -> list[str]:
        recorded = [blob for run in self.runs for blob in (run.results, run.output)]
        return [*recorded, *filter(None, (self.review.diff, self.hidden, self.carry))]
