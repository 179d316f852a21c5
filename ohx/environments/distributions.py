"""Read what installers leave in site-packages."""

import ast
import base64
import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from packaging.utils import canonicalize_name

from ohx.core.environment import EntryPoints, Environment

if TYPE_CHECKING:
    from importlib.metadata import PathDistribution

_VENV_FILES = ("_virtualenv.py", "_virtualenv.pth", "README.txt")


class Distribution(Struct, frozen=True):
    name: str
    version: str
    info: Path

    def recorded_files(self) -> Iterator[tuple[str, str | None]]:
        """Yield each path relative to site-packages, with its SHA-256 where RECORD has one.

        `importlib.metadata` cannot serve: from Python 3.12 on, it leaves out the files that were deleted.
        """
        try:
            rows = list(csv.reader((self.info / "RECORD").read_text("utf-8", "replace").splitlines()))
        except (OSError, csv.Error):
            return
        for row in filter(None, rows):
            digest = re.fullmatch(r"sha256=([\w-]{43})", row[1], re.ASCII) if len(row) > 1 else None
            yield row[0], base64.urlsafe_b64decode(digest[1] + "=").hex() if digest else None

    def metadata(self) -> str:
        return _opened(self.info).read_text("METADATA") or ""

    def entry_points(self) -> EntryPoints:
        return entry_points(self.info)

    def requires(self) -> list[str]:
        return _opened(self.info).requires or []

    def requires_for(self, extra: str, python_version: str) -> Iterator[str]:
        from packaging.requirements import Requirement

        from ohx.formats.dependencies.needs import marker_values

        for line in self.requires():
            with suppress(ValueError):
                marker = Requirement(line).marker
                if marker is None or marker.evaluate(marker_values(python_version) | {"extra": extra}):
                    yield line

    def has_address(self) -> bool:
        """Whether it came from an address of its own, and not from an index."""
        return (self.info / "direct_url.json").exists()

    def top_level_names(self) -> set[str]:
        tops = {path.partition("/")[0] for path, _ in self.recorded_files() if path.endswith(".py")}
        return {name for top in tops if (name := top.removesuffix(".py")).isidentifier()}

    def source_folder(self) -> Path | None:
        """The local folder that it was installed from."""
        try:
            origin = json.loads((self.info / "direct_url.json").read_bytes())
            return Path(unquote(urlsplit(origin["url"]).path)) if "dir_info" in origin else None
        except (OSError, ValueError, KeyError, TypeError):
            return None


def _opened(info: Path) -> "PathDistribution":
    from importlib.metadata import PathDistribution  # It is slow to import, and most hooks need none of it.

    return PathDistribution(info)


def entry_points(info: Path) -> EntryPoints:
    groups: EntryPoints = {}
    with suppress(ValueError, TypeError):
        for point in _opened(info).entry_points:
            groups.setdefault(point.group, {})[point.name] = point.value
    return groups


def sites(environment: Environment) -> list[str]:
    return [path for label, path in environment.parts.items() if label.startswith("site")]


def installed(sites: Iterable[str]) -> list[Distribution]:
    found = []
    for info in sorted(info for site in sites for info in Path(site).glob("*.dist-info")):
        name, _, version = info.name.removesuffix(".dist-info").partition("-")
        found.append(Distribution(canonicalize_name(name), version, info))
    return found


def linked_folders(sites: Iterable[str]) -> list[Path]:
    """Folders that `.pth` files and editable finders add to the import path."""
    folders: list[Path] = []
    for site in map(Path, sites):
        for file in sorted(site.glob("*.pth")):
            lines = (line.rstrip() for line in file.read_text("utf-8", "surrogateescape").splitlines())
            folders += [site / line for line in lines if line and not line.startswith(("#", "import "))]
        for file in sorted(site.glob("*editable*.py")):
            folders += _mapped_folders(file)
    return list(dict.fromkeys(Path(os.path.normpath(folder)) for folder in folders))


def _mapped_folders(finder: Path) -> Iterator[Path]:
    """setuptools' finder holds `MAPPING = {"module": "/path/to/module"}`."""
    mapping = re.search(r"^MAPPING\b.*?= (\{.*\})$", finder.read_text("utf-8", "replace"), re.MULTILINE)
    if mapping is None:
        return
    with suppress(ValueError, SyntaxError, AttributeError):
        for module, path in ast.literal_eval(mapping[1]).items():
            parts = tuple(module.split("."))
            if Path(path).parts[-len(parts) :] == parts:
                yield Path(path).parents[len(parts) - 1]


def irregular_files(site: str, label: str, digests: Mapping[str, str], own: Iterable[str]) -> list[str]:
    """Files that differ from their package's RECORD, and start-up files that no package installed."""
    irregular, recorded = [], set(_VENV_FILES)
    for distribution in installed([site]):
        for path, digest in distribution.recorded_files():
            recorded.add(path)
            checked = digest and not re.search(r"^\.\.|__pycache__|\.dist-info/(?!entry_points)", path)
            if checked and distribution.name not in own and digests.get(f"{label}/{path}") != digest:
                irregular.append(f"{path} ({distribution.name})")
    starters = (file.name for pattern in ("*.pth", "*customize.py") for file in Path(site).glob(pattern))
    return irregular + [f"{name} (no package)" for name in sorted(starters) if name not in recorded]
