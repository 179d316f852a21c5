"""Decides whether a blocked agent is sent back, from what its conversation has been told so far."""

from collections.abc import Sequence
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.findings import Finding

MOST_RETURNS = 3


class Step(Enum):
    SEND_BACK = auto()
    ASK = auto()  # sends it back, to keep the change only if the person asked for it
    LEAVE_TO_PERSON = auto()
    GIVE_UP = auto()
    STILL_GIVEN_UP = auto()


class Conversation(Struct, frozen=True):
    returns: int = 0
    asked: bool = False  # whether one of these returns was for approvable findings alone
    losses: frozenset[str] = frozenset()  # the approvable findings that the agent was asked about, or left
    let_go_at: str | None = None  # the work that the agent was last allowed to stop with
    follow_ups: int = 0  # Cursor's count at the last stop, which need not restart when the person speaks


def next_step(
    before: Conversation, work: str, findings: Sequence[Finding], *, continued: bool
) -> tuple[Step, Conversation]:
    """`work` names the trees and their contracts. `continued` says that a hook started this turn."""
    unchanged = before.let_go_at == work
    if before.let_go_at is not None and not unchanged and not continued:
        before = replace(before, returns=0, asked=False, let_go_at=None)
    spent = unchanged or before.returns >= MOST_RETURNS
    back = replace(before, returns=before.returns + 1, let_go_at=None)
    if all(finding.liftable for finding in findings):
        losses = before.losses | {finding.loss for finding in findings}
        if spent or before.asked or losses == before.losses:
            return Step.LEAVE_TO_PERSON, replace(before, losses=losses, let_go_at=work)
        return Step.ASK, replace(back, asked=True, losses=losses)
    if spent:
        return Step.STILL_GIVEN_UP if unchanged else Step.GIVE_UP, replace(before, let_go_at=work)
    return Step.SEND_BACK, back
