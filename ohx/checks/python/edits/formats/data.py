"""Cases that are kept in JSON, TOML or YAML."""

import json
from collections.abc import Collection
from typing import Any

import tomli

from ohx.checks.python.edits.formats.difference import FileComparison
from ohx.formats.yaml_text import MAX_NODES

SUFFIXES = (".json", ".jsonl", ".toml", ".yaml", ".yml")
Place = tuple[str, ...]


def compare(suffix: str, before: bytes, after: bytes, names: Collection[str], gained: int) -> FileComparison:
    """`names` are those of the file's tests on either side, and it has `gained` tests. Raises `ValueError`."""
    walk = _Walk(names)
    walk.compare(_parse(suffix, before.decode()), _parse(suffix, after.decode()), ())
    lost = [f"has lost or changed {_spelt(place)}" for place in walk.lost]
    # An addition may be a switch that weakens a case, unless it shows up as a test of its own.
    additions = walk.added + walk.appended
    if len(additions) > gained or len(set(map(len, additions))) > 1:
        lost += [f"gains {_spelt(place)}, which cannot be shown to be a new case" for place in walk.added]
    return FileComparison(lost)


class _Walk:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self.lost: list[Place] = []
        self.added: list[Place] = []
        self.appended: list[Place] = []  # records like those before them, after the last

    def compare(self, old: Any, new: Any, place: Place) -> None:
        if isinstance(old, dict) and isinstance(new, dict):
            self._mappings(old, new, place)
        elif isinstance(old, list) and isinstance(new, list):
            self._lists(old, new, place)
        elif _text(old) != _text(new):
            renamed = place and "name" in place[-1] and str(old) in self._names and str(new) in self._names
            if not renamed:
                self.lost.append(place)

    def _mappings(self, old: dict[Any, Any], new: dict[Any, Any], place: Place) -> None:
        fresh = [key for key in new if key not in old]
        for key, value in old.items():
            if key in new:
                self.compare(value, new[key], (*place, str(key)))
                continue
            is_case = isinstance(value, dict) and str(key) in self._names
            if is_case and (
                renamed := [k for k in fresh if str(k) in self._names and _text(new[k]) == _text(value)]
            ):
                fresh.remove(renamed[0])
            else:
                self.lost.append((*place, str(key)))
        self.added += [(*place, str(key)) for key in fresh]

    def _lists(self, old: list[Any], new: list[Any], place: Place) -> None:
        texts, at = [_text(item) for item in new], 0
        for position, item in enumerate(old):
            spare = max(0, len(new) - at - (len(old) - position))
            ahead = texts[at : at + spare + 1]
            if (text := _text(item)) in ahead:
                self.added += [(*place, str(n)) for n in range(at, at + ahead.index(text))]
                at += ahead.index(text) + 1
            elif len(new) - at >= len(old) - position:
                self.compare(item, new[at], (*place, str(position)))
                at += 1
            else:
                self.lost.append((*place, str(position)))
        # A further record after the last is free, as a further statement of a test is.
        shapes = [item.keys() for item in old if isinstance(item, dict)]
        for n in range(at, len(new)):
            is_record = isinstance(new[n], dict) and new[n].keys() in shapes
            (self.appended if is_record else self.added).append((*place, str(n)))


def _text(value: Any) -> str:
    """Return the same text for equal values of equal types, whatever the order of their keys."""
    if isinstance(value, dict):
        return "{" + ",".join(sorted(f"{key!r}:{_text(item)}" for key, item in value.items())) + "}"
    return "[" + ",".join(map(_text, value)) + "]" if isinstance(value, list) else repr(value)


def _spelt(place: Place) -> str:
    return f"`{'.'.join(place)}`" if place else "its content"


def _parse(suffix: str, text: str) -> Any:
    if suffix == ".jsonl":
        return [json.loads(line) for line in text.splitlines() if line.strip()]
    if suffix == ".json":
        return json.loads(text)
    if suffix == ".toml":
        return tomli.loads(text)
    return _yaml(text)


def _yaml(text: str) -> list[Any]:
    """Return its documents as plain data. A plugin may define tags, so they are kept and never run."""
    import yaml

    left = MAX_NODES

    def plain(node: yaml.Node) -> Any:
        nonlocal left
        if (left := left - 1) < 0:
            raise ValueError("it is too large once its aliases are expanded")
        if isinstance(node, yaml.MappingNode):
            value: Any = {
                plain(key) if isinstance(key, yaml.ScalarNode) else _text(plain(key)): plain(item)
                for key, item in node.value
            }
        else:
            value = (
                [plain(item) for item in node.value] if isinstance(node, yaml.SequenceNode) else node.value
            )
        if node.tag.endswith((":map", ":seq", ":str")):
            return value
        return f"{value}\0{node.tag}" if isinstance(value, str) else {node.tag: value}

    try:
        return [plain(node) for node in yaml.compose_all(text, yaml.SafeLoader)]
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error
