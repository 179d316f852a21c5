"""Git LFS pointers, without the git-lfs program."""

import hashlib
import re

_VERSION = "version https://git-lfs.github.com/spec/v1"
_POINTER = re.compile(
    rb"\s*%s\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,20})\s*" % re.escape(_VERSION.encode())
)
MAX_POINTER_BYTES = 1024


def parse_pointer(blob: bytes) -> tuple[str, int] | None:
    """The SHA-256 and size of the content that a blob stands for."""
    pointer = _POINTER.fullmatch(blob) if len(blob) < MAX_POINTER_BYTES else None
    return (pointer[1].decode(), int(pointer[2])) if pointer else None


def pointer_to(content: bytes) -> bytes:
    """What git-lfs stores for a file. Empty files and pointers are stored as they are."""
    if not content or parse_pointer(content):
        return content
    digest = hashlib.sha256(content).hexdigest()
    return f"{_VERSION}\noid sha256:{digest}\nsize {len(content)}\n".encode()
