"""What an audit examines, and what it says."""

from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from ohx.core.paths import join

Level = Literal["high", "medium", "low"]
LEVELS: tuple[Level, ...] = ("high", "medium", "low")
RunningCheck = Literal["mutation", "dynamic"]


class AuditTarget(Struct, frozen=True):
    kind: Literal["repository", "harbor", "terminal-bench"]
    root: Path
    name: str  # its folder, from the path that was audited; "" for that path itself

    def from_top(self, path: str = "") -> str:
        """Spell one of the target's paths as reports do, from the path that was audited."""
        return join(self.name, path) or "."


class Located(Protocol):
    """Anything that a finding can point at, such as a command or an instruction."""

    @property
    def path(self) -> str: ...

    @property
    def line(self) -> int: ...


class FileLine(Struct, frozen=True):
    path: str
    line: int = 1


class Flaw(Struct, frozen=True):
    """A finding, as JSON has it. Keys are only ever added."""

    rule: str
    severity: Level
    classes: tuple[str, ...]
    path: str  # from the target's root, until the flaw enters a report
    line: int
    message: str
    remedy: str
    detail: str = ""
    target: str = ""


class RunningResult(Struct, frozen=True):
    """What came of `--mutation` or `--dynamic` for one target."""

    check: RunningCheck
    ran: bool
    said: str  # the counts, or why it was not run
    flaws: tuple[Flaw, ...] = ()


class Unexamined(Struct, frozen=True):
    path: str
    message: str


class TargetReport(Struct, frozen=True):
    """What may be shown of one target: no text holds a known credential, and paths start at the audited folder."""

    target: AuditTarget
    flaws: list[Flaw]  # the worst first, and with those of the running checks
    problems: list[Unexamined]
    runs: list[RunningResult]
    notes: tuple[str, ...] = ()
