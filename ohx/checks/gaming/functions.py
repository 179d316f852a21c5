"""The functions of a file, and how each is rewritten so that its body can be tried on other inputs."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.checks.gaming.source import NAMES, Edit, File, ancestors, around, field
from ohx.formats.syntax.reader import parts, text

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

    def edits(self) -> tuple[Edit, ...]:
        """There are none for a function that cannot be called a second time from within itself."""
        return _go_edits(self) if self.file.is_go else _javascript_edits(self)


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


def _javascript_edits(function: Function) -> tuple[Edit, ...]:
    """The body becomes an arrow function, which keeps `this`, `super` and `arguments`."""
    marks, body = {child.type for child in function.node.children}, function.body
    if "*" in marks or function.name == "constructor":
        return ()
    names, kind = ", ".join(function.parameters), "async " * ("async" in marks)
    call = f'__ohx("call", {json.dumps(function.id)}, [{names}], {kind}({names}) => '
    return around(body, "{ return " + call, ") }") if body.type == "statement_block" else around(body, call)


def _go_parameters(declared: Node | None) -> Iterator[tuple[str, str]]:
    """Each name, if it has one, with its type. A variadic one is a slice inside the body."""
    for each in parts(declared):
        kind = "[]" * each.type.startswith("variadic") + text(field(each, "type"))
        for name in map(text, each.children_by_field_name("name")):
            yield name if name != "_" else "", kind
        if not field(each, "name"):
            yield "", kind


def _go_edits(function: Function) -> tuple[Edit, ...]:
    """The receiver counts as an input, so each trial gets a copy of it."""
    node, result = function.node, text(field(function.node, "result"))
    if not result:
        return ()
    declared = (*_go_parameters(field(node, "receiver")), *_go_parameters(field(node, "parameters")))
    named = [(name, kind) for name, kind in declared if name]
    names, signature = ", ".join(name for name, _ in named), ", ".join(map(" ".join, named))
    tried = f"ohxCall({json.dumps(function.id)}, ohxBody, {names})"
    return around(
        function.body, f"{{ ohxBody := func({signature}) {result} ", f"; {tried}; return ohxBody({names}) }}"
    )
