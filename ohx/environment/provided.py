"""Whether the tests' environment already has what a requirement asks for."""

import functools
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from ohx.config.dependencies.needs import PYTHON, Need, marker_values
from ohx.environment.distributions import canonical, installed
from ohx.environment.identity import sites
from ohx.model.environment import Environment


class Provided:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    @functools.cached_property
    def versions(self) -> dict[str, str]:
        environment = self._environment
        # conda also installs programs and C libraries, which have no Python metadata.
        records = Path(environment.root, "conda-meta").glob("*-*-*.json") if environment.root else ()
        conda = {canonical(name): version for name, version, _ in (r.name.rsplit("-", 2) for r in records)}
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

    def _has_extra(self, name: str, extra: str) -> bool:
        infos = [found.info for found in installed(sites(self._environment)) if found.name == name]
        if not infos:
            return False
        try:
            requirements = [Requirement(line) for line in PathDistribution(infos[0]).requires or ()]
        except InvalidRequirement:
            return False
        markers = marker_values(self._environment.python_version) | {"extra": extra}
        return all(
            not wanted.extras
            and self.has_version(Need(path="", name=canonical(wanted.name), versions=wanted.specifier))
            for wanted in requirements
            if wanted.marker and wanted.marker.evaluate(markers)
        )
