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

    @property
    def id(self) -> str:
        """Stays the same when lines move."""
        parts = (self.rule, self.path or "", self.test or "", self.message)
        return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:12]
