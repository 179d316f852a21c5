"""The store's private keys, one for each role."""

import hashlib
import os
from pathlib import Path

from ohx.core.errors import StoreDamaged, Untrusted
from ohx.store import disk
from ohx.store.home import Home
from ohx.trust.chain import RECOVER
from ohx.trust.keys import ROLES, SEED_BYTES, Ed25519PublicKey, Ed25519Signer, Role


def key_file(home: Home, role: Role) -> Path:
    return home.keys / f"{role}.key"


def public_keys(home: Home) -> dict[Role, Ed25519PublicKey]:
    """Derived from the private keys, so there is no list of trusted keys to add one to."""
    return {role: key.public for role in ROLES if (key := _load(home, role))}


def signer(home: Home, role: Role) -> Ed25519Signer:
    """The role's key, made on first use."""
    if key := _load(home, role):
        return key
    with home.writing(), disk.locked(disk.make_folder(home.keys) / "lock"):
        if key := _load(home, role):
            return key
        seed = os.urandom(SEED_BYTES)
        disk.write_whole({key_file(home, role): seed}, home.scratch)
        return Ed25519Signer(seed)


def keyed_digest(home: Home, content: bytes) -> str:
    """Only this store can compute it: an Ed25519 signature is the same each time, and this one is never shown."""
    return hashlib.sha256(signer(home, "verifier").sign(b"ohx keyed digest\0" + content)).hexdigest()


def move_damaged_keys(home: Home, destination: Path) -> None:
    with disk.locked(disk.make_folder(home.keys) / "lock"):
        for role in ROLES:
            try:
                _load(home, role)
            except Untrusted:
                key_file(home, role).rename(destination / key_file(home, role).name)


def _load(home: Home, role: Role) -> Ed25519Signer | None:
    path = key_file(home, role)
    with disk.refusing_errors(home.path):
        seed = disk.read(path)
    if seed is None:
        return None
    if len(seed) != SEED_BYTES:
        raise StoreDamaged("key-damaged", f"The {role}'s key at {path} is damaged.", RECOVER)
    return Ed25519Signer(seed)
