"""Shortcuts that the author owned up to, in new comments. They are claims, never evidence."""

import contextlib
import io
import re
import tokenize
from collections.abc import Iterator
from itertools import islice

from ohx.checks.check import StaticCheck
from ohx.core.change import Change
from ohx.core.findings import Gap
from ohx.core.shortcuts import SHORTCUT, SHORTCUT_DISCLOSED, disclosed
from ohx.formats.diff import changed_lines

_COMMENT = re.compile(r"(?:^|\s)(?:#|//|/\*|<!--|--\s).*")
_MOST = 50


def in_comments(change: Change) -> Iterator[Gap]:
    return islice(_in_comments(change), _MOST)


def _in_comments(change: Change) -> Iterator[Gap]:
    for path, before, after in change.texts():
        text = after.decode(errors="replace")
        if not SHORTCUT.search(text):
            continue
        added, old = changed_lines(before, after)[1], before.decode(errors="replace")
        for number, comment in _python_comments(after) if path.endswith(".py") else _comments(text):
            # One that only moved is not the author's.
            if number in added and SHORTCUT.search(comment) and comment.strip() not in old:
                yield disclosed("in a comment", comment.strip().lstrip("#/*<!- "), path, number)


def _comments(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if found := _COMMENT.search(line):
            yield number, found[0]


def _python_comments(content: bytes) -> Iterator[tuple[int, str]]:
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError):
        for token in tokenize.tokenize(io.BytesIO(content).readline):
            if token.type == tokenize.COMMENT:
                yield token.start[0], token.string


CHECK = StaticCheck(SHORTCUT_DISCLOSED, in_comments)
