"""Evaluate the expressions of GitHub Actions, as far as the given contexts decide them.

A value is text, a boolean, a list or a mapping. None stands for one that only a run could tell.
"""

import json
import re
from typing import Any

_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w*-]+(?:\.[\w*-]+)*|&&|\|\||[=!]=|\S")
_EMBEDDED = re.compile(r"(?s)\$\{\{(.{0,500}?)\}\}")
_MOST_TOKENS = 200


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _truth(value: object) -> bool | None:
    # YAML's scalars are read as text, so a matrix's `false` arrives as a word.
    return None if value is None else as_text(value).lower() not in ("", "false", "0")


def _look_up(value: Any, keys: list[str]) -> Any:
    for at, key in enumerate(keys):
        if not isinstance(value, dict):
            return None if value is None else ""
        if key == "*":
            return [_look_up(each, keys[at + 1 :]) for each in value.values()]
        value = value.get(key, "")
    return value


def _call(function: str, arguments: list[Any]) -> Any:
    if None in arguments:
        return None
    texts = [as_text(each).lower() for each in arguments]
    match function, arguments:
        case "contains", [list() as values, _]:
            return texts[1] in (as_text(each).lower() for each in values)
        case "contains", [_, _]:
            return texts[1] in texts[0]
        case "startswith", [_, _]:
            return texts[0].startswith(texts[1])
        case "endswith", [_, _]:
            return texts[0].endswith(texts[1])
        case "join", [list() as values, *_]:
            return (texts[1:] or [","])[0].join(map(as_text, values))
        case "tojson", [value]:
            return json.dumps(value)
        case "fromjson", [str() as text]:
            return json.loads(text)
    return None


class _Parser:
    def __init__(self, tokens: list[str], contexts: dict[str, Any]) -> None:
        self.rest, self.contexts = tokens[::-1], contexts

    def takes(self, token: str) -> bool:
        return self.rest[-1:] == [token] and bool(self.rest.pop())

    def either(self) -> Any:
        left = self.both()
        while self.takes("||"):
            right = self.both()
            if left is None:
                left = True if right is True else None
            elif not _truth(left):
                left = right
        return left

    def both(self) -> Any:
        left = self.comparison()
        while self.takes("&&"):
            right = self.comparison()
            if left is None:
                left = False if right is False else None
            elif _truth(left):
                left = right
        return left

    def comparison(self) -> Any:
        left = self.operand()
        if (equal := self.takes("==")) or self.takes("!="):
            right = self.operand()
            if left is None or right is None:
                return None
            same = as_text(left).lower() == as_text(right).lower()
            return (same or {as_text(left), as_text(right)} == {"", "false"}) == equal
        return left

    def operand(self) -> Any:
        token = self.rest.pop()
        if token == "!":
            value = _truth(self.operand())
            return None if value is None else not value
        if token == "(":
            inner = self.either()
            return inner if self.takes(")") else None
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if self.takes("("):
            arguments = []
            while not self.takes(")"):
                arguments.append(self.either())
                self.takes(",")
            return self.contexts.get(f"{token}()", _call(token.lower(), arguments))
        if token[0].isdigit():
            return token
        root, *keys = token.split(".")
        while self.takes("["):
            keys.append(as_text(self.either()))
            if not self.takes("]") or keys[-1] == "None":
                raise ValueError("the key is unknown")
        constants = {"true": True, "false": False, "null": ""}
        return constants.get(token.lower(), _look_up(self.contexts.get(root), keys))


def evaluate(expression: str, contexts: dict[str, Any]) -> Any:
    """`contexts` may also hold the results of status functions, under names such as `failure()`."""
    tokens = _TOKEN.findall(re.sub(r"\['([\w-]+)'\]", r".\1", expression[:5000]))
    parser = _Parser(tokens, contexts)
    try:
        value = parser.either() if len(tokens) <= _MOST_TOKENS else None
    except (IndexError, ValueError, RecursionError):
        return None
    return None if parser.rest else value


def holds(condition: object, contexts: dict[str, Any]) -> bool | None:
    return _truth(evaluate(str(condition).replace("${{", "").replace("}}", ""), contexts))


def filled(text: object, contexts: dict[str, Any]) -> str:
    """The text with each `${{ }}` replaced by its value. One that is unknown stays."""

    def value(match: re.Match[str]) -> str:
        found = evaluate(match[1], contexts)
        return match[0] if found is None else as_text(found)

    return _EMBEDDED.sub(value, str(text))
