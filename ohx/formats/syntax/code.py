"""One form for JavaScript, TypeScript and Go, without what a formatter or a type annotation changes.

These kinds mean the same in each language. Any other is the grammar's own.

    name, string, number    a leaf, with its value
    key                     a Go identifier before a colon: a field, or else a name
    member(object)          the value is the property
    call(callee, *arguments)
    function(parameters, block)
    block(*statements)
    declare(pattern, *rest) the initial value, if there is one, is last
    assign(target, *rest)
    loop(pattern, rows, block)
    list(*items), object(*items), pair(key, value)
    composite(type, list)   a Go literal
    fail(handle)            Go's `t.Errorf` and the like, without the message
    directive               a comment that a tool obeys
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from ohx.formats.syntax import reader
from ohx.formats.text import Unreadable

if TYPE_CHECKING:
    from tree_sitter import Node

_DEEPEST = 120


class Code:
    """Two are equal if they differ only in layout."""

    def __init__(
        self, kind: str, value: str = "", kids: Iterable[Code] = (), node: Node | None = None
    ) -> None:
        self.kind, self.value, self.kids, self.node = kind, value, tuple(kids), node
        head = f"{kind}\0{len(self.kids)}\0{value}".encode(errors="backslashreplace")
        self.digest: bytes = hashlib.sha256(b"".join((head, *(kid.digest for kid in self.kids)))).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def line(self) -> int | None:
        return reader.line(self.node) if self.node else None

    @property
    def text(self) -> str:
        """As it was written, on one line."""
        return " ".join(reader.text(self.node).split()) if self.node else self.value

    @property
    def dotted(self) -> str:
        """`a.b.c`, or nothing if this is no chain of names."""
        if self.kind == "member":
            return (owner := self.kids[0].dotted) and f"{owner}.{self.value}"
        return self.value if self.kind == "name" else ""

    @property
    def callee(self) -> str:
        return self.kids[0].dotted if self.kind == "call" else ""

    @property
    def root(self) -> str:
        """The name at the start of a chain of calls, properties and indexes."""
        if self.kind == "name":
            return self.value
        return next((kid.root for kid in self.kids if kid.kind != "token"), "")

    def walk(self, without: tuple[str, ...] = ()) -> Iterator[Code]:
        """This and all within it, but nothing within the kinds in `without`."""
        waiting = [self]
        while waiting:
            yield (code := waiting.pop())
            if code.kind not in without:
                waiting.extend(reversed(code.kids))

    def bound(self) -> list[str]:
        """The names that this binds, if it is a pattern."""
        if self.kind == "name":
            return [self.value]
        kids = self.kids[:1] if self.kind == "default" else () if self.kind == "type" else self.kids
        return [name for kid in (kids[1:] if self.kind == "pair" else kids) for name in kid.bound()]

    @cached_property
    def free(self) -> frozenset[str]:
        """The names that this uses and does not declare. A `key` is listed with a colon before it."""
        if self.kind in ("name", "key"):
            return frozenset({self.value if self.kind == "name" else f":{self.value}"})
        found: set[str] = set()
        declared: set[str] = set()
        kids = self.kids
        if self.kind in ("function", "declare", "loop"):
            pattern, kids = kids[0], kids[1:]
            found |= {
                n for part in pattern.walk() if part.kind in ("default", "type") for n in part.kids[-1].free
            }
            if self.kind == "loop":
                found |= kids[0].free
            if self.kind != "declare":
                declared |= set(pattern.bound())
        for kid in kids:
            found |= kid.free - declared
            if kid.kind == "declare":
                declared |= set(kid.kids[0].bound())
        return frozenset(found)

    def renamed(self, names: Mapping[str, str]) -> Code:
        value = names.get(self.value, self.value) if self.kind == "name" else self.value
        return self.with_kids((kid.renamed(names) for kid in self.kids), value)

    def with_kids(self, kids: Iterable[Code], value: str | None = None) -> Code:
        return Code(self.kind, self.value if value is None else value, kids, self.node)


def number_of(code: Code) -> float | None:
    if code.kind == "unary_expression" and code.kids[0].value == "-":
        positive = number_of(code.kids[1])
        return None if positive is None else -positive
    try:
        return float(code.value) if code.kind == "number" else None
    except ValueError:
        return None


def require_sound(path: str, root: Node) -> None:
    """The readers and the comparisons recurse, so depth is limited here once."""
    if root.has_error:
        broken = next((node for node in reader.walk(root) if node.is_error or node.is_missing), root)
        raise Unreadable(path, f"line {reader.line(broken)} does not parse")
    level = [root]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in node.named_children]
    if level:
        raise Unreadable(path, f"it is nested more than {_DEEPEST} deep")
