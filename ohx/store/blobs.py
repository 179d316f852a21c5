"""Files stored once, by SHA-256."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ohx.core.errors import StoreDamaged, Untrusted
from ohx.store import disk
from ohx.store.home import Home
from ohx.trust.chain import RECOVER

_DIGEST = re.compile("[0-9a-f]{64}")
_MOST_SYNCED_ONE_BY_ONE = 32


def put_all(home: Home, contents: Iterable[bytes]) -> list[str]:
    """Flushes nothing: `make_durable` does that, before a record names them."""
    digests = []
    for content in contents:
        digest = hashlib.sha256(content).hexdigest()
        path = _path(home, digest)
        with home.writing():
            if disk.read(path) != content:
                disk.make_folder(path.parent)
                disk.write_whole({path: content}, home.scratch, durable=False)
        digests.append(digest)
    return digests


def get(home: Home, digest: str) -> bytes:
    path = _path(home, digest)
    with disk.refusing_errors(home.path):
        content = disk.read(path)
    if content is None:
        raise _missing(path)
    if hashlib.sha256(content).hexdigest() != digest:
        raise StoreDamaged("blob-changed", f"The stored file {path} was changed.", RECOVER)
    return content


def make_durable(home: Home, digests: Sequence[str]) -> None:
    paths = [_path(home, digest) for digest in digests]
    for path in paths:
        if not path.is_file():
            raise _missing(path)
    if len(paths) > _MOST_SYNCED_ONE_BY_ONE:
        disk.sync_file_system(home.blobs)
    else:
        for path in {*paths, *(path.parent for path in paths)}:
            disk.sync(path)


def stored(home: Home) -> dict[str, Path]:
    folders = [folder for folder in disk.entries(home.blobs) if folder.is_dir()]
    found = {folder.name + path.name: path for folder in folders for path in disk.entries(folder)}
    return {digest: path for digest, path in found.items() if _DIGEST.fullmatch(digest)}


def _path(home: Home, digest: str) -> Path:
    if not _DIGEST.fullmatch(digest):
        raise StoreDamaged("blob-missing", f"{digest!r} is not the SHA-256 of a stored file.", RECOVER)
    return home.blobs.joinpath(digest[:2], digest[2:])


def _missing(path: Path) -> Untrusted:
    return StoreDamaged("blob-missing", f"The stored file {path} is missing.", RECOVER)
