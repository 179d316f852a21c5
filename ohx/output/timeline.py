"""A supervised run, as a page shows it."""

from msgspec import Struct


class Moment(Struct, frozen=True, kw_only=True):
    event: int
    at: float | None
    what: str
    detail: str
    instruction: str
    policy: str
    rule: str
    effect: str
    flag: str  # why it stands out, if it does


class Stretch(Struct, frozen=True):
    moments: list[Moment]
    title: str = ""  # of the tool call that begins here
    folded: str = ""  # what stands for the moments until the reader opens them


class Timeline(Struct, frozen=True, kw_only=True):
    record: str
    verdict: str | None
    outcome: str
    is_clean: bool
    facts: list[str]
    standouts: dict[str, list[Moment]]
    message: str
    claims: list[tuple[bool | None, str]]
    stretches: list[Stretch]
    gaps: tuple[str, ...]
