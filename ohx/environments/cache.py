"""Folders in the store that are named by what they were made from."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from ohx.core.codec import encode

# Gives the store's cache of this name.
Caches = Callable[[str], Path]
_COMPLETE = "ohx-complete"


def entry_of(cache: Path, inputs: object) -> Path:
    return cache / hashlib.sha256(encode(inputs)).hexdigest()[:32]


def cached(cache: Path, inputs: object, make: Callable[[Path], object]) -> Path:
    """`make` fills the folder, unless an earlier command has."""
    root = entry_of(cache, inputs)
    root.mkdir(exist_ok=True)
    # Locked on the folder itself, so that racing commands make it once and a killed one leaves no lock.
    guard = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(guard, fcntl.LOCK_EX)
        if not (root / _COMPLETE).exists():
            for entry in root.iterdir():
                shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
            root.chmod(
                0o755
            )  # The sandbox may run as another user; the store around this folder stays private.
            make(root)
            (root / _COMPLETE).touch()
    finally:
        os.close(guard)
    return root


def discard(root: Path) -> None:
    (root / _COMPLETE).unlink(missing_ok=True)
