"""Gives a service a fresh data folder. `shutil` would take longer to import than much of that work."""

from __future__ import annotations

import os

_CHUNK_BYTES = 1 << 30


def renew_folder(folder: str, prepared: str | None, leftovers: tuple[str, ...]) -> None:
    """`leftovers` are files elsewhere that a killed server leaves behind."""
    for path in (folder, *leftovers):
        if os.path.lexists(path):
            _remove(path)
    _copy(prepared, folder) if prepared else os.mkdir(folder, 0o700)


def _remove(path: str) -> None:
    if os.path.islink(path) or not os.path.isdir(path):
        os.unlink(path)
        return
    os.chmod(path, 0o700)
    for name in os.listdir(path):
        _remove(f"{path}/{name}")
    os.rmdir(path)


def _copy(source: str, target: str) -> None:
    os.mkdir(target, 0o700)
    for entry in os.scandir(source):
        if entry.is_dir():
            _copy(entry.path, f"{target}/{entry.name}")
            continue
        old = os.open(entry.path, os.O_RDONLY)
        new = os.open(f"{target}/{entry.name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        while os.sendfile(new, old, None, _CHUNK_BYTES):
            pass
        os.close(old)
        os.close(new)
