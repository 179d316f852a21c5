"""What a `.python-version` file asks for."""

import re

from ohx.core.paths import ancestors, join
from ohx.formats.settings import Reader
from ohx.formats.text import decode

# uv would run a path or a program's name, so only its forms that name a version are passed on.
_REQUEST = re.compile(
    r"(?i)((python|cpython|cp|pypy|pp|graalpy|gp)[@-]?)?[<>=!~ ]*\d[\d.<>=!~*, ]*((a|b|rc)\d+)?[td]?(\+\w+)*"
    r"(-(linux|macos)-\w+-\w+)?|pypy|graalpy"
)


def find_pin(read: Reader, folder: str) -> tuple[str, bytes] | None:
    """The nearest file, and its content."""
    paths = (
        join(above, name) for above in ancestors(folder) for name in (".python-version", ".python-versions")
    )
    return next(((path, content) for path in paths if (content := read(path)) is not None), None)


def pinned_request(path: str, content: bytes) -> str | None:
    """The first line that names a Python. The name of a pyenv virtualenv names none."""
    lines = (line.partition("#")[0].strip() for line in decode(path, content).splitlines())
    return next((line for line in lines if _REQUEST.fullmatch(line)), None)


def admits(path: str, content: bytes, python_version: str) -> bool:
    """pyenv's file may list several versions. Only the first two numbers count."""
    lines = decode(path, content).splitlines()
    pinned = filter(None, (pinned_version(path, line.encode()) for line in lines))
    releases = [version.split(".")[:2] for version in pinned]
    return not releases or python_version.split(".")[:2] in releases


def pinned_version(path: str, content: bytes) -> str | None:
    """As in `3.13` or `3.13.1`. None if the file gives a range or no version."""
    found = re.match(r"[A-Za-z@-]*(\d+\.\d+(\.\d+)?)", pinned_request(path, content) or "")
    return found[1] if found else None
