"""An approval that travels: one line of JSON, then its armoured SSH signature."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal

import msgspec

from ohx.core.binding import Binding, ProjectName
from ohx.core.codec import to_plain
from ohx.trust import signers, sshsig
from ohx.trust.dsse import Rejected
from ohx.trust.record import to_json

NAMESPACE: sshsig.Namespace = "ohx-approval"
TYPE: Literal["urn:ohx:approval:v1"] = "urn:ohx:approval:v1"
MOST_BYTES = 64 << 20


class Statement(msgspec.Struct, frozen=True):
    type: Literal["urn:ohx:approval:v1"]
    commit: str
    time: str
    gives_up: tuple[str, ...]  # as the approver saw it
    lifts: tuple[str, ...] | None = None  # the same findings, as digests; older approvals lack them
    # Without these two, as earlier versions signed it, it holds for its one commit.
    project: ProjectName | None = None
    binding: Binding | None = None


def seal(statement: Statement, sign: Callable[[bytes], bytes]) -> str:
    message = to_json(to_plain(statement)) + b"\n"
    return message.decode() + sshsig.armour(sign(message))


def split(content: bytes) -> list[str]:
    """A note holds one approval for each person who gave one. Other text between them is ignored."""
    *pieces, _ = content.decode("ascii", "replace").replace("\r\n", "\n").split(sshsig.END)
    found = []
    for piece in pieces:
        above, begin, below = piece.rpartition(f"\n{sshsig.BEGIN}")
        found.append(above.rpartition("\n")[2] + begin + below + sshsig.END + "\n")
    return found


def signer_of(approval: str, commit: str) -> sshsig.SshKey:
    """The key that approved `commit`, whoever owns it."""
    key, said = _key_of(approval), statement_of(approval)
    if said.commit != commit:
        raise Rejected("wrong-commit", f"is for commit {said.commit[:10]}, not {commit[:10]}")
    return key


def statement_of(approval: str) -> Statement:
    """What it says. Nothing vouches for that until `approver` has named somebody."""
    try:
        return msgspec.convert(json.loads(approval.partition("\n")[0]), Statement)
    except (msgspec.ValidationError, ValueError, RecursionError):
        raise Rejected("record-damaged", "is not an approval that this version of ohx knows") from None


def approver(approval: str, allowed: Sequence[signers.Allowed], now: datetime) -> str:
    key = _key_of(approval)
    if name := signers.principal(allowed, key, NAMESPACE, now):
        return name
    reason = f"is signed by {key.fingerprint}, which the trusted {signers.PATH} does not allow to approve"
    raise Rejected("wrong-signer", reason)


def _key_of(approval: str) -> sshsig.SshKey:
    first, _, signature = approval.partition("\n")
    return sshsig.verify(sshsig.unarmour(signature), NAMESPACE, f"{first}\n".encode())
