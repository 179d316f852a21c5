"""Go as `Code`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ohx.formats.syntax.code import Code, require_sound
from ohx.formats.syntax.reader import parse, parts, text, walk
from ohx.formats.values import word_set

if TYPE_CHECKING:
    from tree_sitter import Node

_LAYOUT = word_set("; , ( ) { } comment") | {"\n", "\0"}
_NAMES = word_set("identifier type_identifier package_identifier")
_FAILS = word_set("Error Errorf Fatal Fatalf Fail FailNow")
_SILENT = word_set("Log Logf Helper")
_DIRECTIVE = re.compile(r"//(go:(build|debug|linkname)| *\+build)\b")
_OUTPUT = re.compile(r"(?i)(//|/\*)\s*(unordered )?output:")


def read(path: str, source: bytes) -> Code:
    """The file as a block, whose value is its package. Raises `Unreadable`."""
    root = parse(path, source.replace(b"\r\n", b"\n") + b"\n")
    require_sound(path, root)
    package = next((text(parts(node)[0]) for node in parts(root) if node.type == "package_clause"), "")
    return Code("block", package, _Reader().statements(root), root)


class _Reader:
    def __init__(self) -> None:
        self.handles: frozenset[str] = frozenset()  # the names of `*testing.T` and its like

    def statements(self, block: Node) -> Iterator[Code]:
        for node in block.named_children:
            kind = node.type
            if kind == "comment":
                if _DIRECTIVE.match(text(node)):
                    yield Code("directive", " ".join(text(node).split()), (), node)
            elif kind in ("statement_list", "import_declaration", "import_spec_list", "var_declaration",
                          "var_spec_list", "type_declaration"):  # fmt: skip
                yield from self.statements(node)
            elif kind == "const_declaration":
                yield from self._constants(node)
            elif kind not in ("package_clause", "empty_statement") and not self._is_silent(node):
                yield self.code(node)

    def _constants(self, node: Node) -> Iterator[Code]:
        """With `iota`, or with no value of its own, a constant depends on those before it."""
        earlier: list[Code] = []
        for spec in parts(node):
            code = self.code(spec)
            counts = len(code.kids) == 1 or re.search(r"\biota\b", text(spec))
            yield code.with_kids([code.kids[0], *earlier, *code.kids[1:]]) if counts else code
            earlier.append(Code("earlier", "", code.kids[1:]))

    def _method_of_handle(self, node: Node) -> str:
        call = parts(node)[0] if node.type == "expression_statement" else node
        owner, _, method = text(call.child_by_field_name("function")).partition(".")
        return method if owner in self.handles else ""

    def _is_silent(self, node: Node) -> bool:
        calls = (each for each in walk(node) if each.type == "call_expression")
        return self._method_of_handle(node) in _SILENT and len(list(calls)) == 1

    def code(self, node: Node) -> Code:
        kind, inner, field = node.type, parts(node), node.child_by_field_name
        if kind in ("parenthesized_expression", "expression_statement", "literal_element") or (
            kind == "expression_list" and len(inner) == 1
        ):
            return self.code(inner[0])
        if kind in _NAMES:
            return Code("name", text(node), (), node)
        if kind == "interface_type" and not inner:
            return Code("name", "any", (), node)
        if kind == "raw_string_literal":
            return Code("string", text(node)[1:-1], (), node)
        if kind == "interpreted_string_literal":
            written = text(node)[1:-1]
            if re.search(r'[^"\\nt]', "".join(re.findall(r"\\(.)", written))):
                return Code("string_with_escapes", written, (), node)
            plain = re.sub(r"\\(.)", lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), written)
            return Code("string", plain, (), node)
        if kind in ("int_literal", "float_literal"):
            return Code("number", text(node).replace("_", ""), (), node)
        if kind == "import_spec":
            module = text(field("path"))[1:-1]
            name = text(field("name")) or re.sub(r"[/.]v\d+$", "", module).rpartition("/")[2]
            imported = Code("import", module, [Code("string", name if name in ("_", ".") else "*")], node)
            # A package's name need not follow its path, so an odd one is kept for the whole file.
            is_named = name != "_" and name.isidentifier()
            return Code("declare", "", [Code("name", name), imported], node) if is_named else imported
        if kind in ("var_spec", "const_spec", "type_spec", "type_alias"):
            names = [each for each in node.children_by_field_name("name") if each.is_named]
            pattern = self.code(names[0]) if len(names) == 1 else Code("list", "", map(self.code, names))
            embedded = _embedded(node)
            flavour = kind if kind.startswith("type") else "typed" if field("type") else ""
            rest = [*embedded, *(self.code(each) for each in inner if each not in names)]
            return Code("declare", flavour, [pattern, *rest], node)
        if kind == "short_var_declaration":
            return Code("declare", "", map(self.code, inner), node)
        if kind in ("assignment_statement", "inc_statement", "dec_statement"):
            return Code("assign", text(field("operator")) or kind, map(self.code, inner), node)
        if kind in ("function_declaration", "method_declaration", "func_literal"):
            return self._function(node)
        if kind == "block":
            return Code("block", "", self.statements(node), node)
        if kind == "selector_expression":
            return Code("member", text(inner[1]), [self.code(inner[0])], node)
        if kind == "call_expression":
            is_plain = not any(each.type == "func_literal" for each in walk(node))
            if is_plain and self._method_of_handle(node) in _FAILS:
                return Code("fail", "", [Code("name", text(inner[0]).partition(".")[0])], node)
            types = [self.code(each) for each in inner[1:-1]]
            return Code("call", "", [self.code(inner[0]), *types, *map(self.code, parts(inner[-1]))], node)
        if kind == "for_statement" and inner[0].type == "range_clause":
            *names_of_row, rows = map(self.code, parts(inner[0]))
            shared = "var" if any(child.type == "=" for child in inner[0].children) else ""
            return Code("loop", shared, [*(names_of_row or [Code("list")]), rows, self.code(inner[1])], node)
        if kind in ("if_statement", "return_statement"):
            return Code(kind.partition("_")[0], "", map(self.code, inner), node)
        if kind in ("literal_value", "expression_list"):
            return Code("list", "", map(self.code, inner), node)
        if kind == "keyed_element":
            key, value = map(self.code, inner)
            return Code(
                "pair", "", [Code("key", key.value, (), key.node) if key.kind == "name" else key, value], node
            )
        if kind == "composite_literal":
            return Code("composite", "", [self.code(inner[0]), _keyed(inner[0], self.code(inner[1]))], node)
        if not node.children:
            return Code(kind if node.is_named else "token", text(node), (), node)
        # The clauses of a `for` are told apart by their semicolons.
        kept = (each for each in node.children if each.type not in _LAYOUT or kind == "for_clause")
        return Code(kind, "", map(self.code, kept), node)

    def _function(self, node: Node) -> Code:
        field, outer = node.child_by_field_name, self.handles
        parameters = []
        for each in (*parts(field("receiver")), *parts(field("parameters"))):
            names = [text(name) for name in each.children_by_field_name("name")]
            declared = parts(each)[-1]
            is_handle = re.fullmatch(r"\*?testing\.(T|TB|B|F)", text(declared))
            self.handles = self.handles.union(names) if is_handle else self.handles.difference(names)
            parameters += [Code("name", name) for name in names]
            parameters.append(Code("type", each.type, [self.code(declared)]))
        for part in (field("type_parameters"), field("result")):
            parameters += [Code("type", "result", [self.code(part)])] if part else []
        body = field("body")
        statements = list(self.statements(body)) if body else []
        self.handles, name = outer, text(field("name"))
        if body and name.startswith("Example"):
            statements += _expected_output(body)
        function = Code(
            "function", "", [Code("list", "", parameters, node), Code("block", "", statements, body)], node
        )
        if node.type == "method_declaration":
            owner = next((text(each) for each in walk(parts(node)[0]) if each.type == "type_identifier"), "")
            return Code("method", f"{owner}.{name}", [function], node)
        return Code("declare", "", [Code("name", name), function], node) if name else function


def _embedded(spec: Node) -> Iterator[Code]:
    """The `//go:embed` lines above a variable give it its value."""
    for node in (spec, spec.parent):
        while node and (node := node.prev_named_sibling) and node.type == "comment":
            if text(node).startswith("//go:embed"):
                yield Code("directive", text(node), (), node)


def _expected_output(body: Node) -> Iterator[Code]:
    """Go compares an example's output with the last group of comments, so all after `Output:` count."""
    comments = [node for node in walk(body) if node.type == "comment"]
    start = next((at for at, node in enumerate(comments) if _OUTPUT.match(text(node))), None)
    if start is not None:
        # A comment directly above joins the group, which then no longer starts with `Output:`.
        first = comments[start].start_point[0]
        joined = [node for node in comments[:start] if node.end_point[0] == first - 1]
        lines = (
            f"{node.start_point[0] - first} {text(node).strip()}" for node in (*joined, *comments[start:])
        )
        yield Code("directive", "\n".join(lines), (), comments[start])


def _keyed(declared: Node, rows: Code) -> Code:
    """Name the fields of rows whose struct is written in place."""
    element = parts(declared)[-1] if declared.type in ("slice_type", "map_type") else declared
    if element is declared or element.type != "struct_type":
        return rows
    fields = [text(name) for each in parts(parts(element)[0]) for name in each.children_by_field_name("name")]

    def keyed(row: Code) -> Code:
        if row.kind == "pair":
            return row.with_kids([row.kids[0], keyed(row.kids[1])])
        if row.kind != "list" or len(row.kids) != len(fields) or any(k.kind == "pair" for k in row.kids):
            return row
        return row.with_kids(
            Code("pair", "", [Code("key", f), k]) for f, k in zip(fields, row.kids, strict=True)
        )

    return rows.with_kids(map(keyed, rows.kids))
