"""TOML and YAML files of a target. One that is broken is reported, and gives None."""

import re
from collections.abc import Iterator
from typing import Any

from ohx.audit.reading.files import TargetFiles
from ohx.core.errors import SetupError
from ohx.formats.text import parse_toml
from ohx.formats.values import listed
from ohx.formats.yaml_text import parse_yaml

_SCRIPT_KEYS = {"run", "script", "before_script", "install", "command", "commands"}


def document(files: TargetFiles, path: str) -> dict[str, Any] | None:
    if (text := files.text(path)) is None:
        return None
    form, parse = ("TOML", parse_toml) if path.endswith(".toml") else ("YAML", parse_yaml)
    try:
        return parse(path, text.encode())
    except SetupError as error:
        # The parser's message may quote a credential, so only its line number is shown.
        place = re.search(r"\bline \d+", str(error))
        files.complain(path, f"is not valid {form}" + (f" at {place[0]}" if place else ""))
        return None


def variables(value: Any) -> dict[str, str]:
    """Read variables from a table, or from a list of NAME=VALUE."""
    if isinstance(value, dict):
        return {str(name): str(each) for name, each in value.items()}
    return {name: each for name, _, each in (str(item).partition("=") for item in listed(value))}


def ci_jobs(files: TargetFiles, path: str) -> Iterator[list[tuple[int, str]]]:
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
