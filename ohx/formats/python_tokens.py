"""Split Python of any version into nested tokens.

`tokenize` knows only the strings of the interpreter that runs it, and Python 3.12 changed where an f-string ends.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

_TOKEN = re.compile(
    rb"(?P<blank>[ \t\f]+|\\\n|#[^\n]*)"
    rb"|(?P<prefix>[bft]r|r[bft]|[bftru]|)(?P<quote>'''|\"\"\"|'|\")"
    rb"|[\w\x80-\xff]+|\*\*|[=!<>]=|.|\Z",
    re.DOTALL | re.IGNORECASE,
)
_CLOSING = {b"(": b")", b"[": b"]", b"{": b"}"}


class Token(Struct):
    """A word, an operator, a string, or a pair of brackets. Offsets count bytes."""

    text: bytes  # of a pair of brackets, the opening one; of a string, its prefix and opening quote
    start: int
    end: int
    inner: Sequence["Token"] = ()
    parts: Sequence["Literal | Field"] | None = None  # None unless it is a string


class Literal(Struct):
    """A stretch of a string's own text, spelt as a plain string with one space added at its end."""

    spelling: bytes
    start: int
    end: int


class Field(Struct):
    """A replacement field of an f-string or a t-string."""

    expression: Sequence[Token]
    echo: bytes  # what `{x = }` prints before the value
    conversion: bytes
    format_spec: Sequence["Literal | Field"] | None
    start: int
    end: int


def tokens_of(source: bytes) -> list[Token]:
    """Take UTF-8 with plain line ends. Raise SyntaxError where a string or a bracket is left open."""
    return _until(source, 0, b"")[0]


def _until(source: bytes, position: int, *stops: bytes) -> tuple[list[Token], Token]:
    """Return the tokens before the first of `stops` outside brackets, and that stop. b"" is the file's end."""
    tokens: list[Token] = []
    while found := _TOKEN.match(source, position):
        token = Token(found[0], *found.span())
        if token.text in stops:
            return tokens, token
        if not token.text:
            break
        if found["quote"]:
            token.parts, token.end = _string(source, token.end, found["prefix"].lower(), found["quote"])
        elif token.text in _CLOSING:
            token.inner, closing = _until(source, token.end, _CLOSING[token.text])
            token.end = closing.end
        if not found["blank"] and (token.text != b"\n" or b"" in stops):
            tokens.append(token)
        position = token.end
    raise SyntaxError("a bracket is never closed")


def _string(
    source: bytes, position: int, prefix: bytes, quote: bytes, in_format_spec: bool = False
) -> tuple[list[Literal | Field], int]:
    """Return the parts of a string, or of a field's format spec, and the offset after its end."""
    if not prefix.strip(b"bru"):
        marks = rb"\\.|"
    elif b"r" in prefix:
        marks = rb"\\[^{}]|[{}]|"
    else:
        marks = rb"\\N\{[\w -]*\}|\\[^{}]|[{}]|"
    next_mark = re.compile(marks + quote, re.DOTALL).search
    parts: list[Literal | Field] = []
    start = position
    while mark := next_mark(source, position):
        position = mark.end()
        if mark[0].startswith(b"\\"):
            continue
        doubled = mark[0] != quote and source.startswith(mark[0], position)
        escaped = doubled and not in_format_spec
        end = position if escaped else mark.start()
        # The added space keeps a last backslash or quote from joining the closing quote.
        spelling = prefix.strip(b"ft") + quote + source[start:end] + b" " + quote
        parts.append(Literal(spelling, start, end))
        if mark[0] == (b"}" if in_format_spec else quote):
            return parts, position
        if escaped:
            position += 1
        elif mark[0] == b"{" and not doubled:  # Versions of Python disagree about `{{` in a format spec.
            parts.append(field := _field(source, position, prefix, quote))
            position = field.end
        else:
            break
        start = position
    raise SyntaxError("a string is malformed")


def _field(source: bytes, start: int, prefix: bytes, quote: bytes) -> Field:
    expression, stop = _until(source, start, b"!", b":", b"}")
    echo, conversion, format_spec = b"", b"", None
    if expression and expression[-1].text == b"=":
        expression, echo = expression[:-1], source[start : stop.start]
        if b"#" in echo and b"\n" in echo:
            raise SyntaxError("versions of Python disagree about how a comment is echoed")
    if stop.text == b"!":
        letters, stop = _until(source, stop.end, b":", b"}")
        conversion = b"".join(letter.text for letter in letters)
        if conversion not in (b"r", b"s", b"a"):
            raise SyntaxError("a conversion is unknown")
    end = stop.end
    if stop.text == b":":
        format_spec, end = _string(source, end, prefix, quote, in_format_spec=True)
    elif echo and not conversion:
        conversion = b"r"
    return Field(expression, echo, conversion, format_spec, start - 1, end)
