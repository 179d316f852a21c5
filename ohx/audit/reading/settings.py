"""TOML and YAML files of a target. One that is broken is reported, and gives None."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from ohx.audit.reading.files import Files
from ohx.core.errors import SetupError
from ohx.formats.yaml_text import parse_yaml

_SCRIPT_KEYS = {"run", "script", "before_script", "install", "command", "commands"}


def document(files: Files, path: str) -> dict[str, Any] | None:
    if (text := files.text(path)) is None:
        return None
    toml = path.endswith(".toml")
    try:
        return tomllib.loads(text) if toml else parse_yaml(path, text.encode())
    except (SetupError, ValueError, RecursionError) as error:
        place = re.search(r"\bline \d+", str(error))
        files.complain(
            path, f"is not valid {'TOML' if toml else 'YAML'}" + (f" at {place[0]}" if place else "")
        )
        return None


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def variables(value: Any) -> dict[str, str]:
    """From a table, or from a list of NAME=VALUE."""
    if isinstance(value, dict):
        return {str(name): str(each) for name, each in value.items()}
    return {name: each for name, _, each in (str(item).partition("=") for item in listed(value))}


def is_on(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "on", "1")


def ci_jobs(files: Files, path: str) -> Iterator[list[tuple[int, str]]]:
    """The scripts of each job in a CI file, with the lines that they start on."""
    import yaml

    if document(files, path) is None:  # which also bounds what its aliases expand to
        return

    def scripts(node: yaml.Node, wanted: bool) -> Iterator[tuple[int, str]]:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                yield from scripts(value, str(key.value) in _SCRIPT_KEYS)
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                yield from scripts(item, wanted)
        elif wanted and isinstance(node, yaml.ScalarNode):
            text = re.sub(r"\$\{\{.{0,500}?\}\}", "${CI_EXPRESSION}", node.value)
            yield node.start_mark.line + 1 + (node.style in ("|", ">")), text

    for top in yaml.compose_all(files.text(path) or "", yaml.SafeLoader):
        if isinstance(top, yaml.MappingNode):
            jobs = [value for key, value in top.value if key.value == "jobs" and value.id == "mapping"]
            for job in [value for _, value in jobs[0].value] if jobs else [top]:
                yield list(scripts(job, False))
