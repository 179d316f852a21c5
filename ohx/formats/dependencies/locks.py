"""The lock files of uv, Poetry, PDM and Pipenv, and `pylock.toml`. Hashes of a release are left out."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from ohx.formats.dependencies.needs import MAIN, DependencyFiles, Groups, Need, named, python
from ohx.formats.dependencies.requirements import located
from ohx.formats.dependencies.tables import read_table
from ohx.formats.text import decode, parse_toml
from ohx.formats.uv_lock import MAX_LOCK_BYTES, local_folder, parse_lock, root_groups
from ohx.formats.values import listed, mapping

Package = dict[str, Any]
_DEFAULT_GROUPS = ("main", "default")
# The keys with which Poetry, PDM and pylock.toml say that a package is not from an index.
_SOURCES = ("source", "git", "revision", "url", "path", "vcs", "archive", "directory")


def uv(files: DependencyFiles, path: str, content: bytes) -> Groups:
    lock = parse_lock(path, content)
    packages: dict[str, list[Package]] = {}
    for package in lock["package"]:
        packages.setdefault(package["name"], []).append(package)
    starts = _uv_groups(lock)
    groups = {group: list(_reached(files, path, packages, edges)) for group, edges in starts.items()}
    groups[MAIN] += python(path, lock.get("requires-python"))
    return groups


def _uv_groups(lock: dict[str, Any]) -> dict[str, list[Package]]:
    """The direct dependencies of each group and extra. A package that nothing depends on counts as a main one."""
    groups = {MAIN: [], **{group: list(edges) for group, edges in root_groups(lock).items()}}
    wanted = {edge["name"] for edges in groups.values() for edge in edges}
    for package in lock["package"]:
        wanted |= {edge["name"] for edge in package.get("dependencies", [])}
        for kind in ("optional-dependencies", "dev-dependencies"):
            for group, edges in package.get(kind, {}).items():
                wanted |= {edge["name"] for edge in edges}
                if local_folder(package) is not None:
                    groups.setdefault(group, []).extend(edges)
    groups[MAIN] += [p for p in lock["package"] if p["name"] not in wanted or local_folder(p) is not None]
    return groups


def _reached(
    files: DependencyFiles, path: str, packages: dict[str, list[Package]], edges: list[Package]
) -> Iterator[Need]:
    """What uv installs here for these dependencies. The repository's own packages are the code under test."""
    pending, seen = list(edges), set()
    while pending:
        edge = pending.pop()
        if (key := repr(edge)) in seen or not files.applies(edge.get("marker")):
            continue
        seen.add(key)
        for package in packages[edge["name"]]:
            if edge.get("version", package.get("version")) != package.get("version"):
                continue
            pending += package.get("dependencies", [])
            for extra in edge.get("extra", []):
                pending += package.get("optional-dependencies", {}).get(extra, [])
            if local_folder(package) is None:
                source = dict(package["source"])
                yield _release(files, path, package, source.pop("registry", ""), source)


def toml(files: DependencyFiles, path: str, content: bytes) -> Groups:
    """Poetry and PDM list `package`, and pylock.toml `packages`."""
    lock = parse_toml(path, content, MAX_LOCK_BYTES)
    groups = {MAIN: python(path, lock.get("requires-python"))}
    for package in lock.get("package", lock.get("packages", [])):
        source = {key: package[key] for key in _SOURCES if key in package}
        is_index = mapping(source.get("source")).get("type") == "legacy"
        index = source.pop("source")["url"] if is_index else package.get("index", "")
        if "." in (source.get("path"), mapping(source.get("directory")).get("path")):
            continue
        need = _release(files, path, package, index, source)
        marker = package.get("markers", package.get("marker"))
        for group in package.get("groups") or [package.get("category", MAIN)]:
            if files.applies(marker.get(group) if isinstance(marker, dict) else marker):
                groups.setdefault(MAIN if group in _DEFAULT_GROUPS else group, []).append(need)
    return groups


def pipenv(files: DependencyFiles, path: str, content: bytes) -> Groups:
    lock = json.loads(decode(path, content, MAX_LOCK_BYTES))
    indexes = [index["url"] for index in listed(mapping(lock.get("_meta")).get("sources"))]
    return {
        MAIN if group in _DEFAULT_GROUPS else group: list(read_table(files, path, entries, indexes))
        for group, entries in lock.items()
        if group != "_meta"
    }


def _release(files: DependencyFiles, path: str, package: Package, index: str, source: dict[str, Any]) -> Need:
    # An installer takes a file from the address in the lock, whichever index is named beside it.
    downloads = [*listed(package.get("wheels")), *listed(package.get("sdist"))]
    hosts = sorted({urlsplit(download.get("url", "")).netloc for download in downloads})
    if "path" in source:
        source = source | {"path": located(files, path, source["path"])}
    return named(
        path,
        package["name"],
        f"=={package['version']}" if "version" in package else "",
        source=json.dumps(source, sort_keys=True, default=str) if source else "",
        index=" ".join([index, *hosts]).strip(),
    )
