"""Secrets, blanked in text and in plain data."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ohx.formats.credentials import BLANK, without_credentials, words_without_credentials

# A shorter value, such as "1" or "ollama", is also an ordinary word.
SHORTEST_SECRET = 8
_SHORTEST_PART = 4


def redacted(value: Any, secrets: Iterable[str]) -> Any:
    longest_first = sorted(filter(None, secrets), key=len, reverse=True)

    def blanked(text: str) -> str:
        for secret in longest_first:
            text = text.replace(secret, BLANK)
        return text

    return _each_text(value, blanked)


def scrubbed(value: Any, secrets: Iterable[str]) -> Any:
    """Also blanks what only looks like a credential, which suits a record and would spoil an answer."""
    return _each_text(redacted(value, secrets), without_credentials)


def blanked_at_cut(text: str, secrets: Iterable[str], *, at_start: bool) -> str:
    """Blanks what may be left of a secret at the end of `text` where it was cut."""
    longest = max(
        (
            size
            for secret in secrets
            for size in range(_SHORTEST_PART, len(secret) + 1)
            if (text.startswith(secret[-size:]) if at_start else text.endswith(secret[:size]))
        ),
        default=0,
    )
    if not longest:
        return text
    return BLANK + text[longest:] if at_start else text[:-longest] + BLANK


def command_line(words: Sequence[str], secrets: Iterable[str]) -> str:
    """Quoting comes last, since it respells a secret that holds a quote."""
    return shlex.join(words_without_credentials(redacted(words, secrets)))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_each_text(key, change): _each_text(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_each_text(each, change) for each in value)
    return change(value) if isinstance(value, str) else value
