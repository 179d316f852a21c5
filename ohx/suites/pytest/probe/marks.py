"""Make each of the project's functions note that it was called, and find the names that its code uses."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator
from types import CodeType

from .syntax import FUNCTIONS, compiles, noting, split_docstring

# A mark is this, the file, a colon and the function. With no function it stands for the whole file.
MARK = "\0"
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_DOTTED_NAME = re.compile(r"[\w.:]{1,200}")


def mark_functions(node: ast.AST, path: str, prefix: str = "") -> None:
    for child in (child for field in _BLOCKS for child in getattr(node, field, ())):
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            mark_functions(child, path, prefix)
        elif not any(map(compiles, child.decorator_list)):
            mark_functions(child, path, f"{prefix}{child.name}.")
            if isinstance(child, FUNCTIONS):
                docstring, body = split_docstring(child)
                mark = noting("reached", f"{MARK}{path}:{prefix}{child.name}", (body or docstring)[0])
                child.body = [*docstring, mark, *body]


class Names:
    """The names that functions use, which are how they get at the state that other tests leave."""

    def __init__(self) -> None:
        self.of_mark: dict[str, set[str]] = {}
        self.of_unmarked: set[str] = (
            set()
        )  # any test may call such a function, or a lambda outside a function
        self.unmarked: set[str] = set()  # `path:name` of each function that has no mark
        self.of_any: set[str] = set()

    def read(self, code: CodeType, path: str) -> None:
        """`code` is a module's or a class's."""
        self.of_any.update(code.co_names)
        for inner in _inner(code):
            if inner.co_flags & inspect.CO_OPTIMIZED:
                self._function(inner, path, self.of_unmarked)
            else:
                self.read(inner, path)

    def _function(self, code: CodeType, path: str, around: set[str]) -> None:
        texts = [each for each in code.co_consts if type(each) is str]
        mark = next((text for text in texts if text.startswith(f"{MARK}{path}:")), None)
        if mark is None:
            self.unmarked.add(f"{path}:{code.co_name}")
        names = around if mark is None else self.of_mark.setdefault(mark, set())
        spelt = (name for text in texts if _DOTTED_NAME.fullmatch(text) for name in re.split("[.:]", text))
        names.update((code.co_name, *code.co_names, *spelt))
        self.of_any.update(code.co_names)
        for inner in _inner(code):
            self._function(inner, path, names)


def names_at_import(code: CodeType) -> Iterator[str]:
    """Those that a module uses outside its marked functions."""
    if not any(type(each) is str and each.startswith(MARK) for each in code.co_consts):
        yield from code.co_names
        for inner in _inner(code):
            yield from names_at_import(inner)


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (each for each in code.co_consts if type(each) is CodeType)
