"""Read `package-lock.json` and `pnpm-lock.yaml`: which releases they give, and from where."""

import functools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from ohx.core.paths import join
from ohx.formats.text import Unreadable
from ohx.formats.yaml_text import parse_yaml

LISTS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_MOST_NODES = 5_000_000
_NAME = r"(?:@[\w.~-]+/)?[\w~-][\w.~-]*"
_RELEASE = re.compile(rf"/?({_NAME})@([^(]+)")
_VERSION = re.compile(r"\d+\.\d+\.\d+[\w.+-]*")
# A range or a tag, perhaps of another package or of a workspace's member. All else names a place.
_FROM_A_REGISTRY = re.compile(
    rf"(npm:{_NAME}(@|$)|workspace:({_NAME}@)?|catalog:|\$(@[\w.-]+/)?)?(?!\.)[\w\s.*^~<>=|+-]*"
)
_ARCHIVES = (".tgz", ".tar.gz", ".tar")


class Package(Struct, frozen=True, order=True):
    name: str  # under which it is imported
    release: str = ""  # the name under which it was published
    version: str = ""
    registry: str = ""  # empty for the one that the machine's settings name
    address: str = ""  # if it comes from no registry
    folder: str | None = None  # if it is a link: its target, from the lock file's folder


class Lock(Struct, frozen=True):
    packages: frozenset[Package] = frozenset()
    importers: frozenset[str] = frozenset()  # the folders whose package.json it covers


def read_json(path: str, content: bytes) -> dict[str, Any]:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Unreadable(path, str(error)[:200]) from error
    if not isinstance(document, dict):
        raise Unreadable(path, "it is not an object")
    return document


@functools.lru_cache(maxsize=4)
def read_lock(path: str, content: bytes) -> Lock:
    try:
        if path.endswith(".json"):
            return _npm(read_json(path, content))
        if re.search(rb"(?m)^---", content.lstrip(b"-")):
            raise ValueError("it has several documents")
        return _pnpm(parse_yaml(path, content, _MOST_NODES))
    except ValueError as error:
        raise Unreadable(path, str(error)) from error
    # The readers take a file's shape on trust, so a wrong shape arrives as one of these.
    except (TypeError, KeyError, AttributeError) as error:
        raise Unreadable(path, "it does not have the shape of a lock file") from error


def names_a_place(spec: str) -> bool:
    return not _FROM_A_REGISTRY.fullmatch(spec) or is_archive(spec)


def is_archive(address: str) -> bool:
    return address.lower().endswith(_ARCHIVES)


def places_in(table: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each name and place, in a list of dependencies or in nested overrides."""
    for name, spec in table.items():
        if isinstance(spec, dict):
            yield from places_in(spec)
        elif names_a_place(str(spec)):
            yield name, str(spec)


def _fetched(name: str, release: str, version: str, address: str) -> Package:
    """An address counts as a registry's only if it is that of this very release."""
    if not _VERSION.fullmatch(version) or not re.fullmatch(_NAME, release):
        return Package(name, release, address=address or version or release)
    ending = f"/{release}/-/{release.rpartition('/')[2]}-{version}.tgz"
    if not address or (address.endswith(ending) and re.fullmatch(r"https?://[^?#]+", address)):
        return Package(name, release, version, address.removesuffix(ending))
    return Package(name, release, version, address=address)


def _npm(document: dict[str, Any]) -> Lock:
    if document.get("lockfileVersion") not in (2, 3):
        raise ValueError("ohx reads only versions 2 and 3, which npm 7 and later write")
    packages, importers = set(), set()
    for key, entry in document["packages"].items():
        _, is_installed, name = f"/{key}".rpartition("/node_modules/")
        if not is_installed:
            importers.add(join("", key))
        elif ".." in key.split("/") or key.startswith("/"):
            raise ValueError(f"it installs {key} outside the project")
        elif entry.get("link"):
            packages.add(Package(name, folder=join("", entry["resolved"])))
        else:
            release, address = entry.get("name", name), entry.get("resolved") or ""
            packages.add(_fetched(name, release, entry.get("version", ""), address))
            # npm fetches what an entry asks for, if the lock file does not have it.
            for kind in ("dependencies", "optionalDependencies", "peerDependencies"):
                packages |= {Package(each, address=place) for each, place in places_in(entry.get(kind, {}))}
    return Lock(frozenset(packages), frozenset(importers))


def _pnpm(document: dict[str, Any]) -> Lock:
    if float(document["lockfileVersion"]) < 6:
        raise ValueError("ohx reads only versions 6 and later, which pnpm 8 and later write")
    importers = {
        join("", key): value or {} for key, value in document.get("importers", {"": document}).items()
    }
    entries, snapshots = document.get("packages") or {}, document.get("snapshots") or {}
    packages = set()
    for key, entry in (*entries.items(), *((k, e) for k, e in snapshots.items() if "resolution" in e)):
        found, resolution = _RELEASE.match(key), entry["resolution"]
        name, version = found.groups() if found else (entry.get("name", key), key)
        address = resolution.get("tarball", "")
        if resolution.keys() - {"integrity", "tarball"}:
            address = f"file:{resolution['directory']}" if "directory" in resolution else f"git+{resolution}"
        packages.add(_fetched(name, entry.get("name", name), entry.get("version", version), address))
    users = [*importers.items(), *(("", entry or {}) for entry in (*entries.values(), *snapshots.values()))]
    for folder, user in users:
        for name, wanted in (item for kind in LISTS[:3] for item in (user.get(kind) or {}).items()):
            given = wanted["version"] if isinstance(wanted, dict) else wanted
            if not re.fullmatch(_NAME, name):
                raise ValueError(f"{name} is not the name of a package")
            if given.startswith("link:"):
                packages.add(Package(name, folder=join(folder, given.removeprefix("link:"))))
            elif not _VERSION.fullmatch(given.partition("(")[0]) and (other := _RELEASE.match(given)):
                packages.add(_fetched(name, other[1], other[2], ""))
    return Lock(frozenset(packages), frozenset(importers))
