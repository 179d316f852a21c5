"""The patterns that users write in ohx's own files. They read as in `.gitignore`."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ohx.model.paths import is_below, relative

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


def covers(patterns: Iterable[str], folder: str, path: str) -> bool:
    """Whether a `.gitignore` in `folder` with these lines would cover the file at `path`."""
    lines = tuple(patterns)
    return bool(lines) and is_below(path, folder) and _compiled(lines).match_file(relative(path, folder))


@functools.cache
def _compiled(lines: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # Most projects have no patterns, and hooks pay for every import.

    return GitIgnoreSpec.from_lines(lines)
