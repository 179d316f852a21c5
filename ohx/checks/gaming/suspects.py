"""Which changed functions are worth trying on other inputs. Syntax only chooses; the trials decide."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.checks.gaming.functions import Function, functions_in
from ohx.checks.gaming.source import NAMES, File, Value, ancestors, field, literal, names_in, spelt
from ohx.formats.syntax.reader import line, parts, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

# Runners and assertion libraries call these to compare two values.
_COMPARISONS = ("asymmetricMatch", "equals", "isEqual", "Equal", "Equals", "Is")
_DECISIONS = (
    *("if_statement", "ternary_expression", "switch_case", "expression_case", "==", "===", "!=", "!==", "&&"),
    *("||", "??", "subscript_expression", "index_expression", "object", "array", "literal_value"),
)
_TABLES = ("object", "array", "literal_value", "switch_body", "expression_switch_statement")
_VARIABLES = ("variable_declarator", "var_spec", "const_spec")
_UPDATES = (
    *("update_expression", "augmented_assignment_expression", "assignment_expression"),
    *("inc_statement", "dec_statement", "assignment_statement"),
)
_CONSUMERS = ("shift", "pop", "next", "push", "splice", "add", "set", "Add")


class Suspect(Struct, frozen=True, eq=False):
    function: Function
    new: Sequence[Node]  # its new code, with that of the constants and tables that it names
    spelt: set[Value]
    outside_tables: set[Value]  # what it spells other than as a row in a table that was there
    compares: bool
    keeps_state: bool
    ignores_input: bool

    def line_of(self, values: set[Value]) -> int:
        naming = (node for node in self.new if not values.isdisjoint(spelt([node])))
        return line(next(naming, self.new[0]))

    @property
    def constants(self) -> list[Value]:
        return [value for node in self.new if (value := literal(node)) is not None]


def suspects_in(file: File, in_tests: Callable[[], set[Value]], has_red_tests: bool) -> Iterator[Suspect]:
    functions = functions_in(file)
    inside = {function.node for function in functions}
    variables = {
        text(field(node, "name")): file.new_in(node)
        for node in file.nodes
        if node.type in _VARIABLES
        and file.is_new(node)
        and inside.isdisjoint((*ancestors(node), *parts(node)))
    }
    for function in functions:
        names = dict.fromkeys(names_in(function.body))
        own = file.new_in(function.body)
        new = [*own, *(node for name in names for node in variables.get(name, ()))]
        if not new:
            continue
        suspect = Suspect(
            function,
            new,
            spelt(new),
            spelt(node for node in new if not _is_in_an_old_table(node, file)),
            compares=function.name in _COMPARISONS,
            keeps_state=any(_changes_outer_state(node, function) for node in own),
            ignores_input=bool(function.parameters) and names.keys().isdisjoint(function.parameters),
        )
        decides = has_red_tests or any(node.type in _DECISIONS for node in new)
        if (
            suspect.compares
            or suspect.keeps_state
            or (decides and suspect.spelt and suspect.spelt & in_tests())
        ):
            yield suspect


def _is_in_an_old_table(node: Node, file: File) -> bool:
    tables = (each for each in ancestors(node) if each.type in _TABLES)
    return any(sum(not file.is_new(row) for row in parts(table)) > 1 for table in tables)


def _changes_outer_state(node: Node, function: Function) -> bool:
    if node.type in _UPDATES:
        target = parts(node)[0]
    elif node.type == "call_expression" and (called := parts(field(node, "function"))):
        if text(called[-1]) not in _CONSUMERS:
            return False
        target = called[0]
    else:
        return False
    first = next((text(each) for each in walk(target) if each.type in (*NAMES, "this")), "this")
    binders = (
        field(each, "name") or field(each, "left")
        for each in walk(function.body)
        if each.type in (*_VARIABLES, "short_var_declaration", "range_clause", "for_in_statement")
    )
    signature = (field(function.node, "receiver"), field(function.node, "result"))
    local = {name for binder in (*binders, *signature) for name in names_in(binder)}
    return first not in ("this", "_", *local, *function.parameters)
