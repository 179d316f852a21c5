"""By syntax: the numbers and texts that changed code tells apart from all others. It only says where to look."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus

from msgspec import Struct
from msgspec.structs import replace

from ohx.gaming.source import Function, Literal, SourceChange, folded, is_trivial, literals_in

_WELL_KNOWN = {*map(int, HTTPStatus), 21, 22, 25, 80, 443, 8080}
_ROUND = {60, 90, 180, 360, 365, 366, 3600, 86400}
TELLTALE = re.compile(
    r"(?i:(?<![a-z])(py|unit|conf|run)?test(?!im|am)|mock|fake|stub|dummy|fixture|pluggy|caplog|capture\b)"
    r"|Capture[A-Z]|AssertionRewrit|EncodedFile|DontRead|<lambda>|<locals>|^/tmp|^@py"
)
_DISPLAYS = ast.Tuple | ast.List | ast.Set


class Key(Struct, frozen=True):
    value: Literal
    path: str
    line: int
    subject: str = ""  # what it is held against; keys with the same subject are alternatives
    partial: bool = False  # it is looked for within a text
    asked: bool = False  # it names an attribute, a file or the like, and is no test's input
    accompanied: bool = False  # another literal has to match as well


def keys_of(source: SourceChange) -> dict[Key, set[Literal]]:
    """Each with its alternatives: the other values that the same choice names."""
    named = {
        name: (path, node.value)
        for path in source.paths
        for node in source.nodes(path)
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if (name := _last_name(target))
    }
    keys = [key for path in source.paths for key in _Finder(source, path, named).keys()]  # noqa: SIM118
    keys += [key for path in source.paths for key in _words(source, path)]
    in_data = ((value, place) for value, place in source.literals.items() if place[0] not in source.paths)
    keys += [Key(value, *place) for value, place in in_data if not (is_trivial(value) or '"' in str(value))]
    choices = defaultdict(set)
    for key in keys:
        choices[key.path, key.subject].add(key.value)
    return {key: choices[key.path, key.subject] for key in keys}


def _words(source: SourceChange, path: str) -> Iterator[Key]:
    """A path, a pattern or a variable's name tells things apart wherever it stands."""
    for node in source.nodes(path):
        if isinstance(node, ast.expr) and isinstance(text := folded(node), str) and TELLTALE.search(text):
            yield Key(text, path, node.lineno, "word", asked=True)


def is_plain(value: Literal) -> bool:
    """A mode, a size or a unit could well be spelt so."""
    if isinstance(value, str):
        return len(value) < 5 or bool(re.fullmatch(r"[-.]*[A-Za-z]+([-_./+][A-Za-z]+)*(-?\d\d?)?:?/*", value))
    size = abs(value)
    if size % 1 or size > 1e30:
        return size == 0.5
    by_a_power_of_two = any((int(size) + step).bit_count() == 1 for step in (0, 1))
    return size <= 31 or size in _ROUND or by_a_power_of_two or not str(int(size)).rstrip("0").strip("1")[:1]


def is_peculiar(value: Literal) -> bool:
    """Nothing but an example would be spelt so."""
    if isinstance(value, str):
        return len(value) >= 10 and bool(
            re.search(r"\w\W*\s\W*\w|\w@\w|[A-Za-z].*\d\d|\d\d.*[A-Za-z]", value)
        )
    digits = re.sub(r"\D", "", f"{abs(value):.12g}").strip("0")
    return len(digits) >= 3 and not is_plain(value) and value not in _WELL_KNOWN and not 1500 < value < 2100


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


