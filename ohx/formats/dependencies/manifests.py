"""The dependencies in `pyproject.toml`, `setup.cfg`, `Pipfile`, tox's settings and `.python-version`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from ohx.core.paths import join, parent
from ohx.formats.dependencies.conda import pixi_tables
from ohx.formats.dependencies.needs import MAIN, DependencyFiles, Groups, Need, named, python
from ohx.formats.dependencies.requirements import read_file, read_lines
from ohx.formats.dependencies.tables import read_table
from ohx.formats.python_pin import pinned_version
from ohx.formats.text import parse_ini, parse_toml, table
from ohx.formats.tox import Tox, parse_tox
from ohx.formats.values import items, lines, listed, mapping

_TOX_SELECTIONS = ("extras", "dependency_groups")
Parts = Iterator[tuple[str, list[Need]]]


def pyproject(files: DependencyFiles, path: str, content: bytes) -> Groups:
    document = parse_toml(path, content)
    groups = _joined(
        *_standard(files, path, document),
        *_poetry(files, path, table(document, "tool", "poetry") or {}),
        *_other_tools(files, path, table(document, "tool") or {}),
        *pixi_tables(files, path, table(document, "tool", "pixi") or {}).items(),
        *tox(files, path, content).items(),
    )
    own = canonicalize_name(str((table(document, "project") or {}).get("name", "")))
    return {group: _with_own_extras(groups, group, own) for group in groups}


def tool_file(files: DependencyFiles, path: str, content: bytes) -> Groups:
    """`hatch.toml` and `uv.toml` hold what their tool's table in `pyproject.toml` would."""
    tool = path.rpartition("/")[2].removesuffix(".toml")
    return _joined(*_other_tools(files, path, {tool: parse_toml(path, content)}))


def setup_cfg(files: DependencyFiles, path: str, content: bytes) -> Groups:
    document = parse_ini(path, content)
    options = {key.replace("-", "_"): value for key, value in document.get("options", {}).items()}

    def read(value: str) -> list[Need]:
        if value.strip().startswith("file:"):
            return _from_files(files, path, items(value.strip().removeprefix("file:")))
        # setuptools splits a value of one line at semicolons.
        return read_lines(files, path, lines(value) if "\n" in value else value.split(";"))

    return _joined(
        (MAIN, read(options.get("install_requires", "")) + python(path, options.get("python_requires"))),
        ("tests_require", read(options.get("tests_require", ""))),
        *((extra, read(value)) for extra, value in document.get("options.extras_require", {}).items()),
        *tox(files, path, content).items(),
    )


def pipfile(files: DependencyFiles, path: str, content: bytes) -> Groups:
    document = parse_toml(path, content)
    version = mapping(document.get("requires")).get("python_version")
    indexes = [index["url"] for index in listed(document.get("source"))]
    return _joined(
        (MAIN, python(path, version and f"=={version}.*")),
        *(
            (MAIN if group == "packages" else group, list(read_table(files, path, entries, indexes)))
            for group, entries in document.items()
            if group not in ("source", "requires", "scripts", "pipenv")
        ),
    )


def tox(files: DependencyFiles, path: str, content: bytes) -> Groups:
    """The default environment's dependencies, and those of each one that is named."""
    found = parse_tox(path, content)
    if found is None:
        return {}
    groups: Groups = {}
    for env in found.names:
        # A new environment with the same packages asks for nothing new, so they share a group.
        has_own = not mapping(found.own.get(env)).keys().isdisjoint(("deps", *_TOX_SELECTIONS))
        group = f"tox {env}" if has_own else "tox"
        groups.setdefault(group, []).extend(tox_needs(files, found, env))
    return groups


