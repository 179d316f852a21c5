"""What a `uv.lock` says."""

from typing import Any

from ohx.core.errors import SetupError
from ohx.formats.text import Unreadable, parse_toml

MAX_LOCK_BYTES = 64 * 1024 * 1024
_LOCAL = ("editable", "directory", "virtual")


def parse_lock(path: str, content: bytes) -> dict[str, Any]:
    try:
        lock = parse_toml(path, content, MAX_LOCK_BYTES)
        packages = lock.get("package", [])
        if not all(isinstance(p["name"], str) and isinstance(p["source"], dict) for p in packages):
            raise ValueError("a package has no name or no source")
    except Unreadable as error:
        raise SetupError("lockfile-broken", error.cause, "Run `uv lock`.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise SetupError("lockfile-broken", f"{path} cannot be read: {error}", "Run `uv lock`.") from error
    return lock | {"package": packages}


def local_folder(package: dict[str, Any]) -> str | None:
    """Relative to the lockfile, for a package that is built from the repository."""
    return next((str(package["source"][kind]) for kind in _LOCAL if kind in package["source"]), None)


def root_groups(lock: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """The dependency groups of a workspace whose root has no `[project]` table."""
    return dict(lock.get("manifest", {}).get("dependency-groups", {}))
