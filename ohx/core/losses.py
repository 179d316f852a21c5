"""What a change gives up, arranged for the owner who decides. No verdict rests on it."""

from msgspec import Struct

from ohx.core.findings import Finding


class Row(Struct, frozen=True):
    """A statement or a line, as it was and as it is now. Either may be empty."""

    old: str
    new: str


class Loss(Struct, frozen=True):
    """One test, helper or file."""

    path: str
    subject: str
    findings: tuple[Finding, ...] = ()
    rows: tuple[Row, ...] = ()


class Cause(Struct, frozen=True):
    title: str
    losses: tuple[Loss, ...]
