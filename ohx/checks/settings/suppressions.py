"""The comments and decorators in a Python file that silence a checker, each with the statement that it belongs to."""

import io
import re
import tokenize
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ohx.formats.text import Unreadable

_TYPE_CHECKERS = ("mypy", "pyright", "ty", "pyrefly")
_CODES = r"(?:\[(?P<codes>[^\]]*)\])?"
_NOQA = r"noqa(?:\s*:\s*(?P<codes>[a-z]+\d+(?:[,\s]+[a-z]+\d+)*))?"
# The kind, whether it covers more than a statement, the checkers that obey it, and its spelling.
_KINDS = (
    ("noqa", True, ("ruff", "flake8"), r"(?:ruff|flake8)\s*[:=]\s*" + _NOQA),
    ("noqa", True, ("ruff",), r"ruff\s*:\s*(?:disable|file-ignore)" + _CODES),
    ("noqa", False, ("ruff", "flake8"), _NOQA),
    ("noqa", False, ("ruff",), r"ruff\s*:\s*ignore" + _CODES),
    ("type", False, _TYPE_CHECKERS, r"type\s*:\s*ignore\b\s*" + _CODES),
    ("pyright", False, ("pyright",), r"pyright\s*:\s*ignore\b\s*" + _CODES),
    (
        "pyright",
        True,
        ("pyright",),
        r"pyright\s*:\s*(?P<codes>basic|standard|.*=\s*(?:false|none|warning|information).*)",
    ),
    (
        "mypy",
        True,
        ("mypy",),
        r"mypy\s*:\s*(?P<codes>.*(?:ignore[-_]|\ballow[-_]|disable[-_]|no[-_](?!implicit)|=\s*false).*)",
    ),
    ("cover", False, ("coverage",), r"pragma[:\s]?\s*no\s*cover"),
    ("branch", False, ("coverage",), r"pragma[:\s]?\s*no\s*branch"),
    ("pylint", False, ("pylint",), r"pylint\s*:\s*(?:disable(?:-next)?\s*=\s*(?P<codes>[\w, -]+)|skip-file)"),
    ("nosec", False, ("bandit",), r"nosec\b"),
    ("nosonar", False, ("Sonar",), r"nosonar\b"),
    ("skipcq", False, ("DeepSource",), r"skipcq\b"),
    ("ty", False, ("ty",), r"ty\s*:\s*ignore" + _CODES),
    ("pyrefly", False, ("pyrefly",), r"pyrefly\s*:\s*ignore" + _CODES),
)
HINT = re.compile(
    rb"#[^#\n]{0,200}?(noqa|ignore|pragma|mypy|pyright|pylint|nosec|nosonar|skipcq|ruff)"
    rb"|no_type_check|not[ (]+[\w.]{0,40}TYPE_CHECKING",
    re.IGNORECASE,
)
DECORATOR = "no_type_check"
_LAYOUT = (tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENCODING, tokenize.ENDMARKER)


class CodeStatement(Struct, frozen=True):
    words: tuple[str, ...]  # without what a formatter changes
    scope: str  # the enclosing functions and classes


class Suppression(Struct, frozen=True):
    kind: str
    tools: tuple[str, ...]
    codes: frozenset[str]  # empty: every one
    statement: CodeStatement | None  # None: the whole file
    path: str
    line: int
    text: str
    code: str  # the rest of its line


def _tokens(path: str, content: bytes) -> Iterator[tokenize.TokenInfo]:
    try:
        yield from tokenize.tokenize(io.BytesIO(content).readline)
    except (tokenize.TokenError, SyntaxError, ValueError, LookupError) as error:
        raise Unreadable(path, "ohx cannot tell its comments from its code") from error


def _found(
    path: str, comment: tokenize.TokenInfo, statement: CodeStatement | None, first: bool
) -> Iterator[Suppression]:
    for kind, whole, tools, pattern in _KINDS:
        match = re.search(r"#\s*" + pattern, comment.string[:1000], re.IGNORECASE)
        # On a line of its own most kinds do nothing, but `type: ignore` at the top covers the file.
        if match and (
            whole
            or statement
            or kind in ("pylint", "pyrefly", "cover", "skipcq")
            or (first and kind == "type")
        ):
            codes = frozenset(re.findall(r"[\w-]+", match.groupdict().get("codes") or ""))
            yield Suppression(
                kind,
                tools,
                codes,
                None if whole else statement,
                path,
                comment.start[0],
                match[0].strip(),
                comment.line[: comment.start[1]].strip(),
            )


def _merged(found: Iterable[Suppression]) -> Iterable[Suppression]:
    """A formatter may spread one statement, and so its comment, over several lines."""
    merged: dict[object, Suppression] = {}
    for each in found:
        first = merged.setdefault(key := (each.kind, each.statement), each)
        merged[key] = replace(
            first, codes=first.codes | each.codes if first.codes and each.codes else frozenset()
        )
    return merged.values()


def _in_code(path: str, statements: list[CodeStatement], lines: list[int]) -> Iterator[Suppression]:
    """Type checkers skip a function under `@no_type_check`, by any name, and a block under `if not TYPE_CHECKING`."""
    names, decorated = {DECORATOR}, None
    for statement, line in zip(statements, lines, strict=True):
        words = statement.words
        if words[0] in ("from", "import"):
            names |= {
                new
                for old, word, new in zip(words, words[1:], words[2:], strict=False)
                if (old, word) == (DECORATOR, "as")
            }
        elif words[1:2] == ("=",) and words[-1] in names:
            names.add(words[0])
        elif words[0] == "@":
            decorated = (line, "".join(words)) if words[-1] in names else decorated
        elif decorated:
            yield Suppression(
                DECORATOR, _TYPE_CHECKERS, frozenset(), statement, path, *decorated, statement.scope
            )
            decorated = None
        elif words[:2] == ("if", "not") and "TYPE_CHECKING" in words[2:5]:
            text = "if not TYPE_CHECKING"
            yield Suppression(text, _TYPE_CHECKERS, frozenset(), statement, path, line, text, "a block")


def scan(path: str, content: bytes) -> tuple[list[Suppression], list[CodeStatement]]:
    found: list[Suppression] = []
    statements: list[CodeStatement] = []
    scopes: list[tuple[int, str]] = []
    words: list[str] = []
    comments = []
    column = 0
    lines: list[int] = []
    for token in _tokens(path, content):
        if token.type == tokenize.COMMENT:
            if words:
                comments.append(token)
            else:
                found += _found(path, token, None, not statements)
        elif token.type == tokenize.NEWLINE and words:
            scopes = [scope for scope in scopes if scope[0] < column]
            if defined := re.match(r"(?:async )?(?:def|class) (\w+)", " ".join(words[:3])):
                scopes.append((column, defined[1]))
            statements.append(CodeStatement(tuple(words), ".".join(title for _, title in scopes)))
            found += _merged(
                each for comment in comments for each in _found(path, comment, statements[-1], False)
            )
            words, comments = [], []
        elif token.type not in _LAYOUT and token.string.strip() not in ("", "(", ")", ","):
            lines += [] if words else [token.start[0]]
            column = column if words else token.start[1]
            words.append(token.string.replace("'", '"'))
    return [*found, *_in_code(path, statements, lines[: len(statements)])], statements
