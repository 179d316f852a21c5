"""What an audit examines, and what it says."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from ohx.core.findings import Finding

Level = Literal["high", "medium", "low"]


class Target(Struct, frozen=True):
    kind: Literal["repository", "harbor", "terminal-bench"]
    root: Path
    name: str  # its folder, from the path that was audited; "" for that path itself


class Flaw(Struct, frozen=True):
    """The finding's rule is an id such as SG001, its path is from the target's root, and its remedy is the fix."""

    finding: Finding
    level: Level


class Trial(Struct, frozen=True):
    """What came of `--mutation` or `--dynamic` for one target."""

    check: Literal["mutation", "dynamic"]
    ran: bool
    said: str  # the counts, or why it was not run
    flaws: tuple[Flaw, ...] = ()


class Problem(Struct, frozen=True):
    """Something that could not be examined."""

    path: str  # from the target's root
    message: str


class Outcome(Struct, frozen=True):
    target: Target
    flaws: tuple[Flaw, ...] = ()
    problems: tuple[Problem, ...] = ()
    trials: tuple[Trial, ...] = ()
