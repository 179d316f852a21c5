"""Signed entries that wait for a record. Writing one costs the same however long the chain is."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ohx.core.errors import Untrusted
from ohx.store import disk, keyring
from ohx.store.blobs import make_durable
from ohx.store.home import Home
from ohx.store.project import Project
from ohx.trust import dsse
from ohx.trust.record import to_json

PAYLOAD_TYPE = "application/vnd.ohx.pending.v1+json"


class PendingTry(msgspec.Struct, frozen=True):
    project: str
    name: str
    blobs: tuple[str, ...]
    body: dict[str, Any]


def put(home: Home, project: Project, name: str, body: Mapping[str, Any], blobs: Iterable[str]) -> None:
    """Durable on return, with its blobs. It replaces an entry of the same name."""
    entry = PendingTry(project.id, name, tuple(sorted(set(blobs))), dict(body))
    sealed = dsse.seal(PAYLOAD_TYPE, to_json(msgspec.structs.asdict(entry)), keyring.signer(home, "verifier"))
    with home.writing():
        make_durable(home, entry.blobs)
        path = _path(project, name)
        disk.make_folder(path.parent)
        disk.write_whole({path: sealed}, home.scratch)


def entries(home: Home, project: Project) -> list[PendingTry]:
    """Read these before the chain: a writer appends its record, and only then removes them."""
    found, key = [], keyring.public_keys(home).get("verifier")
    with disk.refusing_errors(home.path):
        for path in disk.entries(project.folder / "pending"):
            if path.suffix != ".json" or (raw := disk.read(path)) is None:
                continue
            try:
                entry = key and msgspec.convert(json.loads(dsse.verify(raw, PAYLOAD_TYPE, key)), PendingTry)
            except (dsse.Rejected, ValueError, msgspec.ValidationError):
                entry = None
            if not entry or (entry.project, _path(project, entry.name)) != (project.id, path):
                cause = f"{path} was changed, or is not signed by this store for this project."
                raise Untrusted(
                    "pending-damaged", cause, "Restore it from a backup, or move it out of the store."
                )
            found.append(entry)
    return found


def remove(home: Home, project: Project, names: Iterable[str]) -> None:
    """Once a record holds them."""
    with home.writing():
        for name in names:
            _path(project, name).unlink(missing_ok=True)


def _path(project: Project, name: str) -> Path:
    return project.folder / "pending" / f"{hashlib.sha256(to_json(name)).hexdigest()[:32]}.json"
