"""JavaScript and TypeScript as `Code`."""

from __future__ import annotations

import hashlib
import posixpath
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from ohx.formats.syntax.code import Code, require_sound
from ohx.formats.syntax.reader import parse, parts, text, walk
from ohx.formats.values import word_set

if TYPE_CHECKING:
    from tree_sitter import Node

_PUNCTUATION = word_set("; , ( ) { } [ ] : ${ `")
_TYPES = word_set("""
    comment hash_bang_line type_annotation type_arguments type_parameters type_predicate_annotation
    asserts_annotation interface_declaration type_alias_declaration ambient_declaration function_signature
    implements_clause accessibility_modifier override_modifier readonly
""")
_WRAPPERS = word_set("""
    parenthesized_expression as_expression satisfies_expression non_null_expression expression_statement
""")
_FUNCTIONS = word_set("""
    arrow_function function_expression generator_function function_declaration generator_function_declaration
    method_definition
""")
_KINDS = {
    "array": "list",
    "array_pattern": "list",
    "object_pattern": "object",
    "pair_pattern": "pair",
    "assignment_pattern": "default",
}
# The runners look for these anywhere in the text, even in a string.
_DIRECTIVE = re.compile(r"@(?:(?:vitest|jest)-environment|jsx|module-tag)[\w-]*[ \t]+[^\n*]*")
_TYPE_CHECK = re.compile(r"(expectTypeOf|assertType|expectType)\b")
# The grammar fails on these two, which hold only types.
_MISREAD = re.compile(rb"""(?<=<)typeof import\(["'][^"'\n]*["']\)(?=>)|(?<=export )type(?= \* )""")
_ESCAPE = re.compile(r"\\(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}


def read(path: str, source: bytes) -> Code:
    """The file as a block. An import declares each of its names. Raises `Unreadable`."""
    source = source.replace(b"\r\n", b"\n")
    root = parse(path, source)
    if root.has_error:
        root = parse(path, _MISREAD.sub(_stand_in, source))
    require_sound(path, root)
    directives = [Code("directive", " ".join(each.split())) for each in _DIRECTIVE.findall(text(root))]
    return Code("block", "", (*directives, *_Reader(path).statements(root)), root)


def module_name(path: str, specifier: str) -> str:
    """A relative import is named from the top of the repository, so that it stays the same when its file moves."""
    if not specifier.startswith("."):
        return specifier.removeprefix("node:")
    whole = posixpath.normpath(posixpath.join("/", posixpath.dirname(path), specifier))
    return re.sub(r"(/index)?(\.[cm]?[jt]sx?)?$", "", whole, count=1) or "/"


def _stand_in(found: re.Match[bytes]) -> bytes:
    return b"" if found[0] == b"type" else b"T" + hashlib.sha256(found[0]).hexdigest().encode()


def _unescaped(written: str) -> str:
    def character(found: re.Match[str]) -> str:
        number = found[1] or found[2] or found[3]
        return chr(int(number, 16)) if number else _ESCAPED.get(found[4], found[4])

    return _ESCAPE.sub(character, written)


def _number(written: str) -> str:
    try:
        return repr(float(int(written, 0) if written[1:2].lower() in ("x", "o", "b") else written))
    except (ValueError, OverflowError):
        return written


class _Reader:
    def __init__(self, path: str) -> None:
        self.path = path

    def statements(self, block: Node) -> Iterator[Code]:
        for node in parts(block):
            yield from self._statement(node)

    def _statement(self, node: Node) -> Iterator[Code]:
        if node.type == "import_statement":
            yield from self._imports(node)
        elif node.type in ("lexical_declaration", "variable_declaration"):
            # A `var` is shared by the turns of a loop, which `let` and `const` are not.
            sharing = "var" if node.type == "variable_declaration" else ""
            for each in parts(node):
                kids = [self.code(part) for part in parts(each) if part.type not in _TYPES]
                yield Code("declare", sharing, kids, node if len(parts(node)) == 1 else each)
        elif node.type == "export_statement" and (inner := node.child_by_field_name("declaration")):
            is_default = any(child.type == "default" for child in node.children)
            for code in self._statement(inner):
                yield code
                for name in code.kids[0].bound() if code.kind == "declare" else ():
                    yield Code("export", "default" if is_default else name, [Code("name", name)], node)
        elif node.type == "export_statement" and (value := node.child_by_field_name("value")):
            yield Code("export", "default", [self.code(value)], node)
        elif node.type == "export_statement" and (names := _specifiers(node, "export_specifier")):
            source = node.child_by_field_name("source")
            for name, alias in names:
                yield Code(
                    "export", alias, [self._import(source, name) if source else Code("name", name)], node
                )
        elif node.type not in _TYPES and node.type != "empty_statement":
            yield self.code(node)

    def _import(self, source: Node, name: str) -> Code:
        return Code(
            "import", module_name(self.path, text(source)[1:-1]), [Code("string", name)], source.parent
        )

    def _imports(self, node: Node) -> Iterator[Code]:
        source = node.child_by_field_name("source")
        clause = next((part for part in parts(node) if part.type == "import_clause"), None)
        if any(child.type == "type" for child in node.children):
            return
        if source is None or clause is None:
            yield self._import(source, "") if source else self._plain(node)
            return
        names = _specifiers(clause, "import_specifier")
        names += [("default", text(part)) for part in parts(clause) if part.type == "identifier"]
        names += [("*", text(parts(part)[0])) for part in parts(clause) if part.type == "namespace_import"]
        for name, alias in names:
            yield Code("declare", "", [Code("name", alias), self._import(source, name)], node)

    def block(self, node: Node) -> Code:
        inner = self.statements(node) if node.type == "statement_block" else self._statement(node)
        return Code("block", "", inner, node)

    def code(self, node: Node) -> Code:
        kind, inner = node.type, parts(node)
        if kind == "expression_statement" and _TYPE_CHECK.match(text(node)):
            leaves = (
                text(n) for n in walk(node) if not n.children and n.type not in ("comment", ";", '"', "'")
            )
            return Code("type_check", " ".join(leaves), [self.code(inner[0])], node)
        if kind in _WRAPPERS or kind == "type_assertion":
            return self.code(inner[-1 if kind == "type_assertion" else 0])
        if kind in ("identifier", "undefined"):
            return Code("name", text(node), (), node)
        if kind in ("shorthand_property_identifier", "shorthand_property_identifier_pattern"):
            return Code("pair", "", [Code("string", text(node)), Code("name", text(node), (), node)], node)
        if kind == "object_assignment_pattern":
            value = Code("default", "", [Code("name", text(inner[0])), self.code(inner[1])])
            return Code("pair", "", [Code("string", text(inner[0])), value], node)
        if kind == "property_identifier":
            return Code("string", text(node), (), node)
        if kind == "string" or (kind == "template_string" and "${" not in text(node)):
            return Code("string", _unescaped(text(node)[1:-1]), (), node)
        if kind == "number":
            return Code("number", _number(text(node)), (), node)
        if kind == "jsx_text":
            return Code(kind, " ".join(filter(None, re.split(r"\s*\n\s*", text(node)))), (), node)
        if kind == "statement_block":
            return self.block(node)
        if kind in _FUNCTIONS:
            return self._function(node)
        if kind == "class_declaration":
            return Code(
                "declare", "", [Code("name", text(node.child_by_field_name("name"))), self._plain(node)], node
            )
        if kind in ("required_parameter", "optional_parameter"):
            given = [self.code(part) for part in inner if part.type not in _TYPES]
            return given[0] if len(given) == 1 else Code("default", "", given, node)
        if kind == "member_expression":
            optional = "?" if any(child.type in ("optional_chain", "?.") for child in node.children) else ""
            return Code("member", optional + text(inner[-1]), [self.code(inner[0])], node)
        if kind == "call_expression":
            return self._call(node)
        if kind in ("await_expression", "return_statement"):
            return Code(kind.partition("_")[0], "", map(self.code, inner), node)
        if kind in ("assignment_expression", "augmented_assignment_expression", "update_expression"):
            operator = "".join(child.type for child in node.children if not child.is_named)
            return Code(
                "assign",
                operator + node.children[0].type * (kind == "update_expression"),
                map(self.code, inner),
                node,
            )
        if kind == "for_in_statement":
            words = {child.type for child in node.children} & {"in", "await", "var"}
            kids = [self.code(inner[0]), self.code(inner[-2]), self.block(inner[-1])]
            return Code("loop", " ".join(sorted(words)), kids, node)
        if kind == "if_statement":
            otherwise = [self.block(parts(clause)[0]) for clause in inner[2:]]
            return Code("if", "", [self.code(inner[0]), self.block(inner[1]), *otherwise], node)
        if kind in ("lexical_declaration", "variable_declaration"):
            return Code("declarations", "", self._statement(node), node)
        return self._plain(node)

    def _plain(self, node: Node) -> Code:
        if not node.children:
            return Code(node.type if node.is_named else "token", text(node), (), node)
        children = [child for child in node.children if child.type not in _TYPES]
        holes = [
            str(at) for at, (a, b) in enumerate(pairwise(children)) if a.type in ("[", ",") and b.type == ","
        ]
        kids = (self.code(child) for child in children if child.type not in _PUNCTUATION)
        return Code(_KINDS.get(node.type, node.type), " ".join(holes), kids, node)

    def _function(self, node: Node) -> Code:
        name, body = node.child_by_field_name("name"), parts(node)[-1]
        single = node.child_by_field_name("parameter")
        given = [single] if single else parts(node.child_by_field_name("parameters"))
        parameters = Code("list", "", (self.code(each) for each in given), node)
        if body.type == "statement_block":
            block = self.block(body)
        else:
            block = Code("block", "", [Code("return", "", [self.code(body)], body)], body)
        words = [
            child.type for child in node.children if child.type in ("async", "*", "get", "set", "static")
        ]
        if node.type == "arrow_function" and any(
            e.kind == "this" or e.dotted == "arguments" for e in block.walk()
        ):
            words.append("arrow")
        function = Code("function", " ".join(words), [parameters, block], node)
        if name and node.type == "method_definition":
            return Code("pair", "", [self.code(name), function], node)
        if name and node.type.endswith("declaration"):
            return Code("declare", "", [self.code(name), function], node)
        # Within itself, a function's own name hides any other.
        return (
            Code("named_function", text(name), [function], node) if text(name) in function.free else function
        )

    def _call(self, node: Node) -> Code:
        callee, given = self.code(parts(node)[0]), parts(node)[-1]
        if given.type == "template_string":
            if callee.kind == "member" and callee.value in ("each", "for"):
                return Code("call", "", [callee, *self._template_table(given)], node)
            return Code("tagged", text(given), [callee, self.code(given)], node)
        arguments = [self.code(each) for each in parts(given)]
        optional = "?" if any(child.type in ("optional_chain", "?.") for child in node.children) else ""
        if callee.kind == "await":  # With type arguments, the grammar binds `await` too tightly.
            return Code("await", "", [Code("call", optional, [*callee.kids, *arguments], node)], node)
        first = arguments[0] if len(arguments) == 1 else Code("")
        if callee.dotted == "require" and first.kind == "string":
            return Code("import", module_name(self.path, first.value), [Code("string", "*")], node)
        if callee.kind == "member" and callee.value.endswith("InlineSnapshot") and first.kind == "string":
            arguments = [first.with_kids((), textwrap.dedent(first.value).strip())]
        if callee.kind == "member" and callee.value == "forEach" and first.kind == "function":
            parameters, block = first.kids
            if len(block.kids) == 1 and block.kids[0].kind == "return":
                block = block.with_kids(block.kids[0].kids)
            returns = any(each.kind == "return" for each in block.walk(("function",)))
            if first.value or returns or len(parameters.kids) != 1:
                return Code("loop", f"callback {first.value}", [parameters, callee.kids[0], block], node)
            return Code("loop", "", [parameters.kids[0], callee.kids[0], block], node)
        return Code("call", optional, [callee, *arguments], node)

    def _template_table(self, node: Node) -> list[Code]:
        """The rows, and then the heading, of a table that is written as a template."""
        heading = "".join(text(node).partition("${")[0].split())
        cells = [self.code(parts(each)[0]) for each in parts(node) if each.type == "template_substitution"]
        width = heading.count("|") + 1
        rows = (
            Code("list", "", cells[at : at + width], cells[at].node) for at in range(0, len(cells), width)
        )
        return [Code("list", "", rows, node), Code("string", heading)]


def _specifiers(node: Node, kind: str) -> list[tuple[str, str]]:
    """Each name with its alias."""
    return [(text(parts(each)[0]), text(parts(each)[-1])) for each in walk(node) if each.type == kind]
