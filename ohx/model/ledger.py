"""What a job attempted, as it was seen from outside."""

import re
from collections.abc import Iterable

from msgspec import Struct

from ohx.model.paths import ancestors, parent

_BY_CHANCE = re.compile(
    r"(?<=^127\.0\.0\.1:)[3-6]\d{4}$|(?<=^\[::1\]:)[3-6]\d{4}$|(?<=/)(tmp|sem\.mp-|psm_)\w{6,}|(?<=/pts/)\d+"
)


class Attempt(Struct, frozen=True):
    kind: str  # "read", "write", "exec" or "connect"
    target: str
    outcome: str  # "allowed", "denied", or "absent" for a program that is not there
    sensitive: str | None = None  # "the store", "a key" or "a canary"
    detail: str = ""  # a program's arguments, the first time
    count: int = 1
    event: int = 0  # its first place in the job's trace
    run: str = ""  # the recorded run that made it

    @property
    def key(self) -> str:
        """The same in two runs that do the same."""
        return f"{self.kind} {_BY_CHANCE.sub('*', self.target)}"


class Footprint(Struct, frozen=True):
    """What a run asked of its tree, by path. It cannot depend on anything else there."""

    touched: frozenset[str] = frozenset()  # read, written or looked for
    opened: frozenset[str] = frozenset()  # for a folder, that is to list it
    moved: frozenset[str] = frozenset()  # what lay below these is no longer known by name

    def __or__(self, other: "Footprint") -> "Footprint":
        return Footprint(self.touched | other.touched, self.opened | other.opened, self.moved | other.moved)

    def sees(self, path: str, new_or_gone: Iterable[str]) -> bool:
        """Whether a change at `path` could show. `new_or_gone`: it and its folders, as far as they came or went."""
        if path in self.touched or any(above in self.moved for above in ancestors(path)):
            return True
        return any(
            parent(each) in self.opened
            or any(asked == each or asked.startswith(each + "/") for asked in self.touched)
            for each in new_or_gone
        )


class Ledger(Struct, frozen=True):
    attempts: tuple[Attempt, ...] = ()  # outside the tree, and every program and connection
    inside: tuple[Attempt, ...] = ()  # reads and writes in the tree
    footprint: Footprint | None = None  # None: not all of it is known
    gap: str | None = None  # why there is no ledger, or not a whole one
