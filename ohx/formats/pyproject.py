"""A project's `pyproject.toml`."""

from typing import Any

from ohx.core.errors import SetupError
from ohx.core.paths import join
from ohx.formats.settings import Reader
from ohx.formats.text import parse_toml, table


def manifest_of(read: Reader, folder: str) -> dict[str, Any]:
    path = join(folder, "pyproject.toml")
    try:
        return parse_toml(path, read(path) or b"")
    except SetupError:
        return {}


def declared_name(manifest: dict[str, Any]) -> str:
    names = (table(manifest, *keys) or {} for keys in (("project",), ("tool", "poetry")))
    return next((str(each["name"]) for each in names if each.get("name")), "")
