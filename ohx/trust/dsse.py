"""DSSE envelopes with one signature, in one spelling so that no byte can change unnoticed."""

import msgspec

from ohx.trust.keys import PublicKey, Signer


class Rejected(Exception):
    """Bytes that cannot be believed. The reason completes a sentence that begins with their name."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason


class Signature(msgspec.Struct, frozen=True):
    keyid: str
    sig: bytes


class Envelope(msgspec.Struct, frozen=True, rename="camel"):
    payload: bytes
    payload_type: str
    signatures: tuple[Signature]


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    name = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(name), name, len(payload), payload)


def seal(payload_type: str, payload: bytes, signer: Signer) -> bytes:
    signature = Signature(signer.public.id, signer.sign(signed_bytes(payload_type, payload)))
    return _spell(Envelope(payload, payload_type, (signature,)))


def parse_unverified(raw: bytes, payload_type: str) -> Envelope:
    try:
        envelope = msgspec.json.decode(raw, type=Envelope)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise Rejected("record-damaged", "is not a DSSE envelope") from None
    if envelope.payload_type != payload_type:
        raise Rejected("record-damaged", "holds another type of payload")
    return envelope


def verify(raw: bytes, payload_type: str, key: PublicKey) -> bytes:
    """The payload, if `key` signed it and the envelope is as `seal` wrote it."""
    envelope = parse_unverified(raw, payload_type)
    (signature,) = envelope.signatures
    if signature.keyid != key.id:
        raise Rejected("wrong-signer", "names another key than the one that must sign it")
    if not key.verifies(signature.sig, signed_bytes(payload_type, envelope.payload)):
        raise Rejected("bad-signature", "does not match its signature")
    if raw != _spell(envelope):
        raise Rejected("record-damaged", "was changed after it was signed")
    return envelope.payload


def _spell(envelope: Envelope) -> bytes:
    return msgspec.json.encode(envelope) + b"\n"
