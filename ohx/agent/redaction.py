"""Secrets, blanked in text and in plain data."""

from collections.abc import Iterable
from typing import Any

# A shorter value, such as "1" or "ollama", is also an ordinary word.
SHORTEST_SECRET = 8


def redacted(value: Any, secrets: Iterable[str]) -> Any:
    longest_first = sorted(filter(None, secrets), key=len, reverse=True)

    def blanked(part: Any) -> Any:
        if isinstance(part, dict):
            return {blanked(key): blanked(each) for key, each in part.items()}
        if isinstance(part, list | tuple):
            return type(part)(map(blanked, part))
        if isinstance(part, str):
            for secret in longest_first:
                part = part.replace(secret, "[redacted]")
        return part

    return blanked(value)
