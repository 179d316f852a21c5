"""The locks of Pipenv and PDM. Each lists every package of each group, so nothing is left to resolve."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct
from packaging.utils import canonicalize_name

from ohx.core.paths import join, parent
from ohx.formats.dependencies import pins
from ohx.formats.dependencies.needs import MAIN, DependencyFiles
from ohx.formats.dependencies.pins import Download, Package, Pin
from ohx.formats.text import decode, parse_toml, table
from ohx.formats.uv_lock import MAX_LOCK_BYTES
from ohx.formats.values import listed, mapping

_PIPENV_GROUPS = {"default": MAIN, "develop": "dev"}
_PROJECT_ROOT = "file:///${PROJECT_ROOT}/"


class Entry(Struct, frozen=True):
    pin: Pin
    group: str
    applies: bool  # on this machine


class FlatLock(Struct, frozen=True):
    entries: list[Entry]
    indexes: dict[str, str]  # each address -> pip's option for it
    requires_python: str

    def groups(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for entry in (entry for entry in self.entries if entry.applies and entry.group != MAIN):
            found.setdefault(entry.group, []).append(entry.pin.name)
        return found

    def installed(self, groups: Collection[str]) -> list[Pin]:
        """The main group's release wins, since that is the one which is deployed."""
        found: dict[str, Pin] = {}
        for wanted in (groups, [MAIN]):
            found |= _by_name(entry.pin for entry in self.entries if entry.applies and entry.group in wanted)
        return list(found.values())


def pipenv(files: DependencyFiles, path: str) -> FlatLock:
    lock, folder = json.loads(decode(path, files.read(path) or b"", MAX_LOCK_BYTES)), parent(path)
    about = lock.pop("_meta", {})
    sources = listed(about.get("sources"))
    by_name = {source.get("name"): source["url"] for source in sources}
    first = sources[0]["url"] if sources else ""
    entries = []
    for group, packages in lock.items():
        for name, entry in packages.items():
            address = _address(entry, entry.get("ref"), entry.get("file"))
            version = {"version": entry["version"].lstrip("=")} if "version" in entry else {}
            index = "" if address else by_name[entry["index"]] if "index" in entry else first
            hashes = tuple(Download(sha256=each.removeprefix("sha256:")) for each in entry.get("hashes", ()))
            pin = pins.locked_pin({"name": name, **version}, folder, index, address, hashes)
            known_as = _PIPENV_GROUPS.get(group, canonicalize_name(group))
            entries.append(Entry(pin, known_as, files.applies(entry.get("markers"))))
    # Pipenv locks again from the Pipfile, so an index that only that file names counts too.
    sources = [*sources, *listed(_toml(files, join(folder, "Pipfile")).get("source"))]
    python = mapping(about.get("requires")).get("python_version")
    return FlatLock(entries, _indexes(folder, sources, first), f"=={python}.*" if python else "")


def pdm(files: DependencyFiles, path: str) -> FlatLock | None:
    """None for a lock that does not say which groups and systems each package is for."""
    packages, folder = _toml(files, path).get("package", []), parent(path)
    if not all("groups" in package for package in packages):
        return None
    manifest = _toml(files, join(folder, "pyproject.toml"))
    sources = listed((table(manifest, "tool", "pdm") or {}).get("source"))
    main = next((source["url"] for source in sources if source.get("name") == "pypi"), "")
    entries = []
    for package in packages:
        address = _address(package, package.get("revision"), package.get("url"))
        downloads = tuple(map(pins.download, listed(package.get("files"))))
        # The lock names no index, so it is known only if there is no other.
        index = main if len(sources) == 1 and not address else ""
        pin, applies = pins.locked_pin(package, folder, index, address, downloads), package.get("marker")
        for group in package["groups"]:
            known_as = MAIN if group == "default" else canonicalize_name(group)
            entries.append(Entry(pin, known_as, files.applies(applies)))
    python = (table(manifest, "project") or {}).get("requires-python", "")
    return FlatLock(entries, _indexes(folder, sources, main), str(python))


def _address(package: Package, revision: str | None, url: str | None) -> str:
    if other := package.keys() & {"hg", "svn", "bzr"}:
        raise ValueError(f"ohx installs no package from {min(other)}")
    inner = pins.subdirectory_of(package)
    if "git" in package:
        return pins.git_address(package["git"].removeprefix("git+"), revision or "HEAD", inner)
    address = url or package.get("path") or ""
    if address.startswith(_PROJECT_ROOT):
        address = f"./{address.removeprefix(_PROJECT_ROOT)}"
    return f"{address}#{inner}" if address and inner else address


def _indexes(folder: str, sources: Iterable[Package], main: str) -> dict[str, str]:
    return {
        pins.place(folder, each["url"]).rstrip("/"): "--index-url"
        if each["url"] == main
        else "--extra-index-url"
        for each in sources
    }


def _by_name(found: Iterable[Pin]) -> dict[str, Pin]:
    """With two releases of a package, the tests could run with one while the lock's own tool installs the other."""
    chosen: dict[str, Pin] = {}
    for pin in found:
        first = chosen.setdefault(pin.name, pin)
        if (first.version, first.address) != (pin.version, pin.address):
            raise ValueError(f"it gives both {first} and {pin}")
    return chosen


def _toml(files: DependencyFiles, path: str) -> dict[str, Any]:
    return parse_toml(path, files.read(path) or b"", MAX_LOCK_BYTES)
