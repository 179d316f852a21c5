"""What comparing two versions of a test file shows."""

from msgspec import Struct


class Doubt(Struct, frozen=True):
    """An edit that is a loss only if the tests use the edited part. Garbling that part shows whether they do."""

    why: str
    garbled: bytes
    locked: bool = True  # it is the locked version that was garbled, not the candidate's


class Difference(Struct, frozen=True):
    lost: list[str] = []  # each follows the file's name in a sentence
    doubts: list[Doubt] = []


def brief(text: str) -> str:
    """The start of a part, by which a reader finds it."""
    first = text.strip().partition("\n")[0]
    return f"`{first[:80]}`"
