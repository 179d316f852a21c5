"""Give one locked Go file the new names. A name that may mean something else is left, and fails to compile."""

from collections.abc import Iterator, Sequence

from tree_sitter import Node

from ohx.core.paths import parent
from ohx.formats.syntax.reader import parse, parts, text, walk
from ohx.suites.go.renames.find import Renamed, package_name

_NAMES = ("identifier", "type_identifier", "package_identifier")
# Each kind of expression or type -> the part of it that says where its value comes from.
_ORIGINS = {
    "selector_expression": "operand",
    "call_expression": "function",
    "unary_expression": "operand",
    "index_expression": "operand",
    "composite_literal": "type",
    "generic_type": "type",
    "qualified_type": "package",
    "slice_type": "element",
    "parameter_declaration": "type",
}
_DEEPEST = 12


def rewritten(path: str, content: bytes, packages: Sequence[Renamed]) -> bytes:
    for node, word in reversed(list(_File(path, content, packages).edits())):
        content = content[: node.start_byte] + word.encode() + content[node.end_byte :]
    return content


def example_name(function: str, package: Renamed) -> str:
    """`go vet` fails an example that is named after nothing."""
    if not function.startswith("Example"):
        return function
    first, *rest = function.removeprefix("Example").split("_")
    methods = [package.methods.get(each, each) for each in rest[:1] if each[:1].isupper()]
    return "Example" + "_".join([package.names.get(first, first), *methods, *rest[len(methods) :]])


class _File:
    def __init__(self, path: str, content: bytes, packages: Sequence[Renamed]) -> None:
        self._root = parse(path, content)
        self._nodes = list(walk(self._root))
        self._taken = {text(node) for node in self._nodes if node.type in _NAMES}
        self._by_path = {each.old.path: each for each in packages}
        self._home = next((each for each in packages if each.old.folder == parent(path)), None)
        # The packages whose names need no qualifier here, and the others by their qualifiers.
        is_inside = self._home and package_name(self._root) == self._home.old.name
        self._open = [self._home] if self._home and is_inside else []
        self._imported: dict[str, Renamed] = {}
        self._bare: dict[str, str] = {}
        for spec in (node for node in self._nodes if node.type == "import_spec"):
            alias, package = _field(spec, "name"), self._by_path.get(_field(spec, "path")[1:-1])
            if package and alias == ".":
                self._open.append(package)
            elif package:
                self._imported[alias or package.old.name] = package
                self._bare |= {} if alias else {package.old.name: package.new.name}
        self._bare |= {old: new for each in self._open for old, new in each.names.items()}

    def edits(self) -> Iterator[tuple[Node, str]]:
        for node in self._nodes:
            if node.parent and (word := self._spelling(node, node.parent)) and word != text(node):
                yield node, word

    def _spelling(self, node: Node, above: Node) -> str | None:
        if above.type == "import_spec":
            return self._import(node, above)
        if node.type not in (*_NAMES, "field_identifier"):
            return None
        word, home = text(node), self._home
        if above.type == "package_clause":
            suffix = "_test" if word.endswith("_test") else ""
            return home.new.name + suffix if home else None
        if above.type == "function_declaration":
            return example_name(word, home) if home else None
        if above.type in ("selector_expression", "qualified_type") and node != parts(above)[0]:
            owner = parts(above)[0]
            if (package := self._imported.get(text(owner))) and word in package.names:
                return package.names[word]
            # Were `t.Errorf` to follow a method of that name, a change could turn it into `t.Logf`.
            methods = (each.methods[word] for each in self._by_path.values() if word in each.methods)
            return next((new for new in methods if self._is_of_the_source(owner, _DEEPEST)), None)
        new = self._bare.get(word) if node.type in _NAMES else None
        return None if new in self._taken else new

    def _import(self, node: Node, spec: Node) -> str | None:
        package = self._by_path.get(text(node)[1:-1])
        if package is None:
            return None
        old, new = package.old.name, package.new.name
        keeps_its_name = not _field(spec, "name") and old != new and new in self._taken
        return f'{old} "{package.new.path}"' if keeps_its_name else f'"{package.new.path}"'

    def _is_of_the_source(self, node: Node | None, depth: int) -> bool:
        """Whether the source made this value or declared its type, and so decides what its methods do anyway."""
        if node is None or not depth:
            return False
        if node.type in _ORIGINS:
            return self._is_of_the_source(node.child_by_field_name(_ORIGINS[node.type]), depth - 1)
        if node.type in ("pointer_type", "parenthesized_expression", "parameter_list"):
            return self._is_of_the_source(next(iter(parts(node)), None), depth - 1)
        if origins := list(self._origins(node)):
            return all(self._is_of_the_source(each, depth - 1) for each in origins)
        word = text(node)
        if package := self._imported.get(word):
            return bool(package.old.declarations)  # A test helper has none.
        return any(word in each.old.names(False) for each in self._open)

    def _origins(self, use: Node) -> Iterator[Node | None]:
        """The type or value of each declaration of this name: in the function around it, or at the top of the file."""
        word = text(use)
        for top in parts(self._root):
            if top.type == "function_declaration" and _field(top, "name") == word:
                yield top.child_by_field_name("result")
            is_around = top.start_byte <= use.start_byte < top.end_byte
            for node in walk(top) if is_around or top.type == "var_declaration" else ():
                if node.type in ("var_spec", "parameter_declaration"):
                    names = node.children_by_field_name("name")
                    given = node.child_by_field_name("type") or node.child_by_field_name("value")
                elif node.type in ("short_var_declaration", "range_clause"):
                    names, given = parts(node.child_by_field_name("left")), node.child_by_field_name("right")
                else:
                    continue
                # In `cart := cart.New()`, the right side names something else.
                is_inside = given and given.start_byte <= use.start_byte < given.end_byte
                if word in map(text, names) and not is_inside:
                    yield from parts(given) if given and given.type == "expression_list" else [given]


def _field(node: Node, field: str) -> str:
    return text(node.child_by_field_name(field))
