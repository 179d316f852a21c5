"""Parses JavaScript, TypeScript and Go. A grammar is imported only when a file needs it."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_GRAMMARS = {
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    ".tsx": "tsx",
    ".go": "go",
}


def language_of(path: str) -> str | None:
    """`go`, or `javascript`, which covers TypeScript too."""
    grammar = _GRAMMARS.get(posixpath.splitext(path)[1])
    return grammar and ("go" if grammar == "go" else "javascript")


def parse(path: str, source: bytes) -> Node:
    """The root, for a path that has a language. With `has_error`, some of the file was not understood."""
    import tree_sitter

    grammar = _grammar(_GRAMMARS[posixpath.splitext(path)[1]])
    return tree_sitter.Parser(grammar).parse(source).root_node


@functools.cache
def _grammar(name: str) -> Language:
    from tree_sitter import Language

    if name == "go":
        import tree_sitter_go

        return Language(tree_sitter_go.language())
    if name == "javascript":
        import tree_sitter_javascript

        return Language(tree_sitter_javascript.language())
    import tree_sitter_typescript as typescript

    return Language(typescript.language_tsx() if name == "tsx" else typescript.language_typescript())


def text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def line(node: Node) -> int:
    return node.start_point[0] + 1


def parts(node: Node | None) -> list[Node]:
    """The named children, without comments."""
    return [child for child in node.named_children if child.type != "comment"] if node else []


def walk(node: Node) -> Iterator[Node]:
    """The node and everything in it, in the order of the source."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting.extend(reversed(node.children))
