"""What the patterns of `ohx.toml` cover.

They read as in `.gitignore`. Up to ohx 0.1.0 they read as shell patterns from the project's folder, in which
`*` crosses folders. Where nobody was shown what that difference unlocks, `cautious` keeps it locked.
"""

import functools
import re
from collections.abc import Collection, Iterator

from ohx.core.paths import join, matches
from ohx.core.settings import Settings
from ohx.formats.globs import covers

Patterns = tuple[str, ...]


def is_valid(pattern: str) -> bool:
    try:
        covers([pattern], "", "file")
    except (ValueError, re.error):
        return False
    return True


def locks(patterns: Patterns, folder: str, path: str, cautious: bool) -> bool:
    """For `lock` and `config`. A pattern with `!` settles any doubt about the files that it names."""
    if covers_in_project(patterns, folder, path):
        return True
    if not cautious or not matches(path, folder, patterns):
        return False
    return not covers_in_project(
        tuple(pattern[1:] for pattern in patterns if pattern.startswith("!")), folder, path
    )


def unlocks(patterns: Patterns, folder: str, path: str, cautious: bool) -> bool:
    """For `source`. Only a pattern without a folder in it leaves doubt, since it matches at any depth."""
    if not covers_in_project(patterns, folder, path):
        return False
    placed = tuple(pattern for pattern in patterns if _has_folder(pattern))
    return not cautious or matches(path, folder, patterns) or covers_in_project(placed, folder, path)


def locking_keys(settings: Settings) -> dict[str, Patterns]:
    """Each list of patterns that locks files, by its name in a message."""
    return {"`lock`": settings.lock} | {f"`config` of the check {c.name}": c.config for c in settings.check}


def unlocking_keys(settings: Settings) -> dict[str, Patterns]:
    return {"`source`": settings.source, "`allow_unchecked`": settings.allow_unchecked}


def matching_nothing(settings: Settings, folder: str, files: Collection[str]) -> Iterator[str]:
    for key, patterns in (locking_keys(settings) | unlocking_keys(settings)).items():
        for pattern in patterns:
            if not any(covers_in_project((pattern.removeprefix("!"),), folder, path) for path in files):
                yield f"The pattern `{pattern}` in {key} matches no file. Patterns read as in .gitignore."


def covers_in_project(patterns: Patterns, folder: str, path: str) -> bool:
    return covers(_from_the_top(patterns, folder), "", path)


def _has_folder(pattern: str) -> bool:
    return "/" in pattern.rstrip("/")


@functools.cache
def _from_the_top(patterns: Patterns, folder: str) -> Patterns:
    """The same patterns for a `.gitignore` at the top of the repository, so that `./` and `../` work too."""
    home, lines = re.sub(r"[][*?\\]", r"\\\g<0>", folder), []
    for pattern in filter(is_valid, patterns):
        body = pattern.removeprefix("!")
        if not body.strip("/ ") or pattern.startswith("#"):
            continue
        anchored = _has_folder(body) or body.rstrip("/") in (".", "..")
        place = join(home, body.lstrip("/")) if anchored else join(home, "**", body)
        slash = "/" if body.endswith("/") else ""
        line = f"/{place}{slash}" if place else "**"
        lines.append(f"!{line}" if pattern.startswith("!") else line)
    return tuple(lines)
