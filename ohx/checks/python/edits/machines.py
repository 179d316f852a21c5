"""On which machines a condition holds, so that `sys.platform == "win32"` and `WIN` can be seen to agree."""

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ohx.core.paths import join, parent
from ohx.formats.python import parse

_SYSTEMS = {
    "linux": "Linux",
    "darwin": "Darwin",
    "win32": "Windows",
    "cygwin": "CYGWIN_NT",
    "freebsd14": "FreeBSD",
    "emscripten": "Emscripten",
}
_MACHINES = [
    {
        "sys.platform": platform,
        "platform.system()": system,
        "os.name": "nt" if platform == "win32" else "posix",
        "sys.version_info": (3, minor, micro, "final", 0),
        "sys.version_info.major": 3,
        "sys.version_info.minor": minor,
        "platform.python_implementation()": implementation,
        "sys.implementation.name": implementation.lower(),
    }
    for (platform, system), minor, micro, implementation in itertools.product(
        _SYSTEMS.items(), range(7, 21), (0, 99), ("CPython", "PyPy")
    )
]
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}
_DEEPEST, _MOST_STEPS = 20, 200


class Machines:
    """The conditions of one tree. Nothing of it is executed."""

    def __init__(self, module: Callable[[str], ast.Module | None], roots: Sequence[str]) -> None:
        self._module, self._roots, self._steps = module, roots, 0
        self.where = functools.cache(self._where)

    def _where(self, condition: str, path: str) -> frozenset[int] | None:
        """Return the machines on which it holds, or None if it depends on anything but the system and the interpreter."""
        self._steps = 0
        try:
            values = self._values(_expression(condition), path, 0)
            if isinstance(values[0], str):  # pytest evaluates a text.
                values = self._values(_expression(values[0]), path, 0)
        except (LookupError, TypeError, ValueError, AttributeError):
            return None
        return frozenset(index for index, value in enumerate(values) if value)

    def _values(self, node: ast.expr, path: str, depth: int) -> list[Any]:
        """Return the value of an expression on each machine."""
        self._steps += 1
        if depth > _DEEPEST or self._steps > _MOST_STEPS:
            raise LookupError

        def each(combine: Callable[..., Any], *parts: ast.expr | None) -> list[Any]:
            columns = [self._values(part or ast.Constant(None), path, depth + 1) for part in parts]
            return [combine(*(column[row] for column in columns)) for row in range(len(_MACHINES))]

        if (text := ast.unparse(node)) in _MACHINES[0]:
            return [machine[text] for machine in _MACHINES]
        match node:
            case ast.Constant(value):
                return [value] * len(_MACHINES)
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                return each(lambda *items: items, *parts)
            case ast.UnaryOp(ast.Not(), operand):
                return each(operator.not_, operand)
            case ast.BoolOp(kind, parts):
                return each(lambda *items: (all if isinstance(kind, ast.And) else any)(items), *parts)
            case ast.Compare(left, [comparison], [right]):
                return each(_OPERATORS[type(comparison)], left, right)
            case ast.Subscript(value, index):
                return each(operator.getitem, value, index)
            case ast.Slice(lower, upper, None):
                return each(slice, lower, upper)
            case ast.Call(ast.Attribute(owner, "startswith" | "endswith" | "lower" as method), arguments, []):
                return each(getattr(str, method), owner, *arguments)
            case ast.Name(name):
                return self._values(*self._definition(name, path, depth), depth + 1)
        raise LookupError

    def _definition(self, name: str, path: str, depth: int) -> tuple[ast.expr, str]:
        """Return the value that a module gives the name, and its file. Raise unless one statement binds it."""
        module = self._module(path) if depth < _DEEPEST else None
        [statement] = [each for each in (module.body if module else ()) if _binds(each, name)]
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            return statement.value, path
        if not isinstance(statement, ast.ImportFrom):
            raise LookupError
        original = next(alias.name for alias in statement.names if (alias.asname or alias.name) == name)
        stem = (statement.module or "").replace(".", "/")
        roots = [join(parent(path), *[".."] * (statement.level - 1))]
        roots += [] if statement.level else self._roots
        files = (join(root, stem) + ending for root in roots for ending in (".py", "/__init__.py"))
        return self._definition(original, [file for file in files if self._module(file)][0], depth + 1)  # noqa: RUF015


def _binds(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return statement.name == name
    return any(
        (isinstance(node, ast.Name) and node.id == name and not isinstance(node.ctx, ast.Load))
        or (isinstance(node, ast.alias) and (node.asname or node.name) == name)
        for node in ast.walk(statement)
    )


def _expression(text: str) -> ast.expr:
    match parse(text.encode(errors="replace")):
        case ast.Module([ast.Expr(value)]):
            return value
    raise LookupError
