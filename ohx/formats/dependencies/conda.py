"""The files of conda, conda-lock and pixi."""

import re
from typing import Any

from ohx.formats.dependencies.needs import MAIN, DependencyFiles, Groups, Need, named
from ohx.formats.dependencies.requirements import read_lines
from ohx.formats.dependencies.tables import read_table
from ohx.formats.text import parse_toml
from ohx.formats.values import listed, mapping
from ohx.formats.yaml_text import parse_yaml

_ARCHIVE = re.compile(r"(.*)/([^/]+)-([^-/]+)-([^-/]+)\.(conda|tar\.bz2)")


def environment(files: DependencyFiles, path: str, content: bytes) -> Groups:
    document = parse_yaml(path, content)
    needs, channels = [], listed(document.get("channels"))
    for entry in listed(document.get("dependencies")):
        if isinstance(entry, dict):
            needs += read_lines(files, path, listed(entry.get("pip")))
        else:
            needs.append(_match_spec(path, str(entry), channels))
    return {MAIN: needs}


def pixi(files: DependencyFiles, path: str, content: bytes) -> Groups:
    return pixi_tables(files, path, parse_toml(path, content))


def pixi_tables(files: DependencyFiles, path: str, document: dict[str, Any]) -> Groups:
    groups: Groups = {}
    channels = listed(mapping(document.get("workspace", document.get("project"))).get("channels"))
    for group, feature in ({MAIN: document} | mapping(document.get("feature"))).items():
        needs = groups.setdefault(group, [])
        for part in map(mapping, (feature, *mapping(mapping(feature).get("target")).values())):
            needs += read_table(files, path, part.get("dependencies"), channels)
            needs += read_table(files, path, part.get("pypi-dependencies"))
    return groups


def lock(files: DependencyFiles, path: str, content: bytes) -> Groups:
    """conda-lock lists `package`, and pixi `packages`. The pins of every platform count."""
    document = parse_yaml(path, content)
    needs = []
    for entry in map(mapping, listed(document.get("package", document.get("packages")))):
        address = str(entry.get("conda") or entry.get("pypi") or entry.get("url") or entry.get("path") or "")
        if archive := _ARCHIVE.fullmatch(address):
            needs.append(named(path, archive[2], f"=={archive[3]}", index=f"{archive[1]} {archive[4]}"))
        elif address.rstrip("/") != ".":
            source = address if address.startswith("git+") else ""
            needs.append(named(path, entry["name"], f"=={entry['version']}", source=source))
    return {MAIN: needs}


def _match_spec(path: str, text: str, channels: list[str]) -> Need:
    """As in `conda-forge::numpy=1.26`, where one `=` allows any 1.26.x."""
    channel, _, spec = text.rpartition("::")
    name, versions = re.findall(r"(?s)^([\w.-]*)\s*(.*)", spec.strip())[0]
    if loose := re.fullmatch(r"=?\s*(\d[\w.]*?)(\.?\*)?", versions):
        versions = f"=={loose[1]}.*"
    elif built := re.fullmatch(r"=*(\d[\w.]*)[= ](\S+)", versions):
        versions, channel = f"=={built[1]}", f"{channel} {built[2]}"
    return named(path, name, versions, index=" ".join([channel, *channels]).strip())
