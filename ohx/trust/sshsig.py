"""OpenSSH's signature format. Checked in this process, so no program on PATH has a say."""

import base64
import hashlib
from typing import Literal

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ed25519

from ohx.trust.dsse import Rejected
from ohx.trust.keys import Ed25519Signer

Namespace = Literal["ohx-contract", "ohx-approval"]
MAGIC = b"SSHSIG"
BEGIN, END = "-----BEGIN SSH SIGNATURE-----", "-----END SSH SIGNATURE-----"

_VERSION = (1).to_bytes(4)
_ED25519, _RSA = b"ssh-ed25519", b"ssh-rsa"
_TOKEN_ED25519, _TOKEN_ECDSA = b"sk-ssh-ed25519@openssh.com", b"sk-ecdsa-sha2-nistp256@openssh.com"
_ECDSA = (b"ecdsa-sha2-nistp256", b"ecdsa-sha2-nistp384", b"ecdsa-sha2-nistp521")
KEY_TYPES = tuple(name.decode() for name in (_ED25519, _RSA, _TOKEN_ED25519, _TOKEN_ECDSA, *_ECDSA))
_TOUCHED = 1
_FEWEST_RSA_BITS = 2048


class SshKey(msgspec.Struct, frozen=True):
    wire: bytes

    @classmethod
    def parse(cls, kind: str, encoded: str) -> "SshKey | None":
        try:
            wire = base64.b64decode(encoded, validate=True)
        except ValueError:
            return None
        return cls(wire) if kind in KEY_TYPES and wire.startswith(pack(kind.encode())) else None

    @classmethod
    def from_ed25519(cls, raw: bytes) -> "SshKey":
        return cls(pack(_ED25519, raw))

    @property
    def ed25519(self) -> bytes | None:
        raw = self.wire[-32:]
        return raw if len(raw) == 32 and self.wire == pack(_ED25519, raw) else None

    @property
    def fingerprint(self) -> str:
        """As `ssh-keygen -l` prints it."""
        return "SHA256:" + base64.b64encode(hashlib.sha256(self.wire).digest()).decode().rstrip("=")

    @property
    def text(self) -> str:
        return f"{_Reader(self.wire).string().decode()} {base64.b64encode(self.wire).decode()}"


class RecordKey:
    """An SSH key as the signer of DSSE envelopes, whose signature is then an SSHSIG blob."""

    def __init__(self, key: SshKey, namespace: str) -> None:
        self.id = hashlib.sha256(key.wire).hexdigest()
        self._key, self._namespace = key, namespace

    def verifies(self, signature: bytes, message: bytes) -> bool:
        try:
            return verify(signature, self._namespace, message) == self._key
        except Rejected:
            return False


def pack(*strings: bytes) -> bytes:
    return b"".join(len(string).to_bytes(4) + string for string in strings)


def signed_bytes(namespace: str, message: bytes, hash_name: bytes = b"sha512") -> bytes:
    return MAGIC + pack(namespace.encode(), b"", hash_name, hashlib.new(hash_name.decode(), message).digest())


def sign(signer: Ed25519Signer, namespace: str, message: bytes) -> bytes:
    signature = pack(_ED25519, signer.sign(signed_bytes(namespace, message)))
    key = SshKey.from_ed25519(signer.public.raw)
    return MAGIC + _VERSION + pack(key.wire, namespace.encode(), b"", b"sha512", signature)


def armour(blob: bytes) -> str:
    text = base64.b64encode(blob).decode()
    return "\n".join([BEGIN, *(text[at : at + 70] for at in range(0, len(text), 70)), END, ""])


def unarmour(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.partition(BEGIN)[2].partition(END)[0].split()), validate=True)
    except ValueError:
        raise _unreadable() from None


def claimed_key(blob: bytes) -> SshKey | None:
    """Whom a signature names, unchecked; None if it is not an SSH signature."""
    return SshKey(_Reader(blob[10:]).string()) if blob.startswith(MAGIC + _VERSION) else None


