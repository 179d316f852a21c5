"""Whether the tests' environment already has what a requirement asks for."""

import functools
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ohx.core.environment import Environment
from ohx.formats.dependencies.needs import PYTHON, Need, admits_later_release, marker_values


class Provided:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    @functools.cached_property
    def versions(self) -> dict[str, str]:
        environment = self._environment
        # conda also installs programs and C libraries, which have no Python metadata.
        records = Path(environment.root, "conda-meta").glob("*-*-*.json") if environment.root else ()
        conda = {
            str(canonicalize_name(name)): version
            for name, version, _ in (r.name.rsplit("-", 2) for r in records)
        }
        return conda | environment.packages | {PYTHON: environment.python_version}

    def has_version(self, need: Need) -> bool:
        try:
            return need.versions.contains(Version(self.versions[need.name]), prereleases=True)
        except (KeyError, InvalidVersion):
            return False

    def meets(self, need: Need) -> bool:
        if need.constraint and need.name and need.name not in self.versions:
            return True
        return (
            not need.source
            and self.has_version(need)
            and all(self._has_extra(need.name, e) for e in need.extras)
        )

    def admits_later_release(self, need: Need, earlier: Sequence[Need]) -> bool:
        version = self.versions.get(need.name)
        return need.name != PYTHON and version is not None and admits_later_release(version, need, earlier)

    def _has_extra(self, name: str, extra: str) -> bool:
        sites = [path for label, path in self._environment.parts.items() if label.startswith("site")]
        if (found := next(iter(distributions(name=name, path=sites)), None)) is None:
            return False
        try:
            requirements = [Requirement(line) for line in found.requires or ()]
        except InvalidRequirement:
            return False
        markers = marker_values(self._environment.python_version) | {"extra": extra}
        return all(
            not wanted.extras
            and self.has_version(
                Need(path="", name=canonicalize_name(wanted.name), versions=wanted.specifier)
            )
            for wanted in requirements
            if wanted.marker and wanted.marker.evaluate(markers)
        )
