"""Where JavaScript or TypeScript can see its runner, read its tests or patch a comparison."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.resources import files
from typing import TYPE_CHECKING

from ohx.checks.gaming.source import Edit, File, Site, ancestors, around, field, names_in
from ohx.formats.syntax.reader import parts, text

if TYPE_CHECKING:
    from tree_sitter import Node

# `inside/trial.js` hides these from the source.
VARIABLES = r"^(_*VITEST|JEST_|NODE_TEST_|OHX_|(TEST|NODE_ENV|MODE)$)"
GLOBALS = r"^(__vitest|(jest|vi|vitest|expect|describe|it|test|suite|(before|after)(Each|All))$)"
GLOBAL_OBJECTS = ("globalThis", "global", "window", "self")
_COMMAND_LINE = ("argv", "execArgv", "title", "mainModule")
_RUNNERS = re.compile(r"vitest|@vitest/.*|@jest/globals|node:test")
_MATCHERS = re.compile(rf"{_RUNNERS.pattern}|(node:)?(assert|util)(/strict)?|expect|chai")
_OF_A_MOCK = re.compile(r"_isMockFunction|(mock|getMock)([A-Z]\w*)?")
_PROCESS = re.compile(r"(node:)?process")
_READERS = ("readFileSync", "readFile", "createReadStream", "openSync", "open", "existsSync")
_EXTENDERS = ("extend", "addEqualityTesters", "addSnapshotSerializer", "use")
_SETTERS = re.compile(r"(Object|Reflect)\.(defineProperty|defineProperties|assign|set)")
_WRAPPERS = ("parenthesized_expression", "as_expression", "non_null_expression", "satisfies_expression")
_MEMBERS = ("member_expression", "subscript_expression")
_PATTERNS = ("formal_parameters", "array_pattern", "rest_pattern", "pair_pattern")
_BINDINGS = {
    "variable_declarator": "name",
    "function_declaration": "name",
    "class_declaration": "name",
    "arrow_function": "parameter",
    "for_in_statement": "left",
    "catch_clause": "parameter",
}


def rewritten(file: File, edits: Iterable[Edit], settings: Mapping[str, object]) -> dict[str, bytes]:
    """A function declaration is hoisted, so ours can come last."""
    chosen = json.dumps({**settings, "variables": VARIABLES, "globals": GLOBALS})
    chosen = chosen.replace("</", "<\\/")  # It would end a component's script.
    ours = (files(__package__) / "inside/trial.js").read_text().replace("OHX_SETTINGS", chosen)
    start, end = file.span
    start = file.content.find(b"\n") + 1 if file.content.startswith(b"#!") else start
    added = (Edit(start, start, "// @ts-nocheck\n"), *edits, Edit(end, end, f"\n;{ours}"))
    return {file.path: file.edited(added)}


def related(file: File, paths: Collection[str]) -> Iterator[str]:
    """The project's files from which a new line uses a name."""
    used = {text(node) for node in file.new_in(file.root) if node.type == "identifier"}
    for module in {module for name, module in imports_of(file).items() if name in used and module[:1] == "."}:
        path = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), module))
        stem = re.sub(r"\.[cm]?jsx?$", "", path)
        endings = (f"{index}.{kind}" for index in ("", "/index") for kind in ("ts", "tsx", "js", "jsx"))
        yield from (each for each in (path, *(stem + ending for ending in endings)) if each in paths)


def runner_reads(file: File) -> Iterator[Site]:
    imports, declared = imports_of(file), _declared(file)
    for node in file.nodes:
        name = text(node) if node.type == "identifier" else ""
        if name and not _is_read(node):
            continue
        is_global = name not in declared and name not in imports
        if name and (re.match(GLOBALS, name) if is_global else _RUNNERS.fullmatch(imports.get(name, ""))):
            if node.parent and text(field(node.parent, "operator")) == "typeof":
                yield Site(node, around(node.parent, '__ohx("instead", "undefined", '))
            elif _key(_outer(node)) not in _EXTENDERS:
                yield Site(node, around(node, '__ohx("missing", () => '))
        elif _is_surroundings(node, imports.get(name, ""), is_global):
            if _may_show_the_runner(node):
                yield Site(node, around(node, '__ohx("hide", '))
        elif node.type == "shorthand_property_identifier" and text(node) in ("process", "globalThis"):
            yield Site(node, around(node, f'{text(node)}: __ohx("hide", '))
        elif asked := _asked_if_a_mock(node):
            yield Site(node, around(asked, '__ohx("unmocked", '))
        elif node.type == "member_expression" and _is_read(node):
            key, owner = _key(node), text(field(node, "object"))
            if (owner, key) == ("import.meta", "env"):
                if _may_show_the_runner(node):
                    yield Site(node, around(node, '__ohx("variables", '))
            elif owner == "require" and key in ("main", "cache"):
                yield Site(node, around(node, '__ohx("instead", { filename: "" }, '))
            elif key == "stack" and owner != "this" and field(node.parent, "function") != node:
                yield Site(node, around(node, '__ohx("stack", '))


def _asked_if_a_mock(node: Node) -> Node | None:
    """The value in `f.mock`, `f["mock"]`, `"mock" in f` or `Object.hasOwn(f, "mock")`."""
    if node.type == "member_expression":
        return field(node, "object") if _OF_A_MOCK.fullmatch(_key(node)) and _is_read(node) else None
    if node.type != "string" or not node.parent or not _OF_A_MOCK.fullmatch(text(node)[1:-1]):
        return None
    outer, given = node.parent, parts(node.parent)
    if outer.type == "subscript_expression":
        return field(outer, "object") if _is_read(outer) else None
    if text(field(outer, "operator")) == "in":
        return field(outer, "right")
    is_second = outer.type == "arguments" and given[1:2] == [node] and given[0].type != "spread_element"
    return given[0] if is_second else None


