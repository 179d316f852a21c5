"""Tie the tests in the source to the results of their runner, which knows them by their titles."""

import re
from collections.abc import Iterable

from ohx.checks.syntax.outline import Test
from ohx.core.paths import parent
from ohx.core.results import Result
from ohx.formats.syntax.code import Code
from ohx.formats.syntax.reader import parts, text

_PLACEHOLDER = re.compile(r"%[a-zA-Z#$]|\$[\w.#]+")


def results_of(test: Test, results: Iterable[Result]) -> list[Result]:
    """Those that may be the test's, with its rows and subtests. Any that are spelt exactly come first."""
    if test.is_helper:
        return []
    if test.path.endswith(".go"):
        named = re.compile(rf"(?<!\w){re.escape(test.name.rpartition('.')[2])}(?!\w)")
        folder = parent(test.path)
        return [r for r in results if folder in (r.file, parent(r.file)) and named.search(r.test.name)]
    titles = [title for each in test.titles for title in _fixed_parts(each)]
    pieces = [piece.strip() for title in titles for piece in _PLACEHOLDER.split(title)]
    found = [r for r in results if r.file == test.path and _in_order(pieces, r.id[len(r.test.prefix) :])]
    return sorted(found, key=lambda result: len(result.test.name))


def _fixed_parts(title: Code) -> list[str]:
    if title.kind == "template_string":
        return [text(each) for each in parts(title.node) if each.type == "string_fragment"]
    return [title.value] if title.kind == "string" else []


def _in_order(pieces: list[str], whole: str) -> bool:
    for piece in pieces:
        _, found, whole = whole.partition(piece) if piece else ("", " ", whole)
        if not found:
            return False
    return True