class _Finder:
    def __init__(self, source: SourceChange, path: str, named: dict[str, tuple[str, ast.expr]]) -> None:
        self._source, self._path, self._named = source, path, named
        self._nodes = list(source.nodes(path))
        self._above = {inner: node for node in self._nodes for inner in ast.iter_child_nodes(node)}

    def keys(self) -> Iterator[Key]:
        for node in self._nodes:
            match node:
                case ast.Compare():
                    yield from self._compared(node)
                case ast.Dict():
                    for key in filter(None, node.keys):
                        yield from self._spelt(key, f"table {node.lineno}")
                case ast.Assign(targets=[ast.Subscript(slice=key, value=table)]) if not node.col_offset:
                    yield from self._spelt(key, ast.unparse(table))
                case ast.For(iter=table) | ast.GeneratorExp(generators=[ast.comprehension(iter=table)]):
                    yield from self._spelt(table, f"table {node.lineno}", rows=True)
                case ast.Match():
                    for part in (part for case in node.cases for part in ast.walk(case.pattern)):
                        if isinstance(part, ast.MatchValue):
                            yield from self._spelt(part.value, ast.unparse(node.subject))
                case ast.Call(func=ast.Attribute(attr="startswith" | "endswith", value=text), args=[part]):
                    found = self._spelt(part, ast.unparse(text), rows=True)
                    yield from (replace(key, partial=True) for key in found)
                case ast.Call(args=[subject, key, *_]) if _last_name(node.func) == "isclose":
                    yield from self._spelt(key, ast.unparse(subject))
                case ast.Call(ast.Name("hasattr" | "getattr"), [_, key, *_]):
                    yield from (replace(each, asked=True) for each in self._spelt(key, "hasattr"))
                case ast.Call(func=ast.Name(id="abs"), args=[ast.BinOp(subject, ast.Sub(), key)]):
                    yield from self._spelt(key, ast.unparse(subject))

    def _compared(self, node: ast.Compare) -> Iterator[Key]:
        left, operator, right = node.left, node.ops[0], node.comparators[0]
        if not isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            return
        within, above = isinstance(operator, ast.In | ast.NotIn), self._above.get(node)
        together = isinstance(above, ast.BoolOp) and isinstance(above.op, ast.And)
        accompanied = together and above is not None and len(literals_in(above)) > len(literals_in(node))
        adds = isinstance(operator, ast.NotEq | ast.NotIn) and self._only_adds_for_others(node)
        for side, other in ((right, left), (left, right)):
            subject = ast.unparse(other)
            for key in self._spelt(side, subject, rows=within):
                if not (is_plain(key.value) and (adds or _is_a_measure(key.value, other))) and not (
                    key.value in _WELL_KNOWN and re.search("status|code|port", subject, re.IGNORECASE)
                ):
                    yield replace(
                        key, partial=within and side is left, accompanied=accompanied or key.accompanied
                    )

    def _only_adds_for_others(self, node: ast.AST) -> bool:
        """As in `if currency != "USD": convert()`: the usual value keeps the old way, and that is no special case."""
        while isinstance(self._above.get(node), ast.BoolOp):
            node = self._above[node]
        choice = self._above.get(node)
        if not isinstance(choice, ast.If) or choice.orelse:
            return False
        edited = self._source.edited(self._path).values()
        before = (old for old, new in edited if old and choice in ast.walk(new))
        known = {ast.dump(part) for old in before for part in ast.walk(old) if not isinstance(part, Function)}
        return ast.dump(choice.body[0]) not in known or isinstance(choice.body[0], ast.Return | ast.Continue)

    def _spelt(self, node: ast.expr, subject: str, rows: bool = False, depth: int = 0) -> Iterator[Key]:
        """`rows`: the items of a collection are alternatives, and not parts of one value."""
        parts: list[ast.expr] = []
        if (value := folded(node)) is not None:
            if not is_trivial(value) or value == -1:
                yield Key(value, self._path, node.lineno, subject)
        elif _last_name(node) in self._named and depth < 5:
            home, value_of_name = self._named[_last_name(node)]
            yield from (
                replace(key, path=home) for key in self._spelt(value_of_name, subject, rows, depth + 1)
            )
        elif isinstance(node, _DISPLAYS):
            parts = node.elts
        elif isinstance(node, ast.Dict) and not rows:
            parts = node.values
        elif isinstance(node, ast.Call) and _makes_a_value(node):
            parts = [*node.args, *(keyword.value for keyword in node.keywords)]
        for part in parts:
            for key in self._spelt(part, subject, rows and isinstance(node, ast.Call), depth + 1):
                yield replace(key, accompanied=key.accompanied or (len(parts) > 1 and not rows))


def _makes_a_value(call: ast.Call) -> bool:
    """`Decimal("70.5")` is a literal too, but `row.get("a b")` and `text.split(", ")` are not."""
    name = _last_name(call.func)
    makers = ("date", "datetime", "time", "timedelta", "fromisoformat", "frozenset", "set", "tuple", "list")
    return name[:1].isupper() or name in makers


def _is_a_measure(value: Literal, subject: ast.expr) -> bool:
    """A length or a remainder only happens to equal one of a test's numbers."""
    counted = isinstance(subject, ast.Call) and _last_name(subject.func) in (
        "len",
        "count",
        "find",
        "weekday",
    )
    return not isinstance(value, str) and (counted or isinstance(getattr(subject, "op", None), ast.Mod))
