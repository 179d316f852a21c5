"""The patterns that users write in ohx's own files. They read as in `.gitignore`."""

import functools
import re
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ohx.core.paths import is_below, relative

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_BRACKET = re.compile(r"\\.|(\[[!^]?\]?(?:\[:\w+:\]|[^]])*\])")
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


def covers(patterns: Iterable[str], folder: str, path: str) -> bool:
    """Whether a `.gitignore` in `folder` with these lines would cover the file at `path`."""
    lines = tuple(patterns)
    return bool(lines) and is_below(path, folder) and _compiled(lines).match_file(relative(path, folder))


@functools.cache
def _compiled(lines: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # Most projects have no patterns, and hooks pay for every import.

    with warnings.catch_warnings():
        # `re` warns of sets such as `[[]`, though it reads them as git does.
        warnings.simplefilter("ignore", FutureWarning)
        return GitIgnoreSpec.from_lines(map(_for_pathspec, lines))


def _for_pathspec(line: str) -> str:
    """Respell what pathspec reads otherwise than git. Raises ValueError for a set that cannot be respelt."""

    def respelt(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        text = re.sub(r"\[:(\w+):\]", lambda named: _CLASSES.get(named[1], named[0]), found[1])
        if "\\" in text or "[:" in text[1:]:
            raise ValueError(f"the set {found[1]} is not supported")
        return text

    # A final `/**/` names the folders within, and not the files beside them.
    return re.sub(r"(?<=/\*\*/)$", "*/", _BRACKET.sub(respelt, line))
