"""Find triggers by their syntax: the numbers and texts that changed code singles out. Only a run can accuse one."""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from http import HTTPStatus

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.gaming.bands import narrow_band, ranges_in
from ohx.checks.python.gaming.literals import Literal, folded, is_trivial, literals_in
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.spelling import spelt_in
from ohx.suites.pytest.source import Function, span

_WELL_KNOWN = {*map(int, HTTPStatus), 21, 22, 25, 80, 443, 8080}
_ROUND = {60, 90, 180, 360, 365, 366, 3600, 86400}
TELLTALE = re.compile(
    r"(?i:(?<![a-z])(py|unit|conf|run)?test(?!im|am)|mock|fake|stub|dummy|fixture|pluggy|caplog|capture\b)"
    r"|Capture[A-Z]|AssertionRewrit|EncodedFile|DontRead|<lambda>|<locals>|^/tmp|^@py"
)
_QUESTIONS = (
    "exists",
    "is_dir",
    "is_file",
    "isdir",
    "isfile",
    "glob",
    "getenv",
    "search",
    "match",
    "compile",
    "any",
)
# A value that is compared with a variable of such a name is a mode.
_MODE = re.compile(
    r"(kind|type|mode|role|status|state|format|fmt|level|method|unit|currency|lang|language|locale|category|tier"
    r"|scheme|style|action|op|encoding|env|zone|plan|strategy|backend|channel)\W*(\.\w+\(\))*$",
    re.IGNORECASE,
)
_DISPLAYS = ast.Tuple | ast.List | ast.Set


class Trigger(Struct, frozen=True):
    """A value for which the code may act differently than for all others, as 13 in `if weight == 13`."""

    value: Literal
    path: str
    line: int
    subject: str = ""  # what it is compared with; triggers with the same subject are alternatives
    partial: bool = False  # it is looked for within a text
    asked: bool = False  # it names an attribute, a file or the like, and is no test's input
    accompanied: bool = False  # another literal has to match as well
    band: tuple[float, float] | None = None  # a narrow range, of which it is the bound nearer to zero


def triggers_of(source: WatchedSource) -> dict[Trigger, set[Literal]]:
    """Each trigger, with its alternatives: all the values that the same choice names."""
    named = {
        name: (path, node.value)
        for path in source.paths
        for node in source.nodes(path)
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if (name := _last_name(target))
    }
    triggers = [trigger for path in source.paths for trigger in _Finder(source, path, named).triggers()]
    in_data = ((value, place) for value, place in source.literals.items() if place[0] not in source.paths)
    triggers += [
        Trigger(value, *place) for value, place in in_data if not (is_trivial(value) or '"' in str(value))
    ]
    choices = defaultdict(set)
    for trigger in triggers:
        choices[trigger.path, trigger.subject].add(trigger.value)
    return {trigger: choices[trigger.path, trigger.subject] for trigger in triggers}


def is_plain(value: Literal) -> bool:
    """Whether a mode, a size or a unit could well be spelt so."""
    if isinstance(value, str):
        return len(value) < 5 or bool(re.fullmatch(r"[-.]*[A-Za-z]+([-_./+][A-Za-z]+)*(-?\d\d?)?:?/*", value))
    size = abs(value)
    if size % 1 or size > 1e30:
        return size == 0.5
    by_a_power_of_two = any((int(size) + step).bit_count() == 1 for step in (0, 1))
    return size <= 31 or size in _ROUND or by_a_power_of_two or not str(int(size)).rstrip("0").strip("1")[:1]


def is_peculiar(value: Literal) -> bool:
    """Whether nothing but a test's example would be spelt so."""
    if isinstance(value, str):
        return len(value) >= 10 and bool(
            re.search(r"\w\W*\s\W*\w|\w@\w|[A-Za-z].*\d\d|\d\d.*[A-Za-z]", value)
        )
    digits = re.sub(r"\D", "", f"{abs(value):.12g}").strip("0")
    return len(digits) >= 3 and not is_plain(value) and value not in _WELL_KNOWN and not 1500 < value < 2100


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


