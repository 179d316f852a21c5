"""The instructions of a Dockerfile."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import cache

import tree_sitter_containerfile
from msgspec import Struct
from tree_sitter import Language, Node, Parser

from ohx.audit.reading.files import Files

_NAMES = (
    "FROM RUN CMD LABEL MAINTAINER EXPOSE ENV ADD COPY ENTRYPOINT VOLUME USER WORKDIR ARG ONBUILD STOPSIGNAL"
)
_NAMES += " HEALTHCHECK SHELL"
_HEAD = re.compile(r"\s*(\w+)((?:[ \t]+--\S+)*)\s*")
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|\S)+""")
_MARKER = re.compile(r"""\d*<<-?(["']?)[\w.-]+\1""")
_PIECE = re.compile(r"""\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)"|\$(?:(\w+)|\{(\w+)(?::?([-+?])([^}]*))?\})""")


class Instruction(Struct, frozen=True):
    line: int
    name: str
    flags: list[str]
    words: list[str]  # still quoted
    script: str  # for RUN its shell, with lines kept in place; otherwise its here-documents


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_containerfile.language()))


def instructions(files: Files, path: str) -> list[Instruction]:
    lines = (files.text(path) or "").split("\n")
    statements = dict(_statements(lines))
    # The grammar loses its place at a blank line inside a continuation, and at a `<<` that starts no
    # here-document. So it gets each statement on one line, with those masked.
    plain = [_masked(" ".join(statements[row])) if row in statements else "" for row in range(len(lines))]
    root = _parser().parse("\n".join([*plain, ""]).encode(errors="replace")).root_node
    ends = {node.start_point[0]: _last_row(node) for node in root.children}
    found, next_row = [], 0
    for row, parts in statements.items():
        joined = "".join(parts)
        if row < next_row or not joined.strip() or joined.lstrip().startswith("#"):
            continue
        next_row = max(row + len(parts), ends.get(row, row) + 1)
        head = _HEAD.match(joined)
        if not head or head[1].upper() not in _NAMES.split():
            files.complain(path, f"has no instruction that Docker knows at line {row + 1}")
            continue
        rest, body = joined[head.end() :], lines[row + len(parts) : next_row]
        words = _json_words(rest) or _WORD.findall(rest)
        script = _script(parts, head.end(), words, body) if head[1].upper() == "RUN" else "\n".join(body)
        found.append(Instruction(row + 1, head[1].upper(), head[2].split(), words, script))
    return found


def _last_row(node: Node) -> int:
    ends = [end for block in node.children for end in block.children if end.type == "heredoc_end"]
    return ends[-1].end_point[0] if ends else node.start_point[0]


def _statements(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Each with its first row, and its lines without their continuation marks."""
    escape = "`" if any(re.match(r"(?i)#\s*escape\s*=\s*`", line) for line in lines[:3]) else "\\"
    parts: list[str] = []
    for row, line in enumerate(lines):
        comment = line.lstrip().startswith("#")
        if parts and (comment or not line.strip()):
            parts.append("")
        elif line.rstrip().endswith(escape) and not comment:
            parts.append(line.rstrip()[:-1])
        else:
            yield row - len(parts), [*parts, line]
            parts = []
    if parts:
        yield len(lines) - len(parts), parts


def _masked(statement: str) -> str:
    statement = re.sub(r"(?<!<)(<<-?) *(?=[\"'A-Z])", r" \1", statement)
    return _WORD.sub(
        lambda word: word[0] if _MARKER.match(word[0]) else word[0].replace("<<", "__"), statement
    )


def _json_words(text: str) -> list[str]:
    try:
        listed = json.loads(text) if text.startswith("[") else []
    except (ValueError, RecursionError):
        return []
    return [json.dumps(str(word), ensure_ascii=False) for word in listed]


def _script(parts: list[str], skipped: int, words: list[str], body: list[str]) -> str:
    if body and len(words) == 1 and _MARKER.fullmatch(words[0]):
        return "\n" * len(parts) + "\n".join(body[:-1])
    if _json_words("".join(parts)[skipped:]):
        return shlex.join(map(json.loads, words))
    kept = []
    for part in parts:
        kept.append(part[skipped:])
        skipped = max(0, skipped - len(part))
    return "\n".join(["\\\n".join(kept), *body])


def expand(word: str, known: Mapping[str, str], quoted: bool = False) -> str:
    """Remove quotes and fill in variables. One that is not known stays as it is."""

    def piece(found: re.Match[str]) -> str:
        escaped, single, double, short, long, operator, other = found.groups()
        if double is not None:
            return expand(double, known, True)
        if single is not None:
            return f"'{expand(single, known)}'" if quoted else single
        if escaped is not None:
            return escaped
        value = known.get(short or long)
        if operator in ("-", "+"):
            return expand(other, known) if bool(value) == (operator == "+") else value or ""
        return found[0] if value is None else value[:10_000]

    return _PIECE.sub(piece, word)