def tox_needs(files: DependencyFiles, found: Tox, env: str) -> list[Need]:
    deps = (re.sub(r"\{(toxinidir|tox_root)\}", ".", str(entry)) for entry in found.setting(env, "deps"))
    needs = read_lines(files, found.path, deps)
    for key in _TOX_SELECTIONS:
        names = [name for entry in found.setting(env, key) for name in items(entry)]
        needs += [Need(path=found.path, source=f"{key} = {name}") for name in names]
    return needs


def python_version(files: DependencyFiles, path: str, content: bytes) -> Groups:
    version = pinned_version(path, content)
    return {MAIN: python(path, version and f"=={version}.*")}


def _standard(files: DependencyFiles, path: str, document: dict[str, Any]) -> Parts:
    project = table(document, "project") or {}
    yield MAIN, python(path, project.get("requires-python"))
    yield MAIN, read_lines(files, path, listed(project.get("dependencies")))
    for extra, entries in mapping(project.get("optional-dependencies")).items():
        yield extra, read_lines(files, path, listed(entries))
    groups = {canonicalize_name(k): listed(v) for k, v in mapping(document.get("dependency-groups")).items()}
    for group in groups:
        included = [group]
        for name in included:
            entries = groups.get(name, [])
            more = {canonicalize_name(e["include-group"]) for e in entries if isinstance(e, dict)}
            included += sorted(more - set(included))
            yield group, read_lines(files, path, (entry for entry in entries if isinstance(entry, str)))


def _poetry(files: DependencyFiles, path: str, poetry: dict[str, Any]) -> Parts:
    for name, entry in mapping(poetry.get("dependencies")).items():
        group = "optional" if mapping(entry).get("optional") else MAIN
        yield group, list(read_table(files, path, {name: entry}))
    yield "dev", list(read_table(files, path, poetry.get("dev-dependencies")))
    for group, settings in mapping(poetry.get("group")).items():
        yield group, list(read_table(files, path, mapping(settings).get("dependencies")))


def _other_tools(files: DependencyFiles, path: str, tools: dict[str, Any]) -> Parts:
    def at(*keys: str) -> dict[str, Any]:
        return table(tools, *keys) or {}

    def read(entries: object) -> list[Need]:
        return read_lines(files, path, listed(entries))

    yield "dev", read(at("uv").get("dev-dependencies")) + read(at("rye").get("dev-dependencies"))
    for key in ("constraint-dependencies", "override-dependencies"):
        yield MAIN, [replace(need, constraint=True) for need in read(at("uv").get(key))]
    for name, source in at("uv", "sources").items():
        need = named(path, name, "", source=json.dumps(source, sort_keys=True, default=str))
        yield MAIN, [replace(need, constraint=True)]
    for group, entries in at("pdm", "dev-dependencies").items():
        yield group, read(entries)
    for env in at("hatch", "envs"):
        settings = at("hatch", "envs", env)
        yield f"hatch {env}", read(settings.get("dependencies")) + read(settings.get("extra-dependencies"))
    dynamic = {MAIN: at("setuptools", "dynamic", "dependencies")}
    for group, entry in (dynamic | at("setuptools", "dynamic", "optional-dependencies")).items():
        yield group, _from_files(files, path, listed(mapping(entry).get("file")))
    hook = at("hatch", "metadata", "hooks", "requirements_txt")
    yield MAIN, _from_files(files, path, listed(hook.get("files")))


def _from_files(files: DependencyFiles, path: str, names: list[str]) -> list[Need]:
    return [need for name in names for need in read_file(files, join(parent(path), name))]


def _joined(*parts: tuple[str, list[Need]]) -> Groups:
    groups: Groups = {}
    for group, needs in parts:
        groups.setdefault(canonicalize_name(group), []).extend(needs)
    return groups


def _with_own_extras(groups: Groups, group: str, own: str) -> list[Need]:
    """A group may ask for the project itself with extras, as in `shop[test]`."""
    needs, included = [], [group]
    for name in included:
        for need in groups.get(name, []):
            if own and need.name == own:
                included += sorted(need.extras - set(included))
            else:
                needs.append(need)
    return needs
