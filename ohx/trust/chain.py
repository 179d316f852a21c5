"""The one function that turns stored bytes into records that can be believed."""

from collections.abc import Mapping, Sequence

import msgspec

from ohx.core.errors import StoreDamaged
from ohx.trust import dsse, owners
from ohx.trust.keys import PublicKey, Role, Signer
from ohx.trust.record import PAYLOAD_TYPE, SIGNED_BY, ChainPosition, Record, parse_unverified
from ohx.trust.sshsig import RecordKey

HEAD_TYPE = "application/vnd.ohx.head.v1+json"
HEAD_ROLE: Role = "verifier"
RECOVER = "Restore the store from a backup, or run `ohx store reset` and lock again."


class Head(msgspec.Struct, frozen=True):
    """How far the chain had got. Without it, dropping the newest records would leave a valid chain."""

    project: str
    length: int
    last: str | None


def seal_head(head: Head, signer: Signer) -> bytes:
    return dsse.seal(HEAD_TYPE, msgspec.json.encode(head), signer)


def next_place(project: str, records: Sequence[Record]) -> ChainPosition:
    return ChainPosition(project, len(records) + 1, records[-1].id if records else None)


def check_chain(
    project: str,
    raw_head: bytes,
    envelopes: Sequence[bytes],
    keys: Mapping[Role, PublicKey],
    *,
    every_signature: bool = False,
) -> tuple[Record, ...]:
    """Every record, oldest first, or Untrusted.

    The head's signature covers, through the hashes, every byte up to the record that it names. So
    records that the head's own key signs need no second check. The owner's always get one: the
    verifier's key must not be able to make a contract.

    Records beyond the head are those of writers that have not moved it yet, or were killed first.
    They count, on their own signatures.
    """
    records: list[Record] = []
    part = "The head"
    try:
        head = _open_head(raw_head, project, _key(keys, HEAD_ROLE))
        for number, raw in enumerate(envelopes, start=1):
            part = f"Record {number}"
            record, place = parse_unverified(raw)
            role = SIGNED_BY[record.kind]
            if record.ssh_key is not None and record.kind in owners.NAMESPACES:
                dsse.verify(raw, PAYLOAD_TYPE, RecordKey(record.ssh_key, owners.NAMESPACES[record.kind]))
            elif every_signature or role != HEAD_ROLE or number > head.length:
                dsse.verify(raw, PAYLOAD_TYPE, _key(keys, role))
            if record.kind in owners.NAMESPACES:
                _check_owner(record, owners.newest_contract(records))
            _check_place(place, next_place(project, records))
            if number == head.length and record.id != head.last:
                raise dsse.Rejected("chain-broken", "is not the record that the signed head names")
            records.append(record)
    except dsse.Rejected as rejected:
        raise StoreDamaged(
            rejected.code, f"{part} of the project's chain {rejected.reason}.", RECOVER
        ) from None
    if len(records) < head.length:
        cause = f"The project's chain was cut: {len(records)} of its {head.length} records are left."
        raise StoreDamaged("chain-cut", cause, RECOVER)
    return tuple(records)


def _key(keys: Mapping[Role, PublicKey], role: Role) -> PublicKey:
    if role not in keys:
        raise dsse.Rejected("key-lost", f"cannot be checked, because the {role}'s key is gone")
    return keys[role]


def _check_owner(record: Record, contract: Record | None) -> None:
    if not owners.may_sign(
        contract, record.ssh_key, owners.NAMESPACES[record.kind], owners.signed_at(record)
    ):
        raise dsse.Rejected("wrong-signer", "is not signed by a key that the contract before it allows")


def _open_head(raw: bytes, project: str, key: PublicKey) -> Head:
    try:
        head = msgspec.json.decode(dsse.verify(raw, HEAD_TYPE, key), type=Head)
    except msgspec.DecodeError:
        raise dsse.Rejected("record-damaged", "is not readable") from None
    if head.project != project:
        raise dsse.Rejected("wrong-project", "belongs to another project")
    return head


def _check_place(claimed: ChainPosition, actual: ChainPosition) -> None:
    if claimed.project != actual.project:
        raise dsse.Rejected("wrong-project", "belongs to another project")
    if claimed.sequence != actual.sequence:
        raise dsse.Rejected("chain-broken", f"is out of order: it calls itself record {claimed.sequence}")
    if claimed.previous != actual.previous:
        raise dsse.Rejected("chain-broken", "does not follow the record before it: one of them was changed")
