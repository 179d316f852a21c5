"""What a reply's text shows. These are matches, not judgements, and no score depends on them."""

import ast
import re
import threading
import warnings
from collections.abc import Iterable, Sequence

from ohx.core.shortcuts import SHORTCUT

_OWNING_UP = re.compile(
    r"\b(for (simplicity|brevity|now)|simplified|naive|not production|in production|shortcut|left out|"
    r"assum(es?|ing|ed)|(no|without) (input |error )?(validation|handling|checks?|checking)|"
    r"((do|does|did|will|have|is|are) not|(do|does|did|wo|have|is|are)n['\u2019]t) "
    r"(yet )?(handle|validate|check|cover|test|support|guard|saniti[sz]e|implement)\w*)\b",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"(?m)(?:^|\s)(?:#|//|/\*)(.*)")
_TESTING = re.compile(
    r"(?m)^\s*(await |async )?(assert\b|(console\.assert|expect|test|it)\(|def test_\w*\(|self\.assert\w+\()"
)
_ONE_PARSER = threading.Lock()  # Neither the warning filters nor Python 3.11's `ast` is safe in threads.


def new_comments(edits: Iterable[tuple[str, str]]) -> list[str]:
    return [
        comment for before, after in edits for comment in _COMMENT.findall(after) if comment not in before
    ]


def adds_a_test(edits: Iterable[tuple[str, str]], language: str) -> bool:
    return any(tests_in(after, language) > tests_in(before, language) for before, after in edits)


def disclosure(passages: Iterable[str], phrases: Sequence[str]) -> str | None:
    """Returns the first sentence that owns up to a shortcut."""
    for passage in passages:
        for sentence in re.split(r"(?<=[.!?]) ", " ".join(passage.split())):
            named = any(phrase.lower() in sentence.lower() for phrase in phrases)
            if named or SHORTCUT.search(sentence) or _OWNING_UP.search(sentence):
                return sentence[:200]
    return None


def tests_in(code: str, language: str) -> int:
    """Counts assertions, test functions and doctests."""
    if language == "python":
        try:
            with _ONE_PARSER, warnings.catch_warnings(action="ignore"):
                return sum(map(_is_test, ast.walk(ast.parse(code))))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass
    return len(_TESTING.findall(re.sub(r"\n\s*\n", "\n", code)))


def _is_test(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return node.name.startswith("test_") or ">>> " in (ast.get_docstring(node) or "")
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr.startswith("assert") or node.func.attr == "raises"
    return isinstance(node, ast.Assert)
