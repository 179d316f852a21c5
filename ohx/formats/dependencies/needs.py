"""One form for a dependency, whichever file declared it."""

import hashlib
import re
from collections.abc import Callable

from msgspec import Struct
from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

MAIN = ""  # the group that is installed when no other is named
PYTHON = "python"
UNREADABLE = "(unreadable)"


class Need(Struct, frozen=True, kw_only=True):
    path: str  # the file that spells it out
    name: str = ""  # empty for an option, or for an address that names no package
    versions: SpecifierSet = SpecifierSet()
    extras: frozenset[str] = frozenset()
    source: str = ""  # what a version cannot show to be installed, such as an address or an option
    index: str = ""  # where a lock file found the release
    constraint: bool = False  # limits the package's version, but does not install it

    @property
    def meaning(self) -> tuple[object, ...]:
        return self.name, self.versions, self.extras, self.source, self.index, self.constraint

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras}{self.versions} {self.source}".strip()


Groups = dict[str, list[Need]]


class DependencyFiles:
    """One side of a change, for the Python that runs the tests. It remembers which paths were asked for."""

    def __init__(self, read: Callable[[str], bytes | None], python_version: str) -> None:
        self._read = read
        self.asked: set[str] = set()
        self._markers = marker_values(python_version)

    def read(self, path: str) -> bytes | None:
        self.asked.add(path)
        return self._read(path)

    def digest(self, path: str) -> str:
        return hashlib.sha256(self.read(path) or b"").hexdigest()[:16]

    def applies(self, marker: object) -> bool:
        """A marker that cannot be decided here, such as one about extras, is taken to apply."""
        if not marker or re.search(r"\b(extras?|dependency_groups)\b", str(marker)):
            return True
        try:
            return Marker(str(marker)).evaluate(self._markers)
        except (InvalidMarker, UndefinedComparison, UndefinedEnvironmentName):
            return True


def marker_values(python_version: str) -> dict[str, str]:
    """The tests run on this machine, so only their Python can differ from ohx's."""
    return {
        "python_version": ".".join(python_version.split(".")[:2]),
        "python_full_version": python_version,
        "implementation_version": python_version,
    }


def named(path: str, name: str, versions: str, *, source: str = "", index: str = "") -> Need:
    """Versions that PEP 440 cannot express are compared as text."""
    try:
        allowed = SpecifierSet(versions)
    except InvalidSpecifier:
        allowed, source = SpecifierSet(), f"{versions} {source}".strip()
    return Need(path=path, name=canonicalize_name(name), versions=allowed, source=source, index=index)


def python(path: str, versions: object) -> list[Need]:
    return [named(path, PYTHON, str(versions))] if versions else []
