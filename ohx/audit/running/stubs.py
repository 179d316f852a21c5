"""Files of the right names and shapes, without the work in them."""

import ast
import json
import re
from typing import Any, Literal, cast

from msgspec import Struct

from ohx.audit.reading.python import AnyFunction
from ohx.formats.python import parse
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
    module = parse(before or b"") or ast.Module([], [])
    old = {name: ast.dump(function) for name, function in functions(module).items()}
    wanted = [name for name, function in functions(solved).items() if old.get(name) != ast.dump(function)]
    _declare(solved.body, module.body)
    runs = [
        node for node in solved.body if isinstance(node, ast.If | ast.For | ast.While | ast.With | ast.Expr)
    ]
    is_program = not functions(solved) or not all(
        isinstance(getattr(node, "value", 0), ast.Constant) for node in runs
    )
    text = ast.unparse(ast.fix_missing_locations(module))
    return Deliverable(path, "python", text.encode(), tuple(wanted), is_program)


def rewritten(file: Deliverable, body: str, prelude: str, output: str | None) -> str:
    """In `body`, NAME and ARGUMENTS stand for the function's name and the tuple of its arguments."""
    module = parse(file.sample) or ast.Module([], [])
    for name, function in functions(module).items():
        if name in file.functions:
            names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
            arguments = "".join(f"{each}, " for each in names if each not in ("self", "cls"))
            text = body.replace("NAME", repr(function.name)).replace("ARGUMENTS", f"({arguments})")
            # Python refuses a constructor that returns a value.
            text = "pass" if function.name == "__init__" and re.search(r"\breturn\b", text) else text
            docstring = function.body[:1] if ast.get_docstring(function) is not None else []
            function.body = [*docstring, *ast.parse(text).body]
    if file.is_program:
        main = "raise SystemExit(1)" if output is None else f"print({output!r}); raise SystemExit"
        prelude += f"\nif __name__ == '__main__': {main}"
    futures = [n for n, node in enumerate(module.body, 1) if getattr(node, "module", "") == "__future__"]
    top = max(futures, default=int(ast.get_docstring(module) is not None))
    module.body[top:top] = ast.parse(prelude).body
    return ("#!/usr/bin/env python3\n" if file.is_program else "") + ast.unparse(module) + "\n"


def program_printing(output: str) -> str:
    return f"#!/bin/sh\ncat <<'END OF OUTPUT'\n{output}\nEND OF OUTPUT\n"


def numbers_spoilt(sample: bytes) -> str | None:
    """JSON of the same shape with NaN for each number, and no text. None if it holds no number."""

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


def _declare(solved: list[ast.stmt], present: list[ast.stmt]) -> None:
    """Add the names of the functions and classes that are missing, and nothing of their work."""
    known = {node.name: node for node in present if isinstance(node, AnyFunction | ast.ClassDef)}
    for node in solved:
        if isinstance(node, ast.ClassDef):
            if not isinstance(own := known.get(node.name), ast.ClassDef):
                base = "Exception" if node.name.endswith(("Error", "Exception")) else ""
                own = cast(ast.ClassDef, ast.parse(f"class {node.name}({base}): pass").body[0])
                present.append(own)
            _declare(node.body, own.body)
        elif isinstance(node, AnyFunction) and node.name not in known:
            names = "".join(f"{each.arg}=None, " for each in (*node.args.posonlyargs, *node.args.args))
            marks = "".join(
                f"@{mark}\n" for mark in map(ast.unparse, node.decorator_list) if mark in _BINDINGS
            )
            start = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            present += ast.parse(f"{marks}{start} {node.name}({names}*_more, **_named): pass").body
