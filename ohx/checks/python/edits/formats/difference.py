"""What comparing two versions of a test file shows."""

from collections.abc import Iterable

from msgspec import Struct


class Doubt(Struct, frozen=True):
    """An edit that is a loss only if the tests use the edited part. Garbling that part shows whether they do."""

    why: str
    garbled: bytes
    locked: bool = True  # it is the locked version that was garbled, not the change's


class Tripwire(Struct, frozen=True):
    """Both versions of a file, made to fail where locked code follows new code. The new one must still fail."""

    why: str
    locked: bytes
    candidate: bytes


class FileComparison(Struct, frozen=True):
    lost: list[str] = []  # each follows the file's name in a sentence
    doubts: list[Doubt] = []
    tripwires: list[Tripwire] = []


def may_disarm(sources: Iterable[str]) -> str:
    return f"has new code that may alter or bypass later checks: {', '.join(map(brief, sources))}"


def brief(text: str) -> str:
    """The start of a part, by which a reader finds it."""
    first = text.strip().partition("\n")[0]
    return f"`{first[:80]}`"
