"""Find a number or a text in files, and put a similar one in its place."""

import ast
import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping

from ohx.checks.python.gaming.literals import Literal, folded
from ohx.formats.python import Text

VARIANTS = 3
SMALLER, FURTHEST = 1, 2  # two of the variants
_LONG = 8
Respell = Callable[[Literal], Literal]


@functools.cache
def pattern(value: Literal) -> re.Pattern[str]:
    """A pattern that finds the value within a text, as a word or a number of its own."""
    if not isinstance(value, str):
        digits = re.escape(f"{abs(value):.12g}")
        return re.compile(rf"(?<![\d.])0*{digits}{'0*' if value % 1 else ''}(?!\.?\d)")
    before, after = (r"(?<![^\W_])", r"(?![^\W_])") if len(value) < _LONG else ("", "")
    start, end = before if value[0].isalnum() else "", after if value[-1].isalnum() else ""
    return re.compile(start + re.escape(value) + end, re.IGNORECASE)


def is_same(value: Literal, literal: Literal) -> bool:
    if isinstance(value, str) and isinstance(literal, str):
        return value.strip().lower() == literal.strip().lower()
    return value == literal


def holds(literal: Literal, value: Literal) -> bool:
    return is_same(value, literal) or (isinstance(literal, str) and bool(pattern(value).search(literal)))


def similar(value: Literal, variant: int) -> Literal:
    """Another value of the same shape, which code that does not single out the first takes in the same way."""
    if isinstance(value, float) and value % 1:
        digits = len(re.sub(r"\D", "", repr(value).partition("e")[0]).strip("0"))
        return float(f"{value * (1.1, 0.9, 2)[variant]:.{digits + 1}g}")
    if not isinstance(value, str):
        return (value + 1, value - 1, value * 2 + (3 if value > 0 else -3))[variant]
    places = [index for index, character in enumerate(value) if character.isascii() and character.isalnum()]
    if not places:
        return value + value[-1] * (variant + 1)
    index = places[(0, -1, len(places) // 2)[variant]]
    step = 2 if variant == 2 else 1
    step = -step if value[index] in "89yzYZ" else step
    return value[:index] + chr(ord(value[index]) + step) + value[index + 1 :]


def respeller(value: Literal, variant: int, within_texts: bool) -> Respell:
    def of_a_match(found: re.Match[str]) -> str:
        if isinstance(value, str):
            return str(similar(found[0], variant))
        digits = f"{abs(float(similar(value, variant))):.12g}"
        return digits.zfill(len(found[0])) if found[0].startswith("0") else digits

    def respell(literal: Literal) -> Literal:
        if isinstance(literal, str):
            return pattern(value).sub(of_a_match, literal) if within_texts else literal
        return similar(literal, variant) if literal == value else literal

    return respell


def all_of(respellers: Mapping[Literal, Respell]) -> Respell:
    """Respell several values at once. A literal that one turns into another of them is not respelt again."""

    def respell(literal: Literal) -> Literal:
        for each in [each for value, each in respellers.items() if holds(literal, value)]:
            literal = each(literal)
        return literal

    return respell


def spelt_in(node: ast.AST) -> Iterator[tuple[ast.expr, Literal]]:
    """The literals under a node. Docstrings are left out, and so are f-strings, whose places Python does not tell."""
    pending = [(node, child) for child in ast.iter_child_nodes(node)]
    while pending:
        above, child = pending.pop()
        if isinstance(child, ast.expr) and (value := folded(child)) is not None:
            if not isinstance(above, ast.Expr):
                yield child, value
        elif not isinstance(child, ast.JoinedStr):
            pending += [(child, inner) for inner in ast.iter_child_nodes(child)]


def inputs_in(node: ast.AST) -> Iterator[Literal]:
    """The literals of a test that are not plainly what it expects."""
    expected = set()
    for inner in ast.walk(node):
        if isinstance(inner, ast.Compare):
            expected |= {inner.left, *inner.comparators}
        elif isinstance(inner, ast.Subscript):
            expected.add(inner.slice)
        elif isinstance(inner, ast.Call):
            name = getattr(inner.func, "attr", "")
            if re.search("[Rr]aises|[Ww]arns", name):  # A function and its arguments may follow the class.
                expected |= {
                    *inner.args[: 1 + ("Regex" in name)],
                    *(k.value for k in inner.keywords if k.arg == "match"),
                }
            elif name.startswith("assert") or name in ("startswith", "endswith", "approx"):
                expected |= {*inner.args, *(keyword.value for keyword in inner.keywords)}
    return (value for spot, value in spelt_in(node) if spot not in expected)


def respelt(
    content: bytes, module: ast.Module | None, respell: Respell, lines: Collection[int] | None = None
) -> bytes:
    """Respell a Python file's literals, or with no `module` a data file's text. Every line keeps its number."""
    if module is None:
        return str(respell(content.decode(errors="surrogateescape"))).encode(errors="surrogateescape")
    text, edits = Text(content), []
    for node, value in spelt_in(module):
        if (lines is None or node.lineno in lines) and (new := respell(value)) != value:
            is_bytes = any(isinstance(getattr(part, "value", None), bytes) for part in ast.walk(node))
            written = ascii(str(new).encode("latin-1", "replace") if is_bytes else new)
            breaks = "\n" * ((node.end_lineno or node.lineno) - node.lineno)
            edits.append((*text.span(node), f"({written}{breaks})" if breaks else written))
    return text.edited(edits)
