"""Find and read pytest's settings the way pytest does."""

from collections.abc import Sequence
from typing import Any

from ohx.core.paths import ancestors, join, name
from ohx.formats.settings import Reader
from ohx.formats.text import decode, may_mention, parse_pytest_ini, parse_toml, table

# In pytest's order. The first four hold nothing but pytest's settings.
DEDICATED = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
NAMES = (*DEDICATED, "pyproject.toml", "tox.ini", "setup.cfg")
_MOST_ARGUMENT_FILES = 100


def options(path: str, content: bytes) -> dict[str, Any] | None:
    """The settings in this file, or None if pytest would pass over it."""
    file = name(path)
    if file in DEDICATED:
        document = parse_toml(path, content) if file.endswith(".toml") else parse_pytest_ini(path, content)
        return table(document, "pytest") or {}
    if not may_mention(content, "pytest"):
        return None
    if file == "pyproject.toml":
        native = table(parse_toml(path, content), "tool", "pytest")
        nested = table(native, "ini_options")
        if native is None or nested is None:
            return native or None
        return {key: value for key, value in native.items() if key != "ini_options"} | nested
    return table(parse_pytest_ini(path, content), "pytest" if file == "tox.ini" else "tool:pytest")


def find(read: Reader, folder: str, pytest_version: str) -> tuple[str | None, dict[str, Any]]:
    """The file that pytest would use when started in `folder`, and its settings. Without pytest there is none."""
    if not pytest_version:
        return None, {}
    reads_toml = int(pytest_version.partition(".")[0]) >= 9
    for above in ancestors(folder):
        for file in NAMES if reads_toml else NAMES[2:]:
            content = read(path := join(above, file))
            if content is not None and (found := options(path, content)) is not None:
                return path, found
    return None, {}


def with_argument_files(arguments: Sequence[str], read: Reader, folder: str) -> list[str]:
    """pytest replaces `@file` by the file's lines, which may name more files. A missing one stays as it is."""
    found, rest, left = [], list(arguments)[::-1], _MOST_ARGUMENT_FILES
    while rest:
        word = rest.pop()
        if word.startswith("@") and left and (content := read(path := join(folder, word[1:]))) is not None:
            rest += decode(path, content).splitlines()[::-1]
            left -= 1
        else:
            found.append(word)
    return found
