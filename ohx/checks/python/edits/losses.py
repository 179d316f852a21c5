"""What became of a locked test that the candidate did not keep."""

from typing import Literal

from msgspec import Struct


class Loss(Struct, frozen=True, kw_only=True):
    kind: Literal["removed", "skipped", "edited"]
    test: str
    path: str
    line: int | None
    why: str  # follows the test's name in a sentence
    detail: str = ""
