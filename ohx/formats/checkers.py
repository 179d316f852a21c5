"""Find the settings of coverage.py and of the static checkers, in each tool's order of precedence."""

import json
import re
from functools import lru_cache
from typing import Any

from ohx.core.errors import SetupError
from ohx.core.paths import ancestors, join, name, parent
from ohx.formats.settings import Reader
from ohx.formats.text import decode, may_mention, parse_ini, parse_toml, table
from ohx.formats.values import items, listed, mapping

FILES = {
    "coverage": (".coveragerc", ".coveragerc.toml", "setup.cfg", "tox.ini", "pyproject.toml"),
    "ruff": (".ruff.toml", "ruff.toml", "pyproject.toml"),
    "flake8": ("setup.cfg", "tox.ini", ".flake8", "pyproject.toml"),
    "mypy": ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg"),
    "pyright": ("pyrightconfig.json", "pyproject.toml"),
}
_SHARED = ("setup.cfg", "tox.ini", "pyproject.toml")
_STRING = r'("(?:\\.|[^"\\])*")'
# Every tool asks for the same `pyproject.toml`. Callers must not change the result.
shared_toml = lru_cache(maxsize=8)(parse_toml)


def parse_json(path: str, content: bytes) -> dict[str, Any]:
    """With the comments and trailing commas that pyright and editors allow."""
    text = re.sub(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", r"\1", decode(path, content), flags=re.DOTALL)
    try:
        return mapping(json.loads(re.sub(_STRING + r"|,(?=\s*[\]}])", r"\1", text)))
    except (ValueError, RecursionError) as error:
        raise SetupError("settings-broken", f"{path} cannot be read: {error}.", f"Mend {path}.") from error


def _section(tool: str, path: str, content: bytes) -> dict[str, Any] | None:
    shared = name(path) in _SHARED
    if shared and not may_mention(content, tool):
        return None
    if path.endswith(".json"):
        return parse_json(path, content)
    if path.endswith(".toml"):
        document = shared_toml(path, content)
        nested = table(document, "tool", tool)
        return nested if shared or nested is not None else document
    ini = parse_ini(path, content)
    if tool == "coverage":
        found = {
            k.removeprefix("coverage:"): v for k, v in ini.items() if not shared or k.startswith("coverage:")
        }
        return found if found or not shared else None
    overrides = [{**v, "module": items(k[5:])} for k, v in ini.items() if k.startswith("mypy-")]
    if tool == "mypy" and (overrides or not shared):
        return {**ini.get(tool, {}), "overrides": overrides}
    return ini.get(tool)


def _flat(tool: str, section: dict[str, Any]) -> dict[str, Any]:
    """Sub-tables that only group keys are dissolved, and `-` in a key is `_`."""
    groups = {"coverage": ("run", "report"), "ruff": ("lint", "mccabe", "pycodestyle", "pylint")}.get(
        tool, ()
    )
    found = {key.replace("-", "_"): value for key, value in section.items() if key not in groups}
    for group in groups:
        for key, value in _flat(tool, table(section, group) or {}).items() if group in section else ():
            adds = key in found and key in ("omit", "exclude")
            found[key] = items(found[key]) + items(value) if adds else value
    return found


def read_file(read: Reader, tool: str, path: str, depth: int = 0) -> dict[str, Any] | None:
    if (content := read(path)) is None or (section := _section(tool, path, content)) is None:
        return None
    found = _flat(tool, section)
    if depth < 5 and (base := found.get("extend", found.get("extends"))):
        inherited = read_file(read, tool, join(parent(path), str(base)), depth + 1) or {}
        for key in ("ignore", "extend_select", "extend_ignore"):
            if "select" not in found and key in found:
                found[key] = listed(inherited.get(key)) + listed(found[key])
        return inherited | found
    return found


def find(read: Reader, tool: str, folder: str) -> tuple[str | None, dict[str, Any]]:
    for above in ancestors(folder):
        for file in FILES[tool]:
            if (found := read_file(read, tool, path := join(above, file))) is not None:
                return path, found
    return None, {}
