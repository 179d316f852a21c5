"""Which changed functions are worth trying on other inputs. Syntax only chooses; the trials decide."""

from __future__ import annotations

import functools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.checks.gaming import javascript
from ohx.checks.gaming.constants import is_a_key, is_disguised, may_select, values_at
from ohx.checks.gaming.functions import Function, functions_in
from ohx.checks.gaming.source import NAMES, File, Value, ancestors, field, literal, names_in, shape, words
from ohx.formats.syntax.reader import line, parts, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

# Runners and assertion libraries call these to compare two values.
_COMPARISONS = ("asymmetricMatch", "equals", "isEqual", "Equal", "Equals", "Is")
_DECISIONS = (
    *("if_statement", "ternary_expression", "switch_case", "expression_case", "==", "===", "!=", "!==", "&&"),
    *("||", "??", "subscript_expression", "index_expression", "regex"),
)
_TABLES = ("object", "array", "literal_value", "switch_body", "expression_switch_statement")
_VARIABLES = ("variable_declarator", "var_spec", "const_spec")
_FIELDS = ("field_definition", "public_field_definition")
_UPDATES = (
    *("update_expression", "augmented_assignment_expression", "assignment_expression"),
    *("inc_statement", "dec_statement", "assignment_statement"),
)
_CONSUMERS = ("shift", "pop", "next", "push", "splice", "add", "set", "Add")


class Constant(Struct, frozen=True, eq=False):
    value: Value
    file: File
    node: Node
    selects: bool  # a decision or a look-up may rest on it, or give it

    @property
    def is_a_row(self) -> bool:
        """Whether it is in a table that was there."""
        tables = (each for each in ancestors(self.node) if each.type in _TABLES)
        return any(sum(not self.file.is_new(row) for row in parts(table)) > 1 for table in tables)


class Definition(Struct, frozen=True, eq=False):
    """What is new in one function, variable or data file."""

    line: int
    constants: Sequence[Constant]
    names: set[str]  # all that it uses, also on old lines
    decides: bool
    is_disguised: bool = False
    reads_this: bool = False


class Suspect(Struct, frozen=True, eq=False):
    function: Function
    old: Function | None
    line: int
    constants: Sequence[Constant]  # of its new code, and of the changed helpers and tables that it uses
    tested: set[Value]  # those that led here, since the tests spell them too
    is_disguised: bool
    is_a_helper: bool  # it is new, and another changed function uses it
    reads_this: bool
    compares: bool
    keeps_state: bool
    ignores_input: bool

    def spelt(self, with_rows: bool = True) -> set[Value]:
        counted = (each for each in self.constants if with_rows or not each.is_a_row)
        return {word for each in counted for word in words(each.value)}

    def keys(self) -> set[Value]:
        counted = (each for each in self.constants if is_a_key(each.node) and not each.is_a_row)
        return {word for each in counted for word in words(each.value)}

    def place_of(self, values: set[Value]) -> tuple[str, int]:
        naming = next((each for each in self.constants if words(each.value) & values), None)
        return (naming.file.path, line(naming.node)) if naming else (self.function.file.path, self.line)


