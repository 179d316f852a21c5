"""Fit prose to the terminal. What goes to a pipe or a file keeps its lines whole, so that grep finds them."""

import re
import shutil
import sys

from click import unstyle

_NARROWEST = 40
_START = re.compile(r" *(?:[-|] )?")
# A command in backticks stays whole, so that it can be copied.
_WORD = re.compile(r"( *)((?:`ohx [^`]*`|`git [^`]*`|\S)+)")


def terminal_width() -> int | None:
    return max(shutil.get_terminal_size().columns, _NARROWEST) if sys.stdout.isatty() else None


def wrapped(text: str, width: int | None) -> str:
    """Colours take no room. A word that is longer than a line is left for the terminal to fold."""
    if width is None:
        return text
    return "\n".join(part for line in text.split("\n") for part in _broken(line, width))


def _broken(line: str, width: int) -> list[str]:
    if len(unstyle(line)) <= width:
        return [line]
    start = match[0] if (match := _START.match(line)) else ""
    # A further line is always indented, so that quoted text cannot pass for a verdict.
    indent = start if start.endswith("| ") else " " * (len(start) + 2 * (not start.endswith("- ")))
    parts = [start]
    for number, (space, word) in enumerate(_WORD.findall(line[len(start) :])):
        if number and len(unstyle(parts[-1] + space + word)) > width:
            parts.append(indent + word)
        else:
            parts[-1] += space + word
    return parts
