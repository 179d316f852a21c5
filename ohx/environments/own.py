"""The project's own packages: their version and entry points follow the tree, and a wheel shows what would ship."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from ohx.core.change import Change
from ohx.core.environment import OwnPackage
from ohx.core.paths import is_below, join, name
from ohx.environments.metadata import PLUGINS, SCRIPTS, declared_entry_points
from ohx.environments.versions import dynamic_version
from ohx.formats.pyproject import manifest_of
from ohx.formats.settings import Reader
from ohx.formats.text import table
from ohx.formats.values import listed

_BUILD_FILES = ("setup.py", "setup.cfg", "MANIFEST.in", "hatch.toml")
_DEPENDENCY_KEYS = re.compile(r".*dependencies|version|group|extras|sources?|index|envs")


def declared_version(read: Reader, folder: str, package: str) -> str | None:
    """None if only a tag or the backend can tell."""
    manifest = manifest_of(read, folder)
    tables = (table(manifest, "project") or {}, table(manifest, "tool", "poetry") or {})
    if version := next((str(each["version"]) for each in tables if "version" in each), None):
        return version if re.fullmatch(r"\d[\w.+!-]{0,60}", version) else None
    return dynamic_version(read, folder, package, manifest)


def as_declared(own: OwnPackage, before: Reader, after: Reader) -> OwnPackage:
    """What can be told of the change's metadata without its backend."""
    old, new = (declared_version(read, own.folder, own.name) for read in (before, after))
    was, now = (declared_entry_points(manifest_of(read, own.folder)) for read in (before, after))
    return replace(
        own,
        version=new if new and new != old else own.version,
        entry_points=own.entry_points if was == now else now,
    )


def builds_otherwise(own: OwnPackage, before: Reader, after: Reader, changed: Collection[str]) -> bool:
    """Whether anything changed that the backend reads, apart from the dependencies and the version."""
    if any(join(own.folder, file) in changed for file in _BUILD_FILES):
        return True
    if join(own.folder, "pyproject.toml") not in changed:
        return False
    return _for_the_backend(manifest_of(before, own.folder)) != _for_the_backend(
        manifest_of(after, own.folder)
    )


def may_ship_otherwise(
    own: OwnPackage, after: Reader, changed: Collection[str], new: Collection[str]
) -> bool:
    """A new file may be left out of the wheel, and changed code may now name one that always was."""
    if any(is_below(path, own.folder) for path in new):
        return True
    stems = {
        name(path.removesuffix("/__init__.py")).partition(".")[0].encode(errors="replace")
        for path in own.omits
    }
    code = (after(path) or b"" for path in changed if path.endswith(".py") and stems)
    return any(stem in content for content in code for stem in stems)


def needs_the_backend(own: OwnPackage, change: Change) -> bool:
    new = [path for path in change.added() if not is_among_tests(path, change)]
    may_lack = own.as_wheel and may_ship_otherwise(own, change.after, change.paths, new)
    return may_lack or builds_otherwise(own, change.before, change.after, change.paths)


def is_among_tests(path: str, change: Change) -> bool:
    return any(is_below(path, folder) for folder in change.contract.terms.layout.test_folders)


def with_locked_plugins(new: OwnPackage, locked: OwnPackage) -> OwnPackage:
    others = {group: points for group, points in new.entry_points.items() if group != PLUGINS}
    return replace(new, entry_points=others | {PLUGINS: locked.entry_points.get(PLUGINS, {})})


def script_names(own: OwnPackage) -> set[str]:
    return {script for group in SCRIPTS for script in own.entry_points.get(group, ())}


def top_level_names(site: Path) -> set[str]:
    return {stem for entry in site.iterdir() if (stem := entry.name.removesuffix(".py")).isidentifier()} - {
        "bin"
    }


def _for_the_backend(manifest: dict[str, Any]) -> object:
    system = table(manifest, "build-system") or {}
    words = re.findall(
        r"[a-z]+",
        " ".join(
            map(str, [system.get("build-backend", "setuptools"), *listed(system.get("requires"))])
        ).lower(),
    )
    # A backend's settings are named after it, as `tool.hatch` is after hatchling.
    tools = {
        key: value
        for key, value in (table(manifest, "tool") or {}).items()
        if any(word.startswith(canonicalize_name(key).partition("-")[0]) for word in words)
    }
    tables = {"project": table(manifest, "project") or {}, **tools}
    return system, {
        key: {inner: value for inner, value in each.items() if not _DEPENDENCY_KEYS.fullmatch(inner)}
        for key, each in tables.items()
        if isinstance(each, dict)
    }
