"""What a rule is."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.audit.model import Level

if TYPE_CHECKING:
    from ohx.audit.subject import Subject


class Hit(Struct, frozen=True):
    path: str
    line: int
    message: str
    level: Level | None = None  # lower than the rule's, where the flaw is not certain


class Rule(Struct, frozen=True):
    id: str
    level: Level
    classes: tuple[int, ...]
    title: str
    fix: str
    check: Callable[["Subject"], Iterable[Hit]] | None = None  # None: found by running the task
    repositories: bool = False  # whether it makes sense outside a task


def some(names: Iterable[str], most: int = 4) -> str:
    listed = list(dict.fromkeys(names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
