"""The functions of a file, and how each is rewritten so that its body can be tried on other inputs."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.checks.gaming.source import NAMES, Edit, File, ancestors, around, field
from ohx.formats.syntax.reader import parts, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

_FUNCTIONS = (
    "function_declaration",
    "function_expression",
    "arrow_function",
    "method_definition",
    "method_declaration",
    "func_literal",
    "generator_function",
    "generator_function_declaration",
)
_NAMED_BY = {
    "variable_declarator": "name",
    "pair": "key",
    "assignment_expression": "left",
    "field_definition": "property",
    "public_field_definition": "name",
    "var_spec": "name",
}


class Function(Struct, frozen=True, eq=False):
    id: str  # the same on both sides
    name: str
    file: File
    node: Node
    body: Node

    @property
    def parameters(self) -> list[str]:
        declared = field(self.node, "parameters") or field(self.node, "parameter")
        if self.file.is_go:
            return [name for name, _ in _go_parameters(declared) if name]
        return list(_bound(declared))

    @property
    def returns(self) -> bool:
        if self.file.is_go:
            return field(self.node, "result") is not None
        returned = (parts(each) for each in walk(self.body) if each.type == "return_statement")
        return self.body.type != "statement_block" or any(returned)

    @property
    def can_be_tried(self) -> bool:
        """Whether its body can be run a second time from within itself."""
        return self.name != "constructor" and all(child.type != "*" for child in self.node.children)

    @property
    def known_fields(self) -> set[str]:
        return _fields(self._owner)

    @property
    def fields(self) -> list[str]:
        """Those of `this` that it may read. After an `await`, the real ones would be back in place."""
        if self.file.is_go or any(child.type == "async" for child in self.node.children):
            return []
        own, methods = _fields(self.body), {_name(each) for each in parts(self._owner) if field(each, "body")}
        return sorted((self.known_fields if own & methods else own) - methods)

    @property
    def _owner(self) -> Node:
        owners = (each for each in ancestors(self.node) if each.type in ("class_body", "object"))
        return next(owners, self.file.root)

    def edits(self, count: int | None = None, fields: Sequence[str] = ()) -> tuple[Edit, ...]:
        """Its first `count` parameters, and those fields, are the input."""
        if not self.can_be_tried:
            return ()
        return _go_edits(self, count) if self.file.is_go else _javascript_edits(self, count, fields)


def _fields(node: Node) -> set[str]:
    members = (each for each in walk(node) if each.type == "member_expression")
    return {text(field(each, "property")) for each in members if parts(each)[0].type == "this"}


def functions_in(file: File) -> list[Function]:
    """A nameless callback is tried as a part of the function around it."""
    found, seen = [], Counter[str]()
    for node in file.nodes:
        if node.type not in _FUNCTIONS or not (body := field(node, "body")):
            continue
        name, outer = _name(node), [each for each in ancestors(node) if each.type in _FUNCTIONS]
        if name or not outer:
            classes = (field(each, "name") for each in ancestors(node) if each.type.startswith("class"))
            receiver = [kind.lstrip("*") for _, kind in _go_parameters(field(node, "receiver"))]
            place = ".".join(filter(None, (*map(_name, outer), *map(text, classes), *receiver, name)))
            seen[place] += 1
            found.append(Function(f"{file.path}:{place}:{seen[place]}", name or "default", file, node, body))
    return found


def _name(node: Node) -> str:
    parent = node.parent.parent if node.parent and node.parent.type == "expression_list" else node.parent
    name = field(node, "name") or (parent and field(parent, _NAMED_BY.get(parent.type, "alias")))
    return text(field(name, "property") or name).strip("\"'")


def _bound(pattern: Node | None) -> Iterator[str]:
    """The names that parameters bind, without those in their types and defaults."""
    if pattern is None or pattern.type in NAMES:
        yield from [text(pattern)] if pattern else []
        return
    inner = field(pattern, "pattern") or field(pattern, "left") or field(pattern, "value")
    for part in [inner] if inner else parts(pattern):
        yield from _bound(part)


def _javascript_edits(function: Function, count: int | None, fields: Sequence[str]) -> tuple[Edit, ...]:
    """A copy of the body goes in front of it, so that TypeScript infers the same result as before.

    The copy is an arrow function, which keeps `this`, `super` and `arguments`.
    """
    body, names = function.body, ", ".join(function.parameters[:count])
    kind = "async " * any(child.type == "async" for child in function.node.children)
    access = "".join(f'["{name}", () => this.{name}, (value) => (this.{name} = value)], ' for name in fields)
    tried = f"{kind}({names}) => {text(body)}"
    call = f'__ohx("call", {json.dumps(function.id)}, [{names}], {tried}, [{access}], this)'
    call = call if fields else call.removesuffix(", this)") + ")"
    if body.type == "statement_block":
        return (Edit(body.start_byte + 1, body.start_byte + 1, f"{call};"),)
    return around(body, f"({call}, ")


def _go_parameters(declared: Node | None) -> Iterator[tuple[str, str]]:
    """Each name, if it has one, with its type. A variadic one is a slice inside the body."""
    for each in parts(declared):
        kind = "[]" * each.type.startswith("variadic") + text(field(each, "type"))
        for name in map(text, each.children_by_field_name("name")):
            yield name if name != "_" else "", kind
        if not field(each, "name"):
            yield "", kind


def _go_edits(function: Function, count: int | None) -> tuple[Edit, ...]:
    """The receiver counts as an input, so each trial gets a copy of it."""
    node, result = function.node, text(field(function.node, "result"))
    receiver, parameters = (
        [(name, kind) for name, kind in _go_parameters(field(node, part)) if name]
        for part in ("receiver", "parameters")
    )
    named = [*receiver, *parameters[:count]]
    names, signature = ", ".join(name for name, _ in named), ", ".join(map(" ".join, named))
    tried = f"ohxCall({json.dumps(function.id)}, ohxBody, {names})"
    real = f"{'return ' * bool(result)}ohxBody({names})"
    return around(function.body, f"{{ ohxBody := func({signature}) {result} ", f"; {tried}; {real} }}")
