"""The project file, by which a repository finds its chain.

It is kept twice. With one copy damaged the repository still finds its project and is told so,
where it would otherwise seem never to have been locked.
"""

import hashlib
import json
from pathlib import Path

import msgspec

from ohx.core.errors import Untrusted
from ohx.store import disk
from ohx.trust.record import to_json

_COPIES = ("project.json", "project.spare.json")


class Identity(msgspec.Struct, frozen=True):
    prefix: str
    name: str
    anchors: tuple[str, ...]

    @property
    def id(self) -> str:
        return hashlib.sha256(to_json([self.prefix, self.anchors[0]])).hexdigest()[:32]


def write(folder: Path, identity: Identity, scratch: Path) -> None:
    disk.write_whole({folder / name: _spell(identity) for name in _COPIES}, scratch)


def read(folder: Path) -> Identity:
    for name in _COPIES:
        if identity := _read_copy(folder / name):
            return identity
    raise Untrusted(
        "project-unreadable",
        f"Both project files in {folder} are damaged or missing, so it may belong to any repository.",
        "Restore the store from a backup, or move that folder out of the store and lock its project again.",
    )


def check(folder: Path) -> None:
    read(folder)
    for name, other in (_COPIES, _COPIES[::-1]):
        if _read_copy(folder / name) is None:
            raise Untrusted(
                "project-damaged",
                f"The project file {folder / name} is damaged or missing.",
                f"Copy {folder / other} over it, or run `ohx store reset` and lock again.",
            )


def _spell(identity: Identity) -> bytes:
    fields = msgspec.structs.asdict(identity)
    return to_json(fields | {"checksum": hashlib.sha256(to_json(fields)).hexdigest()}) + b"\n"


def _read_copy(path: Path) -> Identity | None:
    raw = disk.read(path) or b""
    try:
        identity = msgspec.convert(json.loads(raw), Identity)
    except (msgspec.ValidationError, ValueError, RecursionError):
        return None
    sound = raw == _spell(identity) and identity.anchors and identity.id == path.parent.name
    return identity if sound else None
