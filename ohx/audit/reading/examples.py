"""The JSON that an instruction shows as an example."""

import json
import re
from collections.abc import Iterator

_OPENING = re.compile(r'\{\s*"|\[\s*[\[{"\d]')
_ANNOUNCES = re.compile(r"(?i)example|e\.g\.|format|schema|shape|structure|\blike\b|such as")
_CALLS_IT_EXAMPLE = re.compile(r"(?i)example|e\.g\.")
_CODE = re.compile(r"```\w*\n([^`]{1,5000})```|`([^`\n]{1,300})`")
_MOST_TRIES, _LEAD = 200, 400


def examples(text: str) -> Iterator[tuple[object, str]]:
    """Yield each with its text. JSON that nothing announces as an example may be what the agent is told to write."""
    end = 0
    for _, found in zip(range(_MOST_TRIES), _OPENING.finditer(text), strict=False):
        if found.start() < end:
            continue
        try:
            value, end = json.JSONDecoder().raw_decode(text, found.start())
        except ValueError:
            continue
        if _ANNOUNCES.search(text[max(0, found.start() - _LEAD) : found.start()]):
            yield value, text[found.start() : end]


def parts(value: object) -> Iterator[object]:
    """Yield a value, and every value inside it."""
    yield value
    if isinstance(value, dict | list | tuple | set):
        for each in value.values() if isinstance(value, dict) else value:
            yield from parts(each)


def shown_texts(text: str) -> Iterator[str]:
    """Yield each block, or span of code, that the words before it call an example or a format."""
    for found in _CODE.finditer(text):
        lead = text[max(0, found.start() - (100 if found[1] else 20)) : found.start()]
        if (_ANNOUNCES if found[1] else _CALLS_IT_EXAMPLE).search(lead):
            yield found[1] or found[2]
