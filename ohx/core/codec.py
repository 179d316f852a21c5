"""Frozen data to JSON and back.

The text goes through the standard library, which keeps the lone surrogates of non-UTF-8 paths.
"""

import json
import zlib
from typing import Any, TypeVar

import msgspec

from ohx.core.errors import Untrusted

T = TypeVar("T")


def to_plain(value: object) -> Any:
    return msgspec.to_builtins(value, order="deterministic")


def encode(value: object) -> bytes:
    return json.dumps(to_plain(value), separators=(",", ":")).encode()


def from_plain(plain: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(plain, kind)
    except msgspec.ValidationError as error:
        raise Untrusted(
            "record-unreadable",
            f"A signed record does not have the expected form: {error}.",
            "If a newer ohx wrote it, upgrade ohx.",
        ) from error


def decode(content: bytes, kind: type[T]) -> T:
    return from_plain(json.loads(content), kind)


def pack(value: object) -> bytes:
    """For what has an entry for each test."""
    return zlib.compress(encode(value))


def unpack(content: bytes, kind: type[T]) -> T:
    return decode(zlib.decompress(content), kind)
