"""One reading for a value, whether INI, TOML, YAML or a command line spelled it. Any type is accepted."""

import math
import re
import shlex
from typing import Any


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value in (None, "") else [value]


def walk(document: object) -> list[object]:
    """The document and every value within it, at any depth."""
    found = [document]
    for value in found:
        if isinstance(value, dict | list):
            found += value.values() if isinstance(value, dict) else value
    return found


def items(value: object, separators: str = r"[,\s]+") -> list[str]:
    if isinstance(value, list):
        return [str(item).strip() for item in value]
    text = re.sub(r"(?m)(^|\s)#\s.*", "", str(value or ""))
    return [item.strip() for item in re.split(separators, text) if item.strip()]


def lines(value: object) -> list[str]:
    return [
        line for line in items(value if isinstance(value, list) else str(value or "").split("\n")) if line
    ]


def words(value: object) -> list[str]:
    if isinstance(value, list):
        return [str(item) for item in value]
    try:
        return shlex.split(str(value or ""))
    except ValueError:
        return str(value).split()


def truth(value: object) -> bool:
    return str(value).strip().lower() in ("true", "1", "yes", "on", "y", "t")


def number(value: object, default: float = 0) -> float:
    try:
        found = float(str(value))
    except ValueError:
        return default
    return default if math.isnan(found) else found


def flags(arguments: list[str], valued: frozenset[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """Options with their values, and the operands. `valued` names the options that take a value."""
    options, operands, rest = [], [], arguments[::-1]
    while rest:
        word = rest.pop()
        if not word.startswith("-"):
            operands.append(word)
        elif word in valued:
            options.append((word, rest.pop() if rest else ""))
        elif word.startswith("--") or len(word) <= 2:
            flag, _, value = word.partition("=")
            if flag.strip("-"):
                options.append((flag, value))
        elif word[:2] in valued:
            options.append((word[:2], word[2:].removeprefix("=")))
        else:
            options.append((word[:2], ""))
            rest.append("-" + word[2:66])
    return options, [word for word in operands if word]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
