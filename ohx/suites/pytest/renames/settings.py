"""Rewrite the names of code in pytest's settings, such as a plugin, a class of warnings or Django's settings."""

import re

from ohx.suites.pytest.renames.names import Renames

# A shared file has other tools' sections too.
_SECTION = re.compile(r"(?ms)^\[(?:tool[.:])?pytest\b.*?(?=^\[|\Z)")
# A bare word elsewhere may be a folder, and the locked tests stay in theirs.
_NAME = re.compile(r"(?<![\w./-])\w+(?:\.\w+)+(?![\w./])|(?:(?<=--cov[= ])|(?<=-p ))\w+(?![\w./])")


def rewritten_settings(renames: Renames, content: bytes, model: str) -> bytes:
    """Only the names change that `model`, the change's version of the file, has too."""

    def name(found: re.Match[str]) -> str:
        new = renames.renamed(found[0])
        return new if new in model else found[0]

    text = _SECTION.sub(lambda section: _NAME.sub(name, section[0]), content.decode(errors="surrogateescape"))
    return text.encode(errors="surrogateescape")
