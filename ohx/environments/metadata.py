"""The metadata and scripts of the project's own packages, as an installer would write them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ohx.core.environment import EntryPoints
from ohx.formats.text import table

PLUGINS = "pytest11"
SCRIPTS = ("console_scripts", "gui_scripts")
_TARGET = re.compile(r"([\w.]+)\s*:\s*([\w.]+)")


def info_folder(name: str, version: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)}-{re.sub(r'[^A-Za-z0-9.+!]+', '_', version)}.dist-info"


def declared_metadata(name: str, version: str, project: Mapping[str, Any]) -> str:
    """`project` is the `[project]` table."""
    fields = [("Metadata-Version", "2.1"), ("Name", project.get("name", name)), ("Version", version)]
    fields += [("Summary", project.get("description")), ("Requires-Python", project.get("requires-python"))]
    fields += [("Requires-Dist", requirement) for requirement in project.get("dependencies", ())]
    return "".join(f"{key}: {' '.join(str(value).split())}\n" for key, value in fields if value)


def declared_entry_points(manifest: Mapping[str, Any]) -> EntryPoints:
    """`manifest` is a whole pyproject.toml."""
    project, poetry = table(dict(manifest), "project") or {}, table(dict(manifest), "tool", "poetry") or {}
    groups = {
        "console_scripts": table(project, "scripts") or table(poetry, "scripts"),
        "gui_scripts": table(project, "gui-scripts"),
        **(table(project, "entry-points") or table(poetry, "plugins") or {}),
    }
    return {
        group: {key: str(value) for key, value in points.items()}
        for group, points in groups.items()
        if isinstance(points, dict)
    }


def entry_points_text(groups: EntryPoints) -> str:
    def one_line(text: str) -> str:
        return " ".join(text.split()).lstrip("[")

    return "".join(
        f"[{one_line(group)}]\n" + "".join(f"{one_line(k)} = {one_line(v)}\n" for k, v in points.items())
        for group, points in groups.items()
    )


def scripts(groups: EntryPoints) -> Iterator[tuple[str, bytes]]:
    """Each name, with the script that calls its function, less the line that names the interpreter."""
    for name, target in (each for group in SCRIPTS for each in groups.get(group, {}).items()):
        if re.fullmatch(r"\w[\w.-]*", name) and (found := _TARGET.match(target)):
            start = f"import sys\nfrom {found[1]} import {found[2].partition('.')[0]}\n"
            yield name, f"{start}sys.exit({found[2]}())\n".encode()
