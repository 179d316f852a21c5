"""What signs and what verifies."""

import hashlib
from typing import Literal, Protocol

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ed25519

Role = Literal["owner", "verifier"]
ROLES: tuple[Role, ...] = ("owner", "verifier")
SEED_BYTES = 32


class PublicKey(Protocol):
    @property
    def id(self) -> str: ...

    def verifies(self, signature: bytes, message: bytes) -> bool: ...


class Signer(Protocol):
    @property
    def public(self) -> PublicKey: ...

    def sign(self, message: bytes) -> bytes: ...


# Raw keys throughout: cryptography's `serialization` module is slow to import.
class Ed25519PublicKey:
    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.id = hashlib.sha256(raw).hexdigest()
        self._key = ed25519.Ed25519PublicKey.from_public_bytes(raw)

    def verifies(self, signature: bytes, message: bytes) -> bool:
        try:
            self._key.verify(signature, message)
        except InvalidSignature:
            return False
        return True


class Ed25519Signer:
    def __init__(self, seed: bytes) -> None:
        self._key = ed25519.Ed25519PrivateKey.from_private_bytes(seed)
        self.public = Ed25519PublicKey(self._key.public_key().public_bytes_raw())

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)
