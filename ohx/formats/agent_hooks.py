"""The hooks in the settings of a coding agent."""

from collections.abc import Iterator
from typing import Any

from ohx.formats.text import parse_json, parse_toml
from ohx.formats.values import mapping, truth, walk, words


def parse_agent_settings(path: str, content: bytes) -> dict[str, Any]:
    return parse_toml(path, content) if path.endswith(".toml") else mapping(parse_json(path, content))


def hook_commands(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each event and command that the agent waits for. Agents nest them differently below the event."""
    for event, hooks in mapping(settings.get("hooks")).items():
        for hook in map(mapping, walk(hooks)):
            if (
                (command := hook.get("command"))
                and not truth(hook.get("async"))
                and hook.get("enabled") is not False
            ):
                yield event, " ".join(words(command)) if isinstance(command, list) else str(command)