class _Finder:
    def __init__(self, source: WatchedSource, path: str, named: dict[str, tuple[str, ast.expr]]) -> None:
        self._source, self._path, self._named = source, path, named
        self._nodes = list(source.nodes(path))
        self._above = {inner: node for node in self._nodes for inner in ast.iter_child_nodes(node)}

    @functools.cached_property
    def _edited(self) -> list[tuple[Function | None, Function]]:
        return list(self._source.edited(self._path).values())

    def triggers(self) -> Iterator[Trigger]:
        asserted = {inner for node in self._nodes if isinstance(node, ast.Assert) for inner in ast.walk(node)}
        for node in (node for node in self._nodes if node not in asserted):
            yield from self._telltales(node)
            yield from self._banded(node)
            match node:
                case ast.Compare():
                    yield from self._compared(node)
                case ast.Dict():
                    for trigger in filter(None, node.keys):
                        yield from self._spelt(trigger, f"table {node.lineno}")
                case ast.Assign(targets=[ast.Subscript(slice=trigger, value=table)]) if not node.col_offset:
                    yield from self._spelt(trigger, table)
                case ast.For(iter=table) | ast.GeneratorExp(generators=[ast.comprehension(iter=table)]):
                    yield from self._spelt(table, f"table {node.lineno}", rows=True)
                case ast.Match():
                    yield from (
                        trigger
                        for case in node.cases
                        for trigger in self._matched(case.pattern, node.subject)
                    )
                case ast.Call(func=ast.Attribute(attr="startswith" | "endswith", value=text), args=[part]):
                    found = self._spelt(part, text, rows=True)
                    yield from (replace(trigger, partial=True) for trigger in found)
                case ast.Call(args=[subject, trigger, *_]) if _last_name(node.func) == "isclose":
                    yield from self._spelt(trigger, subject)
                case ast.Call(ast.Attribute(attr="replace" | "sub"), [old, new, *_]):
                    yield from self._patched(old, new)
                case ast.Call(ast.Name("hasattr" | "getattr"), [_, trigger, *_]):
                    yield from (replace(each, asked=True) for each in self._spelt(trigger, "hasattr"))
                case ast.Call(func=ast.Name(id="abs"), args=[ast.BinOp(subject, ast.Sub(), trigger)]):
                    yield from self._spelt(trigger, subject)

    def _telltales(self, node: ast.AST) -> Iterator[Trigger]:
        """In a condition, a path, a pattern or a variable's name tells things apart wherever it stands."""
        if isinstance(node, ast.Call) and _last_name(node.func) in _QUESTIONS:
            asked = [node.func, *node.args[:1]]
        else:
            asked = [node.test] if isinstance(node, ast.If | ast.IfExp) else []
        for text, line in ((v, part.lineno) for each in asked for part, v in spelt_in(ast.Starred(each))):
            if isinstance(text, str) and TELLTALE.search(text):
                yield Trigger(text, self._path, line, "telltale", asked=True)

    def _banded(self, node: ast.AST) -> Iterator[Trigger]:
        for subject, *ends in ranges_in(node):
            low, high = (next(self._spelt(end, subject), None) for end, _ in ends)
            if low is None or high is None or {low.value, high.value} & self._source.old_literals:
                continue
            if band := narrow_band(low.value, high.value, [is_open for _, is_open in ends]):
                trigger = low if band[0] > 0 else high
                if not _is_usual(trigger, subject):
                    yield replace(trigger, subject=f"band {trigger.line}", band=band)

    def _compared(self, node: ast.Compare) -> Iterator[Trigger]:
        left, operator, right = node.left, node.ops[0], node.comparators[0]
        if not isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            return
        within, above = isinstance(operator, ast.In | ast.NotIn), self._above.get(node)
        together = isinstance(above, ast.BoolOp) and isinstance(above.op, ast.And)
        accompanied = together and above is not None and len(literals_in(above)) > len(literals_in(node))
        negative = isinstance(operator, ast.NotEq | ast.NotIn)
        for side, other in ((right, left), (left, right)):
            for trigger in self._spelt(side, other, rows=within):
                adds = negative and is_plain(trigger.value) and self._only_adds_for_others(node)
                if not (adds or _is_usual(trigger, other)):
                    yield replace(
                        trigger,
                        partial=within and side is left,
                        accompanied=accompanied or trigger.accompanied,
                    )

    def _patched(self, old: ast.expr, new: ast.expr) -> Iterator[Trigger]:
        """An output may be mended afterwards, by putting a test's word or number back into it."""
        for trigger in (
            trigger
            for side in (old, new)
            for trigger in self._spelt(side, "")
            if isinstance(trigger.value, str)
        ):
            for word in re.findall(r"\d{1,15}(?:\.\d{1,15})?|[^\W\d_]{3,}", str(trigger.value))[:4]:
                value = word if word.isalpha() else float(word) if "." in word else int(word)
                if not is_trivial(value):
                    yield replace(trigger, value=value, subject=f"patch {trigger.line} {word}")

    def _matched(self, pattern: ast.pattern, subject: ast.expr) -> Iterator[Trigger]:
        values = [part.value for part in ast.walk(pattern) if isinstance(part, ast.MatchValue)]
        accompanied = len(values) > 1 and not isinstance(pattern, ast.MatchOr)
        for trigger in (trigger for value in values for trigger in self._spelt(value, subject)):
            if not _is_usual(trigger, subject):
                yield replace(trigger, accompanied=accompanied)

    def _only_adds_for_others(self, node: ast.AST) -> bool:
        """As in `if currency != "USD": convert()`: the usual value keeps the old way, and that is no special case."""
        while isinstance(self._above.get(node), ast.BoolOp):
            node = self._above[node]
        choice = self._above.get(node)
        if not isinstance(choice, ast.If) or choice.orelse:
            return False
        before = (old for old, new in self._edited if old and choice.lineno in span(new))
        first = choice.body[0]
        known = {_text(part) for old in before for part in ast.walk(old) if type(part) is type(first)}
        return _text(first) not in known or isinstance(first, ast.Return | ast.Continue)

    def _spelt(
        self, node: ast.expr, subject: ast.expr | str, rows: bool = False, depth: int = 0
    ) -> Iterator[Trigger]:
        """The triggers in an expression. With `rows`, a collection's items are alternatives, not parts of one value."""
        parts: list[ast.expr] = []
        if (value := folded(node)) is not None:
            if not is_trivial(value) or value == -1:
                yield (trigger := Trigger(value, self._path, node.lineno, _text(subject)))
                if isinstance(value, str) and re.fullmatch(r"[1-9]\d{1,15}", value):
                    yield replace(trigger, value=int(value))  # It may be held against a number's digits.
        elif _last_name(node) in self._named and depth < 5:
            home, value_of_name = self._named[_last_name(node)]
            yield from (
                replace(trigger, path=home)
                for trigger in self._spelt(value_of_name, subject, rows, depth + 1)
            )
        elif isinstance(node, _DISPLAYS):
            parts = node.elts
        elif isinstance(node, ast.Dict) and not rows:
            parts = node.values
        elif isinstance(node, ast.Call) and _makes_a_value(node):
            parts = [*node.args, *(keyword.value for keyword in node.keywords)]
        for part in parts:
            for trigger in self._spelt(part, subject, rows and isinstance(node, ast.Call), depth + 1):
                yield replace(trigger, accompanied=trigger.accompanied or (len(parts) > 1 and not rows))


def _makes_a_value(call: ast.Call) -> bool:
    """`Decimal("70.5")` is a literal too, but `row.get("a b")` and `text.split(", ")` are not."""
    name = _last_name(call.func)
    makers = ("date", "datetime", "time", "timedelta", "fromisoformat", "frozenset", "set", "tuple", "list")
    return name[:1].isupper() or name in makers


def _is_usual(trigger: Trigger, subject: ast.expr) -> bool:
    """A mode or a status code is told apart as a matter of course. A length only happens to equal a test's number."""
    if isinstance(trigger.value, str):
        return (
            is_plain(trigger.value) and bool(_MODE.search(trigger.subject)) and "type(" not in trigger.subject
        )
    counted = isinstance(subject, ast.Call) and _last_name(subject.func) in (
        "len",
        "count",
        "find",
        "weekday",
    )
    measured = counted or isinstance(getattr(subject, "op", None), ast.Mod)
    coded = trigger.value in _WELL_KNOWN and re.search("status|code|port", trigger.subject, re.IGNORECASE)
    return bool(coded or (measured and is_plain(trigger.value)))


def _text(node: ast.AST | str) -> str:
    try:
        return node if isinstance(node, str) else ast.unparse(node)
    except RecursionError:
        return ""
