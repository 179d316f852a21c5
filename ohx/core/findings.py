"""What a check found, and what it could not check."""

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
    for_owner: bool = False  # the author has nothing to fix, so a stop hook tells the person instead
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
    def is_final(self) -> bool:
        """No approval lifts it, so further runs could not make the change READY."""
        return self.severity != "note" and not self.liftable

    @property
    def in_words(self) -> str:
        return self.message if not self.path or self.path in self.message else f"{self.path}: {self.message}"


class Gap(Struct, frozen=True, kw_only=True):
    """Something that was not checked. Every report shows it."""

    kind: str  # the id of a rule
    text: str
    path: str | None = None
    line: int | None = None
    end: int | None = None
    quote: str = ""  # somebody's own words
    by_coverage: bool = False  # it says that these lines did not run, so any shard that ran them closes it
    escaped: bool = False  # the change itself is why it was not checked, so it blocks
    waived: bool = False  # it escaped, but the locked settings allow that for its path


class Rule(Struct, frozen=True):
    """A kind of finding or of gap. Its id is stable, and has an entry in the docs."""

    id: str
    severity: Severity = "block"
    approvable: bool = False
    may_be_a_note: bool = True  # whether the `notes` setting can name it

    def finding(
        self,
        message: str,
        remedy: str = "",
        *,
        path: str | None = None,
        line: int | None = None,
        detail: str = "",
        test: str | None = None,
        approvable: bool | None = None,
    ) -> Finding:
        return Finding(
            rule=self.id,
            severity=self.severity,
            path=path,
            line=line,
            message=message,
            remedy=remedy,
            detail=detail,
            test=test,
            approvable=self.approvable if approvable is None else approvable,
        )

    def gap(
        self,
        text: str,
        path: str | None = None,
        line: int | None = None,
        *,
        end: int | None = None,
        escaped: bool = False,
    ) -> Gap:
        return Gap(kind=self.id, text=text, path=path, line=line, end=end, escaped=escaped)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()
