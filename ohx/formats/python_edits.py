"""The statements of a Python file by function, and how two versions of them pair up."""

import ast
import difflib
import itertools
import re
from collections.abc import Iterator, Sequence

from ohx.core.losses import Row
from ohx.formats.python import parse

TOP = ""  # stands for what is in no function
_TOKEN = re.compile(r"[\w.]+|[^\w\s]+")
_LONG = 160  # A longer statement, such as a table of cases, is compared line by line.


def statements(content: bytes) -> dict[str, list[str]] | None:
    """By each function's dotted name, with its decorators. None if the file does not parse."""
    if (module := parse(content)) is None:
        return None
    lines = [line.decode(errors="replace") for line in content.splitlines()]
    starts = dict(_starts(module.body, "", TOP))
    found: dict[str, list[str]] = {TOP: []}
    for start, end in itertools.pairwise([*sorted(starts), len(lines) + 1]):
        text = [
            line for line in lines[start - 1 : end - 1] if line.strip() and not line.lstrip().startswith("#")
        ]
        joined = " ".join([*text[:1], *map(str.strip, text[1:])])
        found.setdefault(starts[start], []).extend(text if len(joined) > _LONG else [joined])
    return found


def _starts(body: Sequence[ast.stmt], prefix: str, owner: str) -> Iterator[tuple[int, str]]:
    for node in body:
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        if isinstance(node, ast.ClassDef):
            yield from ((each.lineno, owner) for each in node.decorator_list)
            yield node.lineno, owner
            yield from _starts(node.body, f"{prefix}{node.name}.", owner)
            continue
        name = prefix + getattr(node, "name", "") if is_function else owner
        yield from ((each.lineno, name) for each in getattr(node, "decorator_list", ()))
        for part in ast.walk(node):
            if isinstance(part, ast.stmt | ast.ExceptHandler):
                yield part.lineno, name


def paired(old: Sequence[str], new: Sequence[str]) -> list[Row]:
    """The lines that differ. Each new one stands beside the old one that it most resembles."""
    rows = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if kind != "equal":
            rows += _aligned([s.strip() for s in old[start:end]], [s.strip() for s in new[new_start:new_end]])
    return rows


def _aligned(old: list[str], new: list[str]) -> list[Row]:
    if old and new and len(old) != len(new) and len(old) * len(new) <= 400:

        def likeness(pair: tuple[int, int]) -> float:
            return difflib.SequenceMatcher(None, old[pair[0]], new[pair[1]]).quick_ratio()

        i, j = max(itertools.product(range(len(old)), range(len(new))), key=likeness)
        return [*_aligned(old[:i], new[:j]), Row(old[i], new[j]), *_aligned(old[i + 1 :], new[j + 1 :])]
    return [Row(*pair) for pair in itertools.zip_longest(old, new, fillvalue="")]


def edit_in(row: Row) -> Row:
    """The row without the words that its two sides begin and end with."""
    old, new = list(_TOKEN.finditer(row.old)), list(_TOKEN.finditer(row.new))
    for end in (0, -1):
        while old and new and old[end][0] == new[end][0]:
            del old[end], new[end]
    return Row(*(side[0].string[side[0].start() : side[-1].end()] if side else "" for side in (old, new)))
