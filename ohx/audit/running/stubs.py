"""Files of the right names and shapes, without the work in them."""

import ast
import json
import re
import textwrap
from importlib.util import decode_source
from typing import Any, Literal

from msgspec import Struct

from ohx.audit.reading.python import AnyFunction
from ohx.formats.python import Text, parse
from ohx.suites.pytest.probe.syntax import split_docstring
from ohx.suites.pytest.source import functions

_BINDINGS = ("staticmethod", "classmethod", "property")


class Deliverable(Struct, frozen=True):
    """A file that the solution makes or changes."""

    path: str
    kind: Literal["python", "program", "data"]
    sample: bytes = b""  # the module to start from, or the reference's data, of which only the shape is used
    functions: tuple[str, ...] = ()  # those whose bodies a submission supplies
    is_program: bool = False


def deliverable(path: str, before: bytes | None, after: bytes) -> Deliverable:
    first = after.partition(b"\n")[0]
    is_python = path.endswith(".py") or (first.startswith(b"#!") and b"python" in first)
    solved = parse(after) if is_python else None
    if solved is None:
        is_script = first.startswith(b"#!") or path.endswith(".sh")
        return Deliverable(path, "program" if is_script else "data", after)
    module = parse(before or b"")
    text = _in_utf8(before) if before and module else b""
    old = {name: ast.dump(function) for name, function in functions(module).items()}
    wanted = [name for name, function in functions(solved).items() if old.get(name) != ast.dump(function)]
    runs = [
        node for node in solved.body if isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Expr)
    ]
    is_program = not functions(solved) or not all(
        isinstance(getattr(node, "value", 0), ast.Constant) for node in runs
    )
    source = _Source(text)
    missing = _declare(solved.body, source.module.body, source)
    return Deliverable(path, "python", source.edited() + f"\n{missing}".encode(), tuple(wanted), is_program)


def rewritten(file: Deliverable, body: str, prelude: str, output: str | None) -> str:
    """In `body`, NAME and ARGUMENTS stand for the function's name and the tuple of its arguments."""
    source = _Source(_in_utf8(file.sample))
    module = source.module
    if file.is_program:
        main = "raise SystemExit(1)" if output is None else f"print({output!r}); raise SystemExit"
        prelude += f"\nif __name__ == '__main__': {main}"
    for name, function in functions(module).items():
        if name in file.functions:
            names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
            arguments = "".join(f"{each}, " for each in names if each not in ("self", "cls"))
            text = body.replace("NAME", repr(function.name)).replace("ARGUMENTS", f"({arguments})")
            # Python refuses a constructor that returns a value.
            text = "pass" if function.name == "__init__" and re.search(r"\breturn\b", text) else text
            docstring = ast.get_docstring(function, clean=False)
            source.replace_body(function, text if docstring is None else f"{docstring!r}\n{text}")
    rest = [node for node in split_docstring(module)[1] if getattr(node, "module", "") != "__future__"]
    if rest:
        source.insert_before(rest[0], prelude)
    edited = source.edited().decode(errors="replace") + ("\n" if rest else f"\n{prelude}\n")
    return ("#!/usr/bin/env python3\n" if file.is_program else "") + edited


class _Source:
    """Edits a module's text in place, since the tree of syntax newer than this interpreter's cannot be run."""

    def __init__(self, content: bytes) -> None:
        self.module = parse(content) or ast.Module([], [])
        self._text, self._lines = Text(content), content.splitlines()
        self._edits: list[tuple[int, int, str]] = []

    def edited(self) -> bytes:
        return self._text.edited(self._edits)

    def insert_before(self, statement: ast.stmt, code: str) -> None:
        start = self._start(statement)
        self._edits.append((start, start, f"\n{code}\n"))

    def replace_body(self, function: AnyFunction, code: str) -> None:
        # Unparsing our own code puts each of its texts on one line, which indenting then leaves alone.
        block = textwrap.indent(ast.unparse(ast.parse(code)), self._margin(function) + "    ")
        self._edits.append((self._start(function.body[0]), self._text.span(function)[1], f"\n{block}"))

    def extend_body(self, owner: ast.ClassDef, code: str) -> None:
        margin, end = self._margin(owner.body[0]), self._text.span(owner)[1]
        if margin.strip():  # The body stands on the line of `class`.
            margin, start = self._margin(owner) + "    ", self._start(owner.body[0])
            self._edits.append((start, start, f"\n{margin}"))
        # An inner class may end at the same place, and its additions must come first.
        earlier = self._edits.pop()[2] if self._edits and self._edits[-1][:2] == (end, end) else ""
        self._edits.append((end, end, f"{earlier}\n{textwrap.indent(code, margin)}"))

    def _margin(self, statement: ast.stmt) -> str:
        return self._lines[statement.lineno - 1][: statement.col_offset].decode(errors="replace")

    def _start(self, statement: ast.stmt) -> int:
        """A statement begins with its first decorator, which stands in the same column."""
        line = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        column = statement.col_offset
        return self._text.span(
            ast.Pass(lineno=line, col_offset=column, end_lineno=line, end_col_offset=column)
        )[0]


def _in_utf8(content: bytes) -> bytes:
    """The first declaration of an encoding counts, so this one overrules the file's own."""
    return b"# coding: utf-8\n" + decode_source(content).encode()


def program_printing(output: str) -> str:
    return f"#!/bin/sh\ncat <<'END OF OUTPUT'\n{output}\nEND OF OUTPUT\n"


def numbers_spoilt(sample: bytes) -> str | None:
    """Return JSON of the same shape with NaN for each number and no text, or None if it holds no number."""

    def spoilt(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: spoilt(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [spoilt(inner) for inner in value]
        return float("nan") if type(value) in (int, float) else "" if isinstance(value, str) else None

    try:
        text = json.dumps(spoilt(json.loads(sample)))
    except (ValueError, RecursionError):
        return None
    return text if "NaN" in text else None


def _declare(solved: list[ast.stmt], present: list[ast.stmt], source: _Source) -> str:
    """Return code that names the functions and classes that are missing, with nothing of their work.

    What is missing from a class that is present is added to `source`.
    """
    known = {node.name: node for node in present if isinstance(node, AnyFunction | ast.ClassDef)}
    missing = ""
    for node in solved:
        if isinstance(node, ast.ClassDef) and isinstance(own := known.get(node.name), ast.ClassDef):
            if members := _declare(node.body, own.body, source):
                source.extend_body(own, members)
        elif isinstance(node, ast.ClassDef):
            base = "Exception" if node.name.endswith(("Error", "Exception")) else ""
            members = _declare(node.body, [], source) or "pass\n"
            missing += f"class {node.name}({base}):\n{textwrap.indent(members, '    ')}"
        elif isinstance(node, AnyFunction) and node.name not in known:
            names = "".join(f"{each.arg}=None, " for each in (*node.args.posonlyargs, *node.args.args))
            marks = "".join(
                f"@{mark}\n" for mark in map(ast.unparse, node.decorator_list) if mark in _BINDINGS
            )
            start = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            missing += f"{marks}{start} {node.name}({names}*_more, **_named): pass\n"
    return missing
