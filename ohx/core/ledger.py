"""What a job attempted, as it was seen from outside."""

import enum
import re
from collections.abc import Collection

from msgspec import Struct

from ohx.core.paths import ancestors, parent

_BY_CHANCE = re.compile(
    r"(?<=^127\.0\.0\.1:)[3-6]\d{4}$|(?<=^\[::1\]:)[3-6]\d{4}$|(?<=/)(tmp|sem\.mp-|psm_)\w{6,}|(?<=/pts/)\d+"
    r"|(?<=^\$TMPDIR/).*(?=/)"
)
# In a journal, the `detail` of a read that asked only whether a secret is there.
NOT_OPENED = "looked for, and not opened"


class Secret(enum.StrEnum):
    STORE = "the store"
    KEY = "a key"
    CANARY = "a canary"


class Attempt(Struct, frozen=True):
    kind: str  # "read", "write", "exec" or "connect"
    target: str
    outcome: str  # "allowed", "denied", or "absent" for a program that is not there
    sensitive: Secret | None = None
    detail: str = ""  # a program's arguments, the first time
    count: int = 1
    event: int = 0  # its first place in the job's trace
    run: str = ""  # the recorded run that made it

    @property
    def key(self) -> str:
        """The same in two runs that do the same."""
        return f"{self.kind} {_BY_CHANCE.sub('*', self.target)}"


class Command(Struct, frozen=True):
    """One start of a program. Its words are raw, so they may hold secrets."""

    event: int
    program: str
    words: tuple[str, ...]
    by_first_process: bool = False
    opened_watched: bool = False


class Footprint(Struct, frozen=True):
    """What a run asked of its tree, by path. It cannot depend on anything else there."""

    touched: frozenset[str] = frozenset()  # read, written or looked for
    opened: frozenset[str] = frozenset()  # for a folder, that is to list it
    moved: frozenset[str] = frozenset()  # what lay below these is no longer known by name

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.touched | other.touched, self.opened | other.opened, self.moved | other.moved)

    def sees(self, changed: Collection[str], new_or_gone: Collection[str]) -> bool:
        """Whether these changes could show. `new_or_gone`: the files and folders among them that came or went."""
        if changed and self._asked_git():
            return True
        if any(path in self.touched or not self.moved.isdisjoint(ancestors(path)) for path in changed):
            return True
        asked = {above for path in self.touched for above in ancestors(path)} if new_or_gone else set()
        return any(path in asked or parent(path) in self.opened for path in new_or_gone)

    def _asked_git(self) -> bool:
        """The run's git folder has the name and the id of every file."""
        return any(path.startswith(".git/") for path in self.opened)


class ServiceFailure(Struct, frozen=True):
    """A service's `run` or `init` command failed. Either may be running the project's code."""

    what: str  # such as "the `init` of the service `db`"
    cause: str  # such as "exited with status 1"
    log: str
    at_start: bool = True  # so the job itself did not run


class Ledger(Struct, frozen=True):
    attempts: tuple[Attempt, ...] = ()  # outside the tree, and every program and connection
    inside: tuple[Attempt, ...] = ()  # reads and writes in the tree
    footprint: Footprint | None = None  # None: not all of it is known
    gap: str | None = None  # why there is no ledger, or not a whole one
    is_full: bool = False  # the job made more attempts than a ledger holds
    sought: frozenset[str] = frozenset()  # read or looked for outside the tree; `~` stands for the job's home
    served: dict[str, frozenset[str]] | None = None  # what each service's command asked of the tree
    failed_service: ServiceFailure | None = None
    # From when to when, by the monotonic clock, each child of the job asked for Python files of the tree.
    child_imports: tuple[tuple[float, float], ...] = ()
    # Only in a journal, whose `attempts` then lack the programs that started.
    commands: tuple[Command, ...] = ()
    times: dict[int, float] = {}  # of each event, by the monotonic clock
    opened_watched: bool = False  # by a process that ran no command of its own