def verify(blob: bytes, namespace: str, message: bytes) -> SshKey:
    """The key that signed `message`. Whether that key counts is for the caller to decide."""
    if not blob.startswith(MAGIC + _VERSION):
        raise _unreadable()
    reader = _Reader(blob[10:])
    key, purpose, reserved, hash_name, signature = (reader.string() for _ in range(5))
    reader.end()
    if reserved or hash_name not in (b"sha256", b"sha512"):
        raise _unreadable()
    if purpose != namespace.encode():
        raise Rejected("bad-signature", f"was signed for another purpose than {namespace}")
    try:
        _check(_Reader(key), _Reader(signature), signed_bytes(namespace, message, hash_name))
    except (InvalidSignature, UnsupportedAlgorithm, ValueError):
        raise Rejected("bad-signature", "does not match its signature") from None
    return SshKey(key)


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._rest = content

    def take(self, size: int) -> bytes:
        if size > len(self._rest):
            raise _unreadable()
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def string(self) -> bytes:
        return self.take(int.from_bytes(self.take(4)))

    def number(self) -> int:
        return int.from_bytes(self.string())

    def end(self) -> None:
        if self._rest:
            raise _unreadable()


def _check(key: _Reader, signature: _Reader, data: bytes) -> None:
    kind, algorithm, value = key.string(), signature.string(), signature.string()
    allowed = (b"rsa-sha2-256", b"rsa-sha2-512") if kind == _RSA else (kind,)
    if kind.decode() not in KEY_TYPES or algorithm not in allowed:
        raise Rejected("bad-signature", "has a certificate, or a kind of signature, that ohx does not take")
    parts = [key.string() for _ in range(1 if kind in (_ED25519, _TOKEN_ED25519) else 2)]
    if kind in (_TOKEN_ED25519, _TOKEN_ECDSA):
        flags_and_counter = signature.take(5)
        if not flags_and_counter[0] & _TOUCHED:
            raise Rejected("bad-signature", "was signed by a hardware key that nobody touched")
        data = hashlib.sha256(key.string()).digest() + flags_and_counter + hashlib.sha256(data).digest()
    key.end()
    signature.end()
    if kind in (_ED25519, _TOKEN_ED25519):
        ed25519.Ed25519PublicKey.from_public_bytes(parts[0]).verify(value, data)
    elif kind == _RSA:
        _check_rsa(parts[0], parts[1], algorithm, value, data)
    else:
        _check_ecdsa(kind, parts[1], value, data)


def _check_rsa(exponent: bytes, modulus: bytes, algorithm: bytes, value: bytes, data: bytes) -> None:
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    key = rsa.RSAPublicNumbers(int.from_bytes(exponent), int.from_bytes(modulus)).public_key()
    if key.key_size < _FEWEST_RSA_BITS:
        raise Rejected("bad-signature", f"was signed by an RSA key of fewer than {_FEWEST_RSA_BITS} bits")
    digest = hashes.SHA256() if algorithm.endswith(b"256") else hashes.SHA512()
    key.verify(value.rjust((key.key_size + 7) // 8, b"\0"), data, padding.PKCS1v15(), digest)


def _check_ecdsa(kind: bytes, point: bytes, value: bytes, data: bytes) -> None:
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec, utils

    larger: dict[bytes, tuple[ec.EllipticCurve, hashes.HashAlgorithm]] = {
        _ECDSA[1]: (ec.SECP384R1(), hashes.SHA384()),
        _ECDSA[2]: (ec.SECP521R1(), hashes.SHA512()),
    }
    curve, digest = larger.get(kind, (ec.SECP256R1(), hashes.SHA256()))
    numbers = _Reader(value)
    encoded = utils.encode_dss_signature(numbers.number(), numbers.number())
    numbers.end()
    ec.EllipticCurvePublicKey.from_encoded_point(curve, point).verify(encoded, data, ec.ECDSA(digest))


def _unreadable() -> Rejected:
    return Rejected("bad-signature", "has no readable SSH signature")
