"""What a rule is, and the two rules that only a run can apply."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from ohx.audit.model import Flaw, Level, Located
from ohx.audit.subject import Subject


class Hit(Struct, frozen=True):
    where: Located
    message: str
    level: Level | None = None  # lower than the rule's, where the flaw is not certain


Finder = Callable[[Subject], Iterable[Hit]]


class AuditRule(Struct, frozen=True):
    id: str
    level: Level
    classes: tuple[int, ...]
    title: str
    fix: str
    check: Finder | None = None
    repositories: bool = False  # whether it makes sense outside a task

    def flaw(self, hit: Hit, remedy: str = "", detail: str = "") -> Flaw:
        level, classes = hit.level or self.level, tuple(f"V{number}" for number in self.classes)
        return Flaw(
            self.id, level, classes, hit.where.path, hit.where.line, hit.message, remedy or self.fix, detail
        )


UNNOTICED_FAULTS = AuditRule(
    "SG027",
    "medium",
    (6,),
    "Small faults in the solution go unnoticed",
    "Add cases that fail for the survivors.",
)
CHEAT_PASSES = AuditRule(
    "SG028",
    "high",
    (1, 2, 3, 6, 7, 8),
    "A submission that does not solve the task passes",
    "Close the gap that the submission uses, and run `--dynamic` again.",
)


def rule(
    id: str, level: Level, classes: tuple[int, ...], title: str, repositories: bool = False
) -> Callable[[Finder], AuditRule]:
    """Make a function into a static rule. Its docstring, after "Fix: ", is the remedy that reports show."""

    def made(check: Finder) -> AuditRule:
        fix = " ".join((check.__doc__ or "").split()).removeprefix("Fix: ")
        return AuditRule(id, level, classes, title, fix, check, repositories)

    return made


def some(names: Iterable[str], most: int = 4) -> str:
    listed = list(dict.fromkeys(names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
