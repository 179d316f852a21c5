"""An approval that travels: one line of JSON, then its armoured SSH signature."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal

import msgspec

from ohx.trust import signers, sshsig
from ohx.trust.dsse import Rejected
from ohx.trust.record import to_json

NAMESPACE: sshsig.Namespace = "ohx-approval"
MOST_BYTES = 64 << 20


class Statement(msgspec.Struct, frozen=True):
    type: Literal["urn:ohx:approval:v1"]
    commit: str
    time: str
    gives_up: tuple[str, ...]  # as the approver saw it
    lifts: tuple[str, ...] | None = None  # the same findings, as digests; older approvals lack them


def seal(
    commit: str, time: str, gives_up: Sequence[str], sign: Callable[[bytes], bytes], lifts: Sequence[str] = ()
) -> str:
    statement = Statement("urn:ohx:approval:v1", commit, time, tuple(gives_up), tuple(lifts))
    message = to_json(msgspec.structs.asdict(statement)) + b"\n"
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
    return _opened(approval, commit)[0]


def _opened(approval: str, commit: str) -> tuple[sshsig.SshKey, Statement]:
    first, _, signature = approval.partition("\n")
    key = sshsig.verify(sshsig.unarmour(signature), NAMESPACE, f"{first}\n".encode())
    try:
        statement = msgspec.convert(json.loads(first), Statement)
    except (msgspec.ValidationError, ValueError, RecursionError):
        raise Rejected("record-damaged", "is not an approval that this version of ohx knows") from None
    if statement.commit != commit:
        raise Rejected("wrong-commit", f"is for commit {statement.commit[:10]}, not {commit[:10]}")
    return key, statement


def approver(
    approval: str, commit: str, allowed: Sequence[signers.Allowed], now: datetime
) -> tuple[str, Statement]:
    """The signer's name, and what they signed."""
    key, statement = _opened(approval, commit)
    if name := signers.principal(allowed, key, NAMESPACE, now):
        return name, statement
    reason = f"is signed by {key.fingerprint}, which the trusted {signers.PATH} does not allow to approve"
    raise Rejected("wrong-signer", reason)
