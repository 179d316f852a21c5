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
COMPONENTS = (".vue", ".svelte")
_SCRIPT = re.compile(rb"""<script\b(?:[^>"']|"[^"]*"|'[^']*')*>(.*?)</script""", re.DOTALL)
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
        self.is_go = language_of(path) == "go"
        self.code, self.span = content, (0, len(content))  # Our helper goes at the end of the span.
        if path.endswith(COMPONENTS):
            self._keep_the_scripts()
        self.root = parse(path if language_of(path) else f"{path}.ts", self.code)

    def _keep_the_scripts(self) -> None:
        """The markup is blanked out, so that every position stays the same."""
        code, scripts = bytearray(re.sub(rb"[^\n]", b" ", self.content)), list(_SCRIPT.finditer(self.content))
        for script in scripts:
            code[script.start(1) : script.end(1)] = script[1]
        # Of two scripts, the one that runs for each instance sees the other's names.
        for script in scripts:
            tag = self.content[script.start() : script.start(1)]
            if (
                script is scripts[0]
                or b"module" in tag
                or (b"setup" not in tag and self.path.endswith(".vue"))
            ):
                self.span = script.span(1)
        self.code = bytes(code)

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


def shape(node: Node) -> str:
    """Its tokens, without what a formatter may change."""
    leaves = (text(each) for each in walk(node) if not each.child_count and each.type != "comment")
    return " ".join(leaf for leaf in leaves if leaf not in ("'", '"', ";", ","))


def is_a_title(node: Node) -> bool:
    """Whether it is the sentence in `test("...", () => {})`."""
    if node.type not in _TEXTS or not node.parent or not node.parent.type.startswith("argument"):
        return False
    given = node.parent.named_children
    return given[0] == node and "func" in given[-1].type and " " in text(node)


def literal(node: Node) -> Value | None:
    if node.type in _NUMBERS:
        digits = text(node).replace("_", "").removesuffix("n")
        try:
            return float(int(digits, 0) if digits[:2].lower() in ("0x", "0o", "0b") else digits)
        except (ValueError, OverflowError):
            return None
    if node.type in _TEXTS and node.parent and node.parent.type not in _IMPORTS:
        return text(node) if node.type == "regex_pattern" else text(node)[1:-1]
    if node.type == "jsx_text":
        return text(node).strip()
    is_key = node.type == "property_identifier" and node.parent and node.parent.type == "pair"
    return text(node) if is_key else None


def words(value: Value) -> set[Value]:
    """The value and each word and number in it, but for zero, one and punctuation, which any code may name."""
    if not isinstance(value, str):
        return set() if abs(value) in (0, 1) else {abs(value)}
    value = value.casefold()
    found: set[Value] = {float(word) if word[0].isdecimal() else word for word in set(_WORD.findall(value))}
    return (found | {value}) - {0, 1} if found else set()


def spelt(nodes: Iterable[Node]) -> set[Value]:
    return {word for node in nodes if (value := literal(node)) is not None for word in words(value)}
