"""Who must review a file, by the CODEOWNERS of GitHub or GitLab."""

import re

from msgspec import Struct

from ohx.core.paths import join, parent
from ohx.formats.globs import covers
from ohx.formats.patterns import is_valid
from ohx.formats.settings import Reader
from ohx.formats.text import Unreadable, decode

# A forge uses the first of these that it finds.
PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")


class CodeOwners(Struct, frozen=True):
    path: str  # empty if there is no such file
    lines: list[tuple[str, str, frozenset[str]]]  # GitLab's section, the pattern, and the owners

    def of(self, path: str) -> tuple[str, frozenset[str]]:
        """The pattern that decides, and the owners. In each section the last line that matches counts."""
        last = {
            section: (pattern, owners) for section, pattern, owners in self.lines if _covers(pattern, path)
        }
        patterns = [pattern for pattern, _ in last.values()]
        return "".join(patterns[-1:]), frozenset[str]().union(*(owners for _, owners in last.values()))


def _covers(pattern: str, path: str) -> bool:
    """Patterns read as in `.gitignore`, except that `folder/*` reaches no deeper."""
    if pattern.endswith("/*"):
        # With one made-up name on both sides, only the folders are compared.
        pattern, path = pattern.removesuffix("*") + "\0", join(parent(path), "\0")
    return covers([pattern], "", path)


def read_code_owners(read: Reader) -> CodeOwners:
    path = next((place for place in PLACES if read(place) is not None), "")
    found = CodeOwners(path, [])
    section, optional, default = "", False, list[str]()
    for line in decode(path, read(path) or b"").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if header := re.fullmatch(r"(\^?)\[([^\]]+)\](?:\[\d+\])?(\s.*)?", line):
            section, optional, default = header[2].lower(), bool(header[1]), (header[3] or "").split()
        elif line and not optional:
            pattern, *owners = re.split(r"(?<!\\)\s+", line)
            if not is_valid(pattern):
                raise Unreadable(path, f"`{pattern}` is not a pattern")
            named = frozenset(owner.lower() for owner in owners or default if "@" in owner)
            found.lines.append((section, pattern, named))
    return found
