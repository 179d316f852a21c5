"""Evidence for others: a record and its contract, in one envelope that the verifier signs."""

import json
from collections.abc import Collection

import msgspec

from ohx.trust import dsse, owners, sshsig
from ohx.trust.keys import Ed25519PublicKey, Signer
from ohx.trust.record import PAYLOAD_TYPE, Record, parse_unverified, to_json

BUNDLE_TYPE = "application/vnd.ohx.bundle.v1+json"
NAMESPACE = "ohx-evidence"


class Contents(msgspec.Struct, frozen=True):
    evidence: str  # both as the store has them
    contract: str
    warnings: tuple[str, ...]
    given_up: tuple[str, ...]  # by this contract and those before it
    report_only: bool = False  # the job that made it enforced nothing


class Bundle(msgspec.Struct, frozen=True):
    signer: sshsig.SshKey
    evidence: Record
    contract: Record
    warnings: tuple[str, ...]
    given_up: tuple[str, ...]
    report_only: bool = False


def seal_bundle(contents: Contents, signer: Signer) -> bytes:
    return dsse.seal(BUNDLE_TYPE, to_json(msgspec.structs.asdict(contents)), signer)


def claimed_signer(
    raw: bytes, payload_type: str, trusted: Collection[sshsig.SshKey]
) -> tuple[sshsig.SshKey, Ed25519PublicKey]:
    """The one of `trusted` that the envelope names. Its signature is not checked yet."""
    claimed = dsse.parse_unverified(raw, payload_type).signatures[0].keyid
    keys = ((key, Ed25519PublicKey(key.ed25519)) for key in trusted if key.ed25519)
    signer, key = next(((ssh, key) for ssh, key in keys if key.id == claimed), (None, None))
    if signer is None or key is None:
        raise dsse.Rejected("wrong-signer", "was not signed by the key that --signer names")
    return signer, key


def open_bundle(raw: bytes, trusted: Collection[sshsig.SshKey]) -> Bundle:
    """Raises `Rejected` unless one of `trusted` signed every byte."""
    signer, key = claimed_signer(raw, BUNDLE_TYPE, trusted)
    try:
        contents = msgspec.convert(json.loads(dsse.verify(raw, BUNDLE_TYPE, key)), Contents)
        raw_evidence, raw_contract = contents.evidence.encode(), contents.contract.encode()
    except (msgspec.ValidationError, ValueError, RecursionError):
        raise dsse.Rejected("record-damaged", "does not hold a readable bundle") from None
    dsse.verify(raw_evidence, PAYLOAD_TYPE, key)
    (evidence, _), (contract, _) = parse_unverified(raw_evidence), parse_unverified(raw_contract)
    named = evidence.body.get("key")
    belongs = isinstance(named, dict) and named.get("contract") == contract.id
    if (evidence.kind, contract.kind) != ("evidence", "contract") or not belongs:
        raise dsse.Rejected("record-damaged", "does not hold evidence and the contract that it names")
    if contract.ssh_key is not None:
        dsse.verify(raw_contract, PAYLOAD_TYPE, sshsig.RecordKey(contract.ssh_key, owners.CONTRACT))
    return Bundle(signer, evidence, contract, contents.warnings, contents.given_up, contents.report_only)
