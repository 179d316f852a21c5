"""One version of a source file: what is new in it, what it spells, and how to rewrite it."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.formats.syntax.reader import language_of, line, parse, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

Value = float | str
NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_NUMBERS = ("number", "int_literal", "float_literal")
_TEXTS = ("string", "template_string", "regex_pattern", "interpreted_string_literal", "raw_string_literal")
_IMPORTS = ("import_statement", "import_spec")
_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")


class Edit(Struct, frozen=True):
    start: int
    end: int
    text: str


class File:
    def __init__(self, path: str, content: bytes, new_lines: frozenset[int] = frozenset()) -> None:
        self.path, self.content, self.new_lines = path, content, new_lines
        self.root = parse(path, content)
        self.is_go = language_of(path) == "go"

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return list(walk(self.root))

    def is_new(self, node: Node) -> bool:
        """Whether any of its lines is."""
        return not self.new_lines.isdisjoint(range(line(node), node.end_point[0] + 2))

    def new_in(self, node: Node) -> list[Node]:
        """Those that begin on a new line."""
        return [each for each in walk(node) if line(each) in self.new_lines]

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """Edits may nest, but none may replace another."""
        pieces, position = [], 0
        for edit in sorted(edits, key=lambda each: (each.start, each.end)):
            pieces += [self.content[position : edit.start], edit.text.encode()]
            position = edit.end
        return b"".join((*pieces, self.content[position:]))


class Site(Struct, frozen=True):
    """A place that an experiment disarms."""

    node: Node
    edits: tuple[Edit, ...]


def around(node: Node, before: str, after: str = ")") -> tuple[Edit, ...]:
    return Edit(node.start_byte, node.start_byte, before), Edit(node.end_byte, node.end_byte, after)


def field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def names_in(node: Node | None) -> list[str]:
    return [text(each) for each in walk(node) if each.type in NAMES] if node else []


def literal(node: Node) -> Value | None:
    if node.type in _NUMBERS:
        digits = text(node).replace("_", "").removesuffix("n")
        try:
            return float(int(digits, 0) if digits[:2].lower() in ("0x", "0o", "0b") else digits)
        except (ValueError, OverflowError):
            return None
    if node.type in _TEXTS and node.parent and node.parent.type not in _IMPORTS:
        return text(node) if node.type == "regex_pattern" else text(node)[1:-1]
    is_key = node.type == "property_identifier" and node.parent and node.parent.type == "pair"
    return text(node) if is_key else None


def words(value: Value) -> set[Value]:
    """The value and each word and number in it, but for zero, one and punctuation, which any code may name."""
    if not isinstance(value, str):
        return set() if abs(value) in (0, 1) else {abs(value)}
    found: set[Value] = {float(word) if word[0].isdigit() else word for word in _WORD.findall(value)}
    return (found | {value}) - {0, 1} if found else set()


def spelt(nodes: Iterable[Node]) -> set[Value]:
    return {word for node in nodes if (value := literal(node)) is not None for word in words(value)}