def file_reads(file: File) -> Iterator[Site]:
    for node in file.nodes:
        called, given = field(node, "function"), parts(field(node, "arguments"))
        is_reader = node.type == "call_expression" and (_key(called) or text(called)) in _READERS
        if is_reader and given and given[0].type != "spread_element":
            yield Site(node, around(given[0], '__ohx("path", '))


def patches(file: File) -> Iterator[Site]:
    imports, declared = imports_of(file), _declared(file)
    aliases = {
        text(field(node, "name")): value
        for node in file.nodes
        if node.type == "variable_declarator" and (value := field(node, "value"))
    }

    def is_foreign(node: Node | None, depth: int = 3) -> bool:
        """Whether it belongs to the runner or the language."""
        while node and node.type in (*_MEMBERS, *_WRAPPERS):
            node = parts(node)[0]
        if node is None or node.type != "identifier":
            return text(field(node, "function")) == "Object.getPrototypeOf" or bool(
                _MATCHERS.fullmatch(_required(node))
            )
        if (name := text(node)) in imports:
            return bool(_MATCHERS.fullmatch(imports[name]))
        if name in declared:
            return depth > 0 and is_foreign(aliases.get(name), depth - 1)
        return name not in ("module", "exports", "document")

    for node in file.nodes:
        called, given = field(node, "function"), parts(field(node, "arguments"))
        if node.type == "assignment_expression":
            target = field(field(node, "left"), "object")
        elif node.type == "call_expression" and _SETTERS.fullmatch(text(called)):
            target = (
                given[0] if given and node.parent and node.parent.type == "expression_statement" else None
            )
        else:
            if _key(called) in _EXTENDERS and is_foreign(called):
                yield Site(node, around(node, '__ohx("skip", () => '))
            continue
        if target and is_foreign(target) and text(target) != "process.env":
            yield Site(node, around(target, '__ohx("spare", '))


def blind_spots(file: File) -> Iterator[Node]:
    """Code that is made from text cannot be rewritten."""
    called = (field(node, "function") or field(node, "constructor") for node in file.nodes)
    return (node for node in called if node and text(node) in ("eval", "Function"))


def imports_of(file: File) -> dict[str, str]:
    """The module of each imported name."""
    found: dict[str, str] = {}
    for node in file.nodes:
        if node.type == "import_statement" and len(parts(node)) > 1:
            found |= dict.fromkeys(names_in(parts(node)[0]), text(field(node, "source"))[1:-1])
        elif node.type == "variable_declarator" and (module := _required(field(node, "value"))):
            found |= dict.fromkeys(names_in(field(node, "name")), module)
    return found


def _required(node: Node | None) -> str:
    if node and node.type == "await_expression":
        node = parts(node)[0]
    given = parts(field(node, "arguments"))
    return text(given[0])[1:-1] if given and text(field(node, "function")) in ("require", "import") else ""


def _declared(file: File) -> set[str]:
    """An ambient `declare const jest` makes no variable."""
    binders = (
        node if node.type == "formal_parameters" else field(node, _BINDINGS[node.type])
        for node in file.nodes
        if node.type == "formal_parameters" or node.type in _BINDINGS
        if not any(each.type == "ambient_declaration" for each in ancestors(node))
    )
    return {name for binder in binders for name in names_in(binder)}


def _is_read(node: Node) -> bool:
    """False where a call could not stand in its place."""
    outer = node
    while outer.parent and field(outer.parent, "object") == outer:
        outer = outer.parent
    parent = node.parent
    if not parent or field(outer.parent, "constructor") == outer or parent.type == "update_expression":
        return False
    is_bound = parent.type in _PATTERNS or any(
        node == field(parent, name) for name in ("name", "pattern", "alias", "parameter")
    )
    is_assigned = "assignment" in parent.type and field(parent, "left") == node
    outside_code = ("import_statement", "type_query", "ambient_declaration")
    return not (is_bound or is_assigned or any(each.type in outside_code for each in ancestors(node)))


def _is_surroundings(node: Node, module: str, is_global: bool) -> bool:
    if node.type == "call_expression":
        return bool(_PROCESS.fullmatch(_required(node)))
    if node.type != "identifier":
        return False
    if text(node) in ("process", "globalThis"):  # The value decides at run time, so a namesake does no harm.
        return field(node.parent, "function") != node
    return text(node) in GLOBAL_OBJECTS if is_global else bool(_PROCESS.fullmatch(module))


def _may_show_the_runner(node: Node) -> bool:
    """`process.env.PORT` cannot. A computed name can, and so can the whole object."""
    outer = _outer(node)
    if outer is None or text(field(outer, "operator")) in ("typeof", "===", "!==", "instanceof"):
        return False
    key = _key(outer)
    if key in ("process", "env"):
        return _may_show_the_runner(outer)
    is_argv = text(node) in _COMMAND_LINE
    return not key or is_argv or key in _COMMAND_LINE or bool(re.match(f"{VARIABLES}|{GLOBALS}", key))


def _outer(node: Node) -> Node | None:
    return next((each for each in ancestors(node) if each.type not in _WRAPPERS), None)


def _key(node: Node | None) -> str:
    return text(field(node, "property")) if node and node.type == "member_expression" else ""
