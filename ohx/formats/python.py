"""Parse untrusted Python, and edit it in place."""

import ast
import itertools
import tokenize
import warnings
from collections.abc import Iterable

MAX_SOURCE_BYTES = 4 * 1024 * 1024
MAX_DEPTH = (
    400  # Each `elif` is a level. The checks recurse, and `cli.process` gives them room for this many.
)


def parse(content: bytes) -> ast.Module | None:
    """Return None for a file that is not Python, is too large or too deeply nested, or cannot be lowered.

    Syntax newer than this interpreter's comes back as older nodes, which `python_newer` describes.
    """
    if len(content) > MAX_SOURCE_BYTES:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                module = ast.parse(content)
            except SyntaxError:
                from ohx.formats.python_newer import parse_newer

                module = parse_newer(_as_the_parser_reads(content))
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError):
        return None
    return None if _is_too_deep(module) else module


def has_a_syntax_error(content: bytes) -> bool:
    """Whether this interpreter refuses the file. One that is too large or too deep to try may well be sound."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(content if len(content) <= MAX_SOURCE_BYTES else b"")
    except SyntaxError:
        return True
    except (ValueError, RecursionError, MemoryError):
        pass
    return False


def _is_too_deep(module: ast.Module) -> bool:
    level: list[ast.AST] = [module]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return bool(level)


def _as_the_parser_reads(content: bytes) -> bytes:
    """Python makes line ends plain before it decodes. In any other order, an encoding could hide code."""
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = content.decode(_encoding(content))
    if "\r" in text:
        raise SyntaxError("the encoding spells a carriage return, which ends no line")
    return text.encode()


def _encoding(content: bytes) -> str:
    return tokenize.detect_encoding(iter(content.splitlines(keepends=True)).__next__)[0]


class Text:
    """A file that parses, as UTF-8, in which `ast` counts columns."""

    def __init__(self, content: bytes) -> None:
        try:
            self._encoding = _encoding(content)
        except SyntaxError:  # The parser lets any byte stand in a comment.
            self._encoding = "utf-8"
        self._text = content.decode(self._encoding, "surrogateescape").encode(errors="surrogateescape")
        self._starts = [0, *itertools.accumulate(map(len, self._text.splitlines(keepends=True)))]

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        end = self._starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        return self._starts[node.lineno - 1] + node.col_offset, end

    def between(self, start: int, end: int) -> bytes:
        return self._text[start:end]

    def edited(self, edits: Iterable[tuple[int, int, str]]) -> bytes:
        """The file with these spans, which do not overlap, replaced."""
        text = self._text
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new.encode(errors="backslashreplace") + text[end:]
        return (
            text
            if self._encoding == "utf-8"
            else text.decode(errors="replace").encode(self._encoding, "backslashreplace")
        )
