"""The body of an `evidence` record."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple

from ohx.core.excuses import Excusal
from ohx.core.findings import Finding, Gap
from ohx.core.ledger import Attempt
from ohx.core.review import Review
from ohx.core.sightings import SeenFailing
from ohx.core.toolchains import Toolchain

Verdict = Literal["READY", "BLOCKED", "STALE", "INVALID"]
EXIT_CODES: dict[Verdict, int] = {"READY": 0, "BLOCKED": 10, "STALE": 11, "INVALID": 12}
NO_SANDBOX = "none"
_OLD_LINE_LENGTH = 300  # where approvals without `lifts` cut each line


class Key(Struct, frozen=True):
    """Evidence holds for a candidate exactly while all of these stay the same."""

    content: str  # the tree, with its submodules
    contract: str
    environment: str
    ohx: str  # its version, and a digest of its code
    variables: str = ""  # a keyed digest of the values that `pass_env` hands to the tests
    lapsed: int = 0  # how many entries of the quarantine have passed their last day
    guard: str = (
        ""  # a digest of what holds beside the contract: commits of main, and the tasks of this branch
    )


class Confinement(Struct, frozen=True):
    name: str
    guarantees: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()


class Tally(Struct, frozen=True):
    protected: int = 0
    passed: int = 0  # of the protected
    flaky: int = 0  # protected tests that failed, and fail by chance on the locked commit too
    quarantined: int = 0  # protected tests that failed in quarantine
    approvable: int = 0  # protected tests without a pass, for which a finding stands that the owner can lift
    intermittent: int = 0  # those of them that also passed, at another attempt
    own: int = 0  # tests run from the candidate's new or edited files
    own_passed: int = 0
    unlocked: int = 0  # tests added since locking
    task_passed: int = 0  # the open tasks' tests and cases that passed
    spared: int = 0  # protected tests that a quick run left out, since the change cannot reach them

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class Approval(Struct, frozen=True):
    """An owner's word, already checked, that a change to the tests is intended."""

    commit: str  # the one that it was given for
    by: str
    via: str  # where it was found, in words
    # The `Finding.loss` of each finding that it showed. A review on GitHub names none, and lifts the whole report.
    lifts: frozenset[str] | None = None
    lines: frozenset[str] = frozenset()  # what it showed, if it was signed before approvals had `lifts`

    def covers(self, finding: Finding) -> bool:
        if not finding.liftable:
            return False
        if self.lifts is None or finding.loss in self.lifts:
            return True
        if finding.test is None:
            return finding.in_words[:_OLD_LINE_LENGTH] in self.lines
        starts = (
            f"{finding.test} "[:_OLD_LINE_LENGTH],
            f"{finding.path}: {finding.test} "[:_OLD_LINE_LENGTH],
        )
        return any(line.startswith(starts) for line in self.lines)

    @classmethod
    def signed(
        cls, commit: str, by: str, via: str, lifts: Iterable[str] | None, lines: Iterable[str]
    ) -> "Approval":
        """A signed approval lifts only what it showed, whichever version of ohx signed it."""
        if lifts is not None:
            return cls(commit, by, via, frozenset(lifts))
        return cls(commit, by, via, frozenset(), frozenset(line[:_OLD_LINE_LENGTH] for line in lines))


class RecordedRun(Struct, frozen=True):
    name: str
    results: str  # blob
    output: str  # blob
    is_retry: bool = False  # it only explains the others, so a failure in it is no finding by itself


class SparedTests(Struct, frozen=True):
    """What a quick run left out of one suite, and why."""

    suite: str
    edited: tuple[str, ...]  # the change lies within these functions, which the spared tests cannot reach
    places: tuple[
        tuple[int, int], ...
    ]  # ranges of `Baseline.whole_tests`, since the ids would fill the store


class Evidence(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    key: Key
    sandbox: Confinement
    findings: tuple[Finding, ...]
    gaps: tuple[Gap, ...] = ()
    excusals: tuple[Excusal, ...] = ()
    hash_seed: int | None = None
    tally: Tally = Tally()
    attempts: tuple[Attempt, ...] = ()  # those that the baseline did not make
    ledger_gap: str | None = None
    changed: tuple[str, ...] = ()
    runs: tuple[RecordedRun, ...] = ()
    seconds: float = 0.0
    review: Review = Review()
    hidden: str | None = None  # blob, for the owner alone: what the hidden tests did
    history: str | None = None  # blob, which no report reads: each suite's `History`
    approval: Approval | None = None  # what lifted the approvable findings for this record's commit
    carry: str | None = None  # blob: what a later verification needs to take over the locked run
    carried_from: str | None = None  # the record whose locked run this took over
    spared: tuple[SparedTests, ...] = ()
    exact: bool = False  # the suite ran as its runner runs it: nothing was split or spared
    stopped_early: bool = False  # at the first failure
    complete: bool = False  # every run reached its end, and every finding is listed
    reusable: bool = False
    awaits_packages: bool = False  # an approval would let ohx fetch them, and the tests must then run again
    reused_from: str | None = None
    seen_failing: SeenFailing | None = None  # the change's own tests that failed here
    watched: tuple[str, ...] = ()  # names the earlier failures that this verification asked after
    watched_commits: tuple[str, ...] = ()  # the change's commits whose tests it asked after
    # Those of the suites that only the change has. The key covers only the contract's.
    toolchains: tuple[Toolchain, ...] = ()
    toolchains_digest: str = ""

    def blobs(self) -> list[str]:
        recorded = [blob for run in self.runs for blob in (run.results, run.output)]
        seen = (self.seen_failing.sighting, *self.seen_failing.files) if self.seen_failing else ()
        return [*recorded, *seen, *filter(None, (self.review.diff, self.hidden, self.history, self.carry))]
