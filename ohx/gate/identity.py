"""What evidence depends on besides the tree, the contract and the environment."""

import datetime
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import ohx
from ohx.core.codec import encode
from ohx.store import keyring
from ohx.store.store import Store


@functools.cache
def own_version() -> str:
    """The version with a digest of the code, since an installation from git changes under one version."""
    package, digest = Path(ohx.__file__).parent, hashlib.sha256()
    for folder, below, names in os.walk(package):
        below[:] = sorted(name for name in below if name != "__pycache__")
        for name in sorted(name for name in names if not name.endswith(".md")):
            with open(os.path.join(folder, name), "rb") as file:
                content = file.read()
            digest.update(encode((folder.removeprefix(str(package)), name, len(content))) + content)
    return f"{ohx.__version__}+{digest.hexdigest()[:16]}"


def variables_digest(store: Store, names: Iterable[str]) -> str:
    """The digest is keyed, so that a reader of the evidence cannot try guesses at a password."""
    values = {name: os.environ.get(name) for name in sorted(names)}
    return keyring.keyed_digest(store.layout, encode(values)) if values else ""


def today() -> datetime.date:
    """In UTC, so that every machine agrees on when a quarantine ends."""
    return datetime.datetime.now(datetime.UTC).date()
