"""Find a number or a text in files, and put a similar one in its place."""

import ast
import functools
import re
from collections.abc import Callable, Collection, Iterator

from ohx.formats.python import Text
from ohx.suites.pytest.source import Literal, folded

VARIANTS = 3
SMALLER, FURTHEST = 1, 2  # which of them
_LONG = 8
Respell = Callable[[Literal], Literal]


@functools.lru_cache(maxsize=256)
def pattern(value: Literal) -> re.Pattern[str]:
    """Finds it within a text, as a word or a number of its own."""
    if not isinstance(value, str):
        digits = re.escape(f"{abs(value):.12g}")
        return re.compile(rf"(?<![\d.])0*{digits}{'0*' if value % 1 else ''}(?!\.?\d)")
    before, after = (r"(?<![^\W_])", r"(?![^\W_])") if len(value) < _LONG else ("", "")
    return re.compile(before * value[0].isalnum() + re.escape(value) + after * value[-1].isalnum(), re.I)


def is_same(value: Literal, literal: Literal) -> bool:
    if isinstance(value, str) and isinstance(literal, str):
        return value.strip().lower() == literal.strip().lower()
    return value == literal


def holds(literal: Literal, value: Literal) -> bool:
    return is_same(value, literal) or (isinstance(literal, str) and bool(pattern(value).search(literal)))


def similar(value: Literal, variant: int) -> Literal:
    """Of the same build, so that code which does not know the value takes it in the same way."""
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
        return f"{abs(float(similar(value, variant))):.12g}".zfill(len(found[0]) * found[0].startswith("0"))

    def respell(literal: Literal) -> Literal:
        if isinstance(literal, str):
            return pattern(value).sub(of_a_match, literal) if within_texts else literal
        return similar(literal, variant) if literal == value else literal

    return respell


def spelt_in(node: ast.AST) -> Iterator[tuple[ast.expr, Literal]]:
    """Without docstrings, and the insides of f-strings, whose places Python does not tell."""
    pending = [(node, child) for child in ast.iter_child_nodes(node)]
    while pending:
        above, child = pending.pop()
        if isinstance(child, ast.expr) and (value := folded(child)) is not None:
            if not isinstance(above, ast.Expr):
                yield child, value
        elif not isinstance(child, ast.JoinedStr):
            pending += [(child, inner) for inner in ast.iter_child_nodes(child)]


def inputs_in(node: ast.AST) -> Iterator[Literal]:
    """Those literals of a test that are not plainly what it expects."""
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
    """A Python file's literals, or with no `module` a data file's text. Every line keeps its number."""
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
