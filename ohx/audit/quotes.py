"""A run's output can hold secrets and answers. It is marked where it enters a message, and shown on request."""

import re

_OPEN, _CLOSE = "\x02", "\x03"
_QUOTE = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}")


def quoted(output: str) -> str:
    return _OPEN + output.replace(_OPEN, "").replace(_CLOSE, "") + _CLOSE


def settled(message: str, show: bool) -> str:
    return _QUOTE.sub(r"\1" if show else "[output shown with --quote]", message)
