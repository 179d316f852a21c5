"""Package metadata for the project itself, written from its pyproject.toml. No build backend runs."""

import re
from collections.abc import Mapping
from typing import Any

from packaging.utils import canonicalize_name

from ohx.core.environment import Environment
from ohx.core.errors import SetupError
from ohx.environments.distributions import installed
from ohx.environments.identity import sites
from ohx.formats.text import parse_toml, table

_ENTRY_POINT = re.compile(r"([\w.]+):([\w.]+)")


def info_folder(name: str, version: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)}-{re.sub(r'[^A-Za-z0-9.+!]+', '_', version)}.dist-info"


def info_files(name: str, version: str, project: Mapping[str, Any]) -> dict[str, str]:
    """`project` is the `[project]` table."""
    fields = [("Metadata-Version", "2.1"), ("Name", project.get("name", name)), ("Version", version)]
    fields += [("Summary", project.get("description")), ("Requires-Python", project.get("requires-python"))]
    fields += [("Requires-Dist", requirement) for requirement in project.get("dependencies", ())]
    groups = {"console_scripts": table(project, "scripts"), "gui_scripts": table(project, "gui-scripts")}
    groups |= table(project, "entry-points") or {}
    return {
        "METADATA": "".join(f"{key}: {' '.join(str(value).split())}\n" for key, value in fields if value),
        "entry_points.txt": "".join(
            f"[{group}]\n" + "".join(f"{key} = {value}\n" for key, value in points.items())
            for group, points in groups.items()
            if isinstance(points, dict)
        ),
    }


def reinstalled(environment: Environment, path: str, pyproject: bytes) -> dict[str, bytes]:
    """The installed metadata with the version of this pyproject.toml, if that is another.

    Only the version is the candidate's: its entry points could add a pytest plugin.
    """
    try:
        project = table(parse_toml(path, pyproject), "project") or {}
    except SetupError:
        return {}
    name, version = canonicalize_name(str(project.get("name"))), str(project.get("version"))
    if name not in environment.own_packages or not re.fullmatch(r"\d[\w.+!]{0,60}", version):
        return {}
    for old in installed(sites(environment)):
        if old.name == name and old.version != version:
            kept = (old.info / file for file in ("METADATA", "entry_points.txt"))
            line = f"Version: {version}".encode()
            return {
                f"{info_folder(name, version)}/{file.name}": re.sub(
                    rb"(?m)^Version: .*", line, file.read_bytes(), count=1
                )
                for file in kept
                if file.is_file()
            }
    return {}


def scripts(python: str, project: Mapping[str, Any]) -> dict[str, str]:
    found = {}
    for name, target in (table(project, "scripts") or {}).items():
        if re.fullmatch(r"\w[\w.-]*", name) and (point := _ENTRY_POINT.match(str(target))):
            # The first two lines are both shell and Python, and allow any path to the interpreter.
            found[name] = (
                f"#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\n"
                f"import sys\nfrom {point[1]} import {point[2].partition('.')[0]}\nsys.exit({point[2]}())\n"
            )
    return found
