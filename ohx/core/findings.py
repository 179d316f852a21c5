"""What a check found."""

import hashlib
from typing import Literal

from msgspec import Struct

# `invalid` says that the evidence cannot be trusted, `block` that the change is at fault.
Severity = Literal["invalid", "block", "note"]


class Finding(Struct, frozen=True, kw_only=True):
    rule: str
    severity: Severity = "block"
    path: str | None = None  # from the top of the repository
    line: int | None = None
    message: str  # what was observed
    remedy: str = ""  # for the author of the change: never an approval
    detail: str = ""  # error lines, or the lines behind the finding
    test: str | None = None  # names the recorded result that the finding rests on
    approvable: bool = False  # an owner who intended the change may lift it
    locked_version: str = ""  # a digest of the locked test or file that an approvable finding is about

    @property
    def id(self) -> str:
        """Stays the same when lines move."""
        return _digest(self.rule, self.path or "", self.test or "", self.message)[:12]

    @property
    def loss(self) -> str:
        """What an approval names. A test's message is left out, since it depends on the faults that were tried."""
        return _digest(self.rule, self.path or "", self.test or self.message, self.locked_version)[:32]

    @property
    def liftable(self) -> bool:
        return self.approvable and self.severity == "block"

    @property
    def in_words(self) -> str:
        return self.message if not self.path or self.path in self.message else f"{self.path}: {self.message}"


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()
