"""Find the settings of coverage.py and of the static checkers, in each tool's order of precedence."""

from typing import Any

from ohx.core.paths import ancestors, join, name, parent
from ohx.formats.settings import Reader
from ohx.formats.text import may_mention, parse_ini, parse_json, parse_toml, table
from ohx.formats.values import items, listed, mapping

FILES = {
    "coverage": (".coveragerc", ".coveragerc.toml", "setup.cfg", "tox.ini", "pyproject.toml"),
    "ruff": (".ruff.toml", "ruff.toml", "pyproject.toml"),
    "flake8": ("setup.cfg", "tox.ini", ".flake8", "pyproject.toml"),
    "mypy": ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg"),
    "pyright": ("pyrightconfig.json", "pyproject.toml"),
    "pylint": (
        "pylintrc",
        "pylintrc.toml",
        ".pylintrc",
        ".pylintrc.toml",
        "pyproject.toml",
        "setup.cfg",
        "tox.ini",
    ),
    "bandit": (".bandit", "pyproject.toml"),
    "ty": ("ty.toml", "pyproject.toml"),
}
# These sub-tables only group keys.
_GROUPS = {"coverage": ("run", "report"), "ruff": ("lint", "mccabe", "pycodestyle", "pylint"), "ty": ("src",)}
_SHARED = ("setup.cfg", "tox.ini", "pyproject.toml")


def _section(tool: str, path: str, content: bytes) -> dict[str, Any] | None:
    shared = name(path) in _SHARED
    if shared and not may_mention(content, tool):
        return None
    if path.endswith(".json"):
        return mapping(parse_json(path, content))
    if path.endswith(".toml"):
        document = parse_toml(path, content)
        nested = table(document, "tool", tool)
        return nested if shared or nested is not None else document
    ini = parse_ini(path, content)
    if tool == "coverage":
        found = {
            k.removeprefix("coverage:"): v for k, v in ini.items() if not shared or k.startswith("coverage:")
        }
        return found if found or not shared else None
    if tool == "pylint":
        return {k: v for k, v in ini.items() if not shared or k.startswith("pylint")} or None
    overrides = [{**v, "module": items(k[5:])} for k, v in ini.items() if k.startswith("mypy-")]
    if tool == "mypy" and (overrides or not shared):
        return {**ini.get(tool, {}), "overrides": overrides}
    return ini.get(tool)


def _flat(tool: str, section: dict[str, Any]) -> dict[str, Any]:
    """Dissolve the groups, and spell `-` in a key as `_`, so that each setting has one name."""
    groups = [group for group in _GROUPS.get(tool, ()) if group in section]
    if tool == "pylint":  # It takes any key in any section.
        groups = [key for key, value in section.items() if isinstance(value, dict)]
    found = {key.replace("-", "_"): value for key, value in section.items() if key not in groups}
    for group in groups:
        for key, value in _flat(tool, mapping(section[group])).items():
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
