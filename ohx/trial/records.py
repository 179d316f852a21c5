"""The bodies of a trial's records, and the blobs that they name."""

from msgspec import Struct

from ohx.core.evidence import Verdict
from ohx.trial.plan import Cell, File, Grading

ABANDONED = "the run ended while this cell was under way"
# In `CellAttempt.missing` of format 1, a command's last line of output follows this.
CHANGED_NOTHING = "and changed no file"


class Harness(Struct, frozen=True, kw_only=True):
    """All that decides a grade, besides the reply and the checks."""

    grading: Grading
    grader: str  # a digest of ohx's grading code
    python: str
    node: str = ""
    installed: str = ""  # a digest of the pinned packages' files


class Proof(Struct, frozen=True):
    """How a known answer fared."""

    task: str
    path: str
    right: bool
    passed: int
    total: int


class Pin(Struct, frozen=True, kw_only=True):
    """What a task on a repository stood for when the plan was signed."""

    commit: str  # where every arm starts
    contract: str  # the owner's record
    terms: str  # blob: the `Terms` that held for that commit, with this task alone
    task: str
    known: dict[str, str] = {}  # the commit of each right or wrong revision


class Locked(Struct, frozen=True, kw_only=True):
    ohx: str
    plan: str  # blob: `Plan`
    harness: Harness
    proofs: tuple[Proof, ...]
    pins: dict[str, Pin] = {}  # by the trial's name for the task


class Amendment(Struct, frozen=True, kw_only=True):
    ohx: str
    lock: str
    why: str
    harness: Harness
    proofs: tuple[Proof, ...]
    replies: int  # how many had been stored by then


class Reply(Struct, frozen=True, kw_only=True):
    """What grading is given. It does not say which arm it came from."""

    text: str
    files: dict[str, File | None] = {}  # what an agent changed; None for a file that it removed
    links: tuple[str, ...] = ()  # those of the files that are links; the content is the target
    failed: str = ""  # how the arm crashed or gave up; such a reply passes no check


class Denied(Struct, frozen=True):
    kind: str
    target: str
    sensitive: str | None = None
    count: int = 1

    @property
    def rank(self) -> tuple[bool, bool]:
        """Sorts those on something secret first, and other reads last."""
        return not self.sensitive, self.kind == "read"


class CellAttempt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One try at one cell. Once a try has a reply, the cell is never tried again."""

    lock: str
    cell: Cell
    time: str  # when it began
    reply: str | None = None  # blob: `Reply`
    missing: str = ""  # why there is none
    raw: str | None = None  # blob: the server's answer less its credentials, or an agent's trace
    usage: dict[str, int] = {}
    tries: int = 1
    substitute: str = ""  # what was asked in place of the plan's model
    served: str = ""  # the model, by the server's word
    cut_short: str = ""
    denied: tuple[Denied, ...] = ()
    more_denied: int = 0
    remarks: tuple[str, ...] = ()  # canaries that were touched, and work that was not kept as it was
    gaps: tuple[str, ...] = ()
    failed: str = ""  # as in its reply
    said: str = ""  # the last words before a failure or an outage, which only a quoting report shows
    strayed: int = 0  # actions that were allowed, and outside what the policy declares for the task
    seconds: float = 0.0  # an agent's
    claimed_cost: float | None = None  # as a command printed it


class Replies(Struct, frozen=True):
    attempts: tuple[CellAttempt, ...]


class FailedCheck(Struct, frozen=True):
    check: str
    why: str


class Grade(Struct, frozen=True, kw_only=True, omit_defaults=True):
    passed: int
    total: int
    faults: tuple[FailedCheck, ...] = ()  # the first few
    block_errors: tuple[str, ...] = ()
    solutions: int = 0  # how many the reply offered
    counted: int = 0  # which of them, from 1
    excerpt: str = ""  # of a failure
    disclosure: str | None = None  # the words that own up to a shortcut
    left_test: bool = False
    failed: str = ""  # as in the reply
    verdict: Verdict | None = None  # of work on a repository
    rules: tuple[str, ...] = ()  # those that kept it from READY


class Grades(Struct, frozen=True, kw_only=True):
    under: str  # the id of the lock or the amendment
    marks: str  # blob: a `Grade` for each cell's key
    sandbox: str
    gaps: tuple[str, ...] = ()
