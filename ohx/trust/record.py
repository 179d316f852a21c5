"""A record: one in-toto Statement in one DSSE envelope."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec

from ohx.trust import dsse
from ohx.trust.keys import Role, Signer
from ohx.trust.sshsig import SshKey, claimed_key

PAYLOAD_TYPE = "application/vnd.in-toto+json"

SIGNED_BY: Mapping[str, Role] = {
    "contract": "owner",
    "approval": "owner",
    "evidence": "verifier",
    "main": "verifier",
    "run": "verifier",
    "trial-plan": "owner",
    "trial-amendment": "owner",
    "trial-replies": "verifier",
    "trial-grades": "verifier",
}

_PREDICATE_TYPES = {kind: f"urn:ohx:record:{kind}:v1" for kind in SIGNED_BY}
_KINDS = {uri: kind for kind, uri in _PREDICATE_TYPES.items()}


class Record(msgspec.Struct, frozen=True):
    id: str  # SHA-256 of the envelope file
    kind: str
    sequence: int  # from 1
    time: str
    actor: str
    signer: str
    subject: Mapping[str, str]
    body: Mapping[str, Any]
    blobs: tuple[str, ...]
    ssh_key: SshKey | None = None  # None: signed with one of the store's keys


class ChainPosition(msgspec.Struct, frozen=True):
    """The one position, in one project's chain, where a record is valid."""

    project: str
    sequence: int
    previous: str | None


class _Subject(msgspec.Struct, frozen=True):
    digest: dict[str, str]


class _Predicate(ChainPosition, frozen=True):
    time: str
    actor: str
    blobs: tuple[str, ...]
    body: dict[str, Any]


class _Statement(msgspec.Struct, frozen=True, rename={"type": "_type", "predicate_type": "predicateType"}):
    type: Literal["https://in-toto.io/Statement/v1"]
    subject: tuple[_Subject]
    predicate_type: str
    predicate: _Predicate


def to_json(value: object) -> bytes:
    """Through the standard library, which unlike msgspec carries the lone surrogates of odd file names."""
    return json.dumps(value, ensure_ascii=True, allow_nan=False, separators=(",", ":")).encode()


def seal_record(
    kind: str,
    subject: Mapping[str, str],
    body: Mapping[str, Any],
    *,
    blobs: Iterable[str],
    actor: str,
    time: str,
    place: ChainPosition,
    signer: Signer,
) -> bytes:
    if not subject or not all(re.fullmatch("[0-9a-f]+", digest) for digest in subject.values()):
        raise ValueError(f"not an in-toto digest set: {subject!r}")
    predicate = {"time": time, "actor": actor, "blobs": list(blobs), "body": dict(body)}
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"digest": dict(subject)}],
        "predicateType": _PREDICATE_TYPES[kind],
        "predicate": msgspec.structs.asdict(place) | predicate,
    }
    return dsse.seal(PAYLOAD_TYPE, to_json(statement), signer)


def parse_unverified(raw: bytes) -> tuple[Record, ChainPosition]:
    """What an envelope claims. `chain.check_chain` decides whether to believe it."""
    envelope = dsse.parse_unverified(raw, PAYLOAD_TYPE)
    try:
        statement = msgspec.convert(json.loads(envelope.payload), _Statement)
    except (msgspec.ValidationError, ValueError, RecursionError):
        raise dsse.Rejected("record-damaged", "does not hold a readable statement") from None
    if statement.predicate_type not in _KINDS:
        raise dsse.Rejected("record-damaged", "is of no kind that this version of ohx knows")
    predicate = statement.predicate
    record = Record(
        id=hashlib.sha256(raw).hexdigest(),
        kind=_KINDS[statement.predicate_type],
        sequence=predicate.sequence,
        time=predicate.time,
        actor=predicate.actor,
        signer=envelope.signatures[0].keyid,
        subject=statement.subject[0].digest,
        body=predicate.body,
        blobs=predicate.blobs,
        ssh_key=claimed_key(envelope.signatures[0].sig),
    )
    return record, ChainPosition(predicate.project, predicate.sequence, predicate.previous)