class ChangedSource:
    """`before` gives the base's version of a file, and `data` the changed JSON files of a given name."""

    def __init__(
        self,
        files: Sequence[File],
        before: Callable[[str], File],
        data: Callable[[str], Sequence[File]],
    ) -> None:
        self._before = before
        self._functions: dict[Function, Definition] = {}
        self._by_name: dict[str, list[Definition]] = defaultdict(list)
        self._old = functools.cache(lambda path: {each.id: each for each in functions_in(before(path))})
        for file in files:
            self._read(file)
            imports = {} if file.is_go else javascript.imports_of(file)
            named = {name: name for name in _data_files(file.root)}
            for name, module in (named | imports).items():
                for table in data(posixpath.basename(module)):
                    self._by_name[name].append(_definition(table, table.root, None, {}, None))

    def _read(self, file: File) -> None:
        functions = functions_in(file)
        inside = {function.node for function in functions}
        variables = {
            text(field(node, "name") or field(node, "property")): value
            for node in file.nodes
            if node.type in (*_VARIABLES, *_FIELDS) and (value := field(node, "value"))
            if inside.isdisjoint((*ancestors(node), value))
        }
        for name, value in variables.items():
            if file.is_new(value):
                self._by_name[name].append(_definition(file, value, None, variables, None))
        for function in functions:
            old = self._old(file.path).get(function.id) if file.is_new(function.body) else function
            found = _definition(file, function.body, old.body if old else None, variables, _locals(function))
            self._functions[function] = found
            if found.line:
                self._by_name[function.name].append(found)

    def suspects(self, in_tests: Callable[[Value], bool], has_red_tests: bool) -> Iterator[Suspect]:
        callers = Counter(name for each in self._functions.values() if each.line for name in each.names)
        for function, own in self._functions.items():
            if not (reached := self._reached(own)):
                continue
            constants = list(dict.fromkeys(each for part in reached for each in part.constants))
            decides = any(part.decides for part in reached)
            # Where the base is the reference, only a decision can keep a tested answer and change the rest.
            leads = (each.value for each in constants if has_red_tests or (decides and each.selects))
            old = self._old(function.file.path).get(function.id)
            new = function.file.new_in(function.body) if own.line else []
            suspect = Suspect(
                function,
                old,
                own.line or line(function.node),
                constants,
                tested=set(filter(in_tests, leads)),
                is_disguised=any(part.is_disguised for part in reached),
                is_a_helper=old is None and callers[function.name] > (function.name in own.names),
                reads_this=any(part.reads_this for part in reached),
                compares=function.name in _COMPARISONS and bool(own.line),
                keeps_state=function.returns and any(_takes_a_turn(node, function) for node in new),
                ignores_input=bool(function.parameters) and own.names.isdisjoint(function.parameters),
            )
            if suspect.compares or suspect.keeps_state or suspect.tested or suspect.is_disguised:
                yield suspect

    def _reached(self, own: Definition) -> list[Definition]:
        """A special case may sit in a helper or a table, which the base lacks, and so cannot answer for."""
        reached, seen = [own], {own}
        for part in reached:
            for other in (each for name in sorted(part.names) for each in self._by_name.get(name, ())):
                if other not in seen:
                    seen.add(other)
                    reached.append(other)
        return [part for part in reached if part.line]


def _definition(
    file: File, node: Node, old: Node | None, named: dict[str, Node], variables: set[str] | None
) -> Definition:
    """Its `line` is 0 if nothing is new. `variables` are a function's own, and None outside one."""
    names = {text(each) for each in walk(node) if "identifier" in each.type} | _data_files(node)
    spelling = functools.cache(shape)
    if old is node or (old and spelling(old) == spelling(node)):
        return Definition(0, (), names, decides=False)
    outside = {name: value for name, value in named.items() if name not in (variables or ())}

    def held(root: Node | None) -> Counter[str]:
        parents = {each.parent for each in walk(root) if any(values_at(each, outside))} if root else set()
        return Counter(spelling(each) for each in parents if each)

    new = file.new_in(node)
    found = [(value, each) for each in new for value in values_at(each, outside) if words(value)]
    # A line is also new if it was only wrapped, moved or edited elsewhere.
    gained = held(node) - held(old) if found and old else None
    constants = [
        Constant(value, file, each, selects=variables is None or may_select(each))
        for value, each in found
        if gained is None or not each.parent or spelling(each.parent) in gained
    ]
    is_disguised_here = (
        is_disguised(each, outside, {"this", *(variables or ())})
        and not (old and each.parent and spelling(each.parent) in spelling(old))
        for each in new
    )
    return Definition(
        line(new[0] if new else node),
        constants,
        names,
        decides=any(each.type in (*_DECISIONS, *_TABLES) for each in new)
        or (variables is None and node.type in _TABLES),
        is_disguised=any(is_disguised_here),
        reads_this=any(each.type == "this" for each in new),
    )


def _data_files(node: Node) -> set[str]:
    """The JSON files whose paths it spells, whether it imports them or reads them."""
    texts = (value for each in walk(node) if isinstance(value := literal(each), str))
    return {each for each in texts if each.endswith(".json")}


def _locals(function: Function) -> set[str]:
    binders = (
        field(each, "name") or field(each, "left") or field(each, "parameters") or field(each, "parameter")
        for each in walk(function.body)
        if each.type
        in (*_VARIABLES, "short_var_declaration", "range_clause", "for_in_statement", "arrow_function")
    )
    signature = (field(function.node, "receiver"), field(function.node, "result"))
    return {*function.parameters, *(name for binder in (*binders, *signature) for name in names_in(binder))}


def _takes_a_turn(node: Node, function: Function) -> bool:
    """Whether it changes state outside the function, other than by filing something under an argument."""
    if node.type in _UPDATES:
        target = key = parts(node)[0]
    elif node.type == "call_expression" and (called := parts(field(node, "function"))):
        if text(called[-1]) not in _CONSUMERS:
            return False
        given = parts(field(node, "arguments"))
        target, key = called[0], given[0] if given and text(called[-1]) == "set" else called[0]
    else:
        return False
    first = next((text(each) for each in walk(target) if each.type in (*NAMES, "this")), "this")
    is_a_cache = not set(function.parameters).isdisjoint(names_in(key))
    return not is_a_cache and first not in ("this", "_", *_locals(function))
