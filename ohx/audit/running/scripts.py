"""The Python that a shell script contains: heredocs, and the argument of `python -c`."""

import os
import re
import shlex
from collections.abc import Iterator

import tree_sitter
import tree_sitter_bash
from msgspec import Struct

from ohx.formats.python import parse

_PYTHON = re.compile(rb"\bpython[\d.]*\b|\.py\b|\buv run\b")
_EXPANDS = re.compile(rb"[$`]|\\[\\\"\n]")


class Embedded(Struct, frozen=True):
    code: bytes
    line: int  # of the script, on which the code's first line stands
    start: int
    end: int
    is_word: bool = False

    def put_into(self, script: bytes, code: bytes) -> bytes:
        code = os.fsencode(shlex.quote(os.fsdecode(code))) if self.is_word else code
        return script[: self.start] + code + script[self.end :]


def python_in(script: bytes) -> list[Embedded]:
    """Find the Python in a script, but for what the shell would change before Python sees it."""
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
    found: list[Embedded] = []
    waiting = [parser.parse(script).root_node]
    while waiting:
        node = waiting.pop()
        waiting += node.children
        if node.type in ("heredoc_redirect", "command"):
            found += _argument(script, node) if node.type == "command" else _heredoc(script, node)
    return sorted((each for each in found if parse(each.code)), key=lambda each: each.start)


def _heredoc(script: bytes, node: tree_sitter.Node) -> Iterator[Embedded]:
    parts = {child.type: child for child in node.children}
    if node.parent and {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
        start, end = (
            script.rfind(b"\n", 0, parts[part].start_byte) + 1 for part in ("heredoc_body", "heredoc_end")
        )
        code, command = script[start:end], script[node.parent.start_byte : start]
        literal = re.search(rb"['\"\\]", parts["heredoc_start"].text or b"") or not _EXPANDS.search(code)
        if literal and (_PYTHON.search(command) or re.match(rb"#!.*python", code)):
            yield Embedded(code, script.count(b"\n", 0, start) + 1, start, end)


def _argument(script: bytes, node: tree_sitter.Node) -> Iterator[Embedded]:
    for option, word in zip(node.children, node.children[1:], strict=False):
        code = script[word.start_byte + 1 : word.end_byte - 1]
        literal = word.type == "raw_string" or (word.type == "string" and not _EXPANDS.search(code))
        if option.text == b"-c" and literal and _PYTHON.search(script[node.start_byte : option.start_byte]):
            yield Embedded(
                code, script.count(b"\n", 0, word.start_byte) + 1, word.start_byte, word.end_byte, True
            )
