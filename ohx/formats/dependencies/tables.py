"""Dependencies as a table by name, the way Poetry, Pipenv and pixi write them."""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from ohx.formats.dependencies.needs import DependencyFiles, Need, named
from ohx.formats.dependencies.requirements import located
from ohx.formats.values import listed, mapping

_UNDERSTOOD = ("version", "extras", "markers", "hashes", "optional", "index", "source")


def read_table(
    files: DependencyFiles, path: str, entries: object, indexes: Sequence[object] = ()
) -> Iterator[Need]:
    """`indexes` are those that the file names for all its packages."""
    for name, choices in mapping(entries).items():
        for choice in listed(choices) or ["*"]:
            entry = choice if isinstance(choice, dict) else {"version": choice}
            if not files.applies(entry.get("markers")) or entry.get("path") == ".":
                continue
            rest = {key: value for key, value in entry.items() if key not in _UNDERSTOOD}
            rest |= {key: located(files, path, str(rest[key])) for key in ("path", "file") if key in rest}
            need = named(
                path,
                name,
                _standard(str(entry.get("version", "*"))),
                source=json.dumps(rest, sort_keys=True, default=str) if rest else "",
                index=" ".join(map(str, (entry.get("index", entry.get("source", "")), *indexes))).strip(),
            )
            yield replace(need, extras=frozenset(map(canonicalize_name, listed(entry.get("extras")))))


def _standard(versions: str) -> str:
    """Poetry's `^1.2`, `~1.2`, `1.2` and `*` in the terms of PEP 440."""
    clauses = re.split(r"[,\s]+", re.sub(r"([<>=~^])\s+", r"\1", versions.strip()))
    return ",".join(_clause(clause) for clause in clauses if clause not in ("", "*"))


def _clause(clause: str) -> str:
    found = re.fullmatch(r"([\^~])((\d{1,20}(?:\.\d{1,20})*).*)", clause)
    if not found:
        return f"=={clause}" if clause[0].isdigit() else clause
    parts = [int(part) for part in found[3].split(".")]
    if found[1] == "^":
        last_fixed = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
    else:
        last_fixed = min(1, len(parts) - 1)
    limit = [*parts[:last_fixed], parts[last_fixed] + 1]
    return f">={found[2]},<{'.'.join(map(str, limit))}"
