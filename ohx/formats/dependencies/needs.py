"""One form for a dependency, whichever file declared it."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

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
    address: str = ""  # where a requirement says to fetch it: a URL, or a path from the top of the repository
    hashes: tuple[str, ...] = ()

    @property
    def exact(self) -> str | None:
        """The one version that it allows."""
        pinned = (each.version for each in self.versions if each.operator in ("==", "==="))
        return next((version for version in pinned if not version.endswith("*")), None)

    @property
    def meaning(self) -> tuple[object, ...]:
        return self.name, self.versions, self.extras, self.source, self.index, self.constraint

    def __str__(self) -> str:
        extras = f"[{','.join(sorted(self.extras))}]" if self.extras else ""
        return f"{self.name}{extras}{self.versions} {self.source}".strip()


Groups = dict[str, list[Need]]


class DependencyFiles:
    """One side of a change, for the Python that runs the tests. It remembers which paths were asked for."""

    def __init__(
        self, read: Callable[[str], bytes | None], python_version: str, anywhere: bool = False
    ) -> None:
        """With `anywhere`, a requirement for another system counts too."""
        self._anywhere = anywhere
        self._read, self.python_version = read, python_version
        self.asked: set[str] = set()
        self._markers = marker_values(python_version)

    def read(self, path: str) -> bytes | None:
        self.asked.add(path)
        return self._read(path)

    def digest(self, path: str) -> str:
        return hashlib.sha256(self.read(path) or b"").hexdigest()[:16]

    def applies(self, marker: object) -> bool:
        """A marker that cannot be decided here, such as one about extras, is taken to apply."""
        if self._anywhere or not marker or re.search(r"\b(extras?|dependency_groups)\b", str(marker)):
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


def admits_later_release(version: str, need: Need, earlier: Sequence[Need]) -> bool:
    """Whether a new installation may now choose a release above this one, which it could not before."""
    try:
        installed = Version(version)
    except InvalidVersion:
        return False
    if not earlier or not all(
        each.versions.contains(installed, prereleases=True) for each in (need, *earlier)
    ):
        return False
    bounds = (bound.version for each in (need, *earlier) for bound in each.versions)
    return any(
        later > installed and later in need.versions and not all(later in old.versions for old in earlier)
        for bound in (*bounds, installed.base_version)
        for later in _around(bound)
    )


def _around(bound: str) -> Iterator[Version]:
    """A bound, and the next release at each of its places. Two ranges can differ only at one of these."""
    release = [int(part) for part in re.findall(r"\d+", re.split(r"[^\d.]", bound)[0])]
    for place, number in enumerate([*release, 0]):
        yield from (Version(".".join(map(str, [*release[:place], n]))) for n in (number, number + 1))


def python(path: str, versions: object) -> list[Need]:
    return [named(path, PYTHON, str(versions))] if versions else []
