"""Hash many files, and again only those whose stat data moved."""

import contextlib
import hashlib
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec

Digester = Callable[[str, str], str]  # (name, path) -> digest
# A file written this recently could be written again without its timestamps moving.
_SETTLED_NS = 50_000_000
_Cache = dict[bytes, tuple[tuple[int, int, int, int], str]]


def file_digest(_name: str, path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def walk(name: str, path: str, skip: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """(name, path) of everything below `path`. Links are followed, since imports follow them."""
    pending, seen = [(name, path)], set()
    while pending:
        name, path = pending.pop()
        try:
            entries = list(os.scandir(path))
        except OSError:
            yield name, path
            continue
        for entry in entries:
            if skip(child := f"{name}/{entry.name}"):
                continue
            if not entry.is_dir():
                yield child, entry.path
            elif not entry.is_symlink():
                pending.append((child, entry.path))
            elif (target := os.path.realpath(entry.path)) not in seen:
                seen.add(target)
                pending.append((child, entry.path))


def digest_files(
    files: Mapping[str, str], cache_file: Path, digester: Digester = file_digest
) -> dict[str, str]:
    """name -> digest, leaving out files that do not exist. Stat data is only a cache key."""
    try:
        cache = msgspec.msgpack.decode(cache_file.read_bytes(), type=_Cache)
    except (OSError, msgspec.DecodeError):
        cache = {}
    digests: dict[str, str] = {}
    fresh: _Cache = {}
    settled = time.time_ns() - _SETTLED_NS
    for name, path in files.items():
        try:
            info = os.stat(path)
            signature = (info.st_size, info.st_mtime_ns, info.st_ctime_ns, info.st_ino)
            known = cache.get(key := os.fsencode(path))
            if known is not None and known[0] == signature:
                digests[name] = known[1]
            else:
                digests[name] = digester(name, path) if stat.S_ISREG(info.st_mode) else "not a file"
        except FileNotFoundError:
            continue
        except OSError:
            digests[name] = "unreadable"
            continue
        if info.st_ctime_ns < settled:
            fresh[key] = (signature, digests[name])
    if fresh != cache:
        _save(cache_file, msgspec.msgpack.encode(fresh))
    return digests


def _save(cache_file: Path, content: bytes) -> None:
    # A cache that cannot be written only costs time.
    with contextlib.suppress(OSError), tempfile.NamedTemporaryFile(dir=cache_file.parent) as draft:
        draft.write(content)
        draft.flush()
        cache_file.unlink(missing_ok=True)
        os.link(draft.name, cache_file)
