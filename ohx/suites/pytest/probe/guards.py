"""Which statements of a test run only if the outcome looks a certain way. A wrong outcome can walk past them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from .syntax import CHECK_CALL, FUNCTIONS, called_name, fails

# These only look at what they are given.
_LOOKING = {"len", "isinstance", "issubclass", "callable", "type", "bool", "str", "list", "dict", "tuple"}
_LOOKING |= {
    "startswith",
    "endswith",
    "sorted",
    "zip",
    "enumerate",
    "range",
    "get",
    "items",
    "keys",
    "values",
}
_CHECKING = "_?(assert|check|expect|fail|raises|warns)"
_ASSIGNING = (ast.Assign, ast.AnnAssign, ast.NamedExpr, ast.For, ast.comprehension)


class Guards:
    """A condition on a case's parameters is no guard, nor is one whose other branch fails, or checks something else."""

    def __init__(self, function: Any) -> None:
        self._given = _cases_and_options(function)
        self._results: set[str] = set()  # the variables that hold what some call gave
        self._variables = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)} - {"self"}
        self._filters: dict[str, list[ast.expr]] = {}
        for node in (node for node in ast.walk(function) if isinstance(node, _ASSIGNING)):
            value = getattr(node, "value", None) or getattr(node, "iter", None)
            names = {
                n
                for target in getattr(node, "targets", None) or [vars(node)["target"]]
                for n in _names(target)
            }
            self._variables |= names
            if value and (any(map(_calls, _cells(value))) or _names(value) & self._results):
                self._results |= names
            if isinstance(node, ast.Assign):
                self._filters.update(dict.fromkeys(names, _filters(node.value)))
        self.statements = set(self._within(function.body, []))

    def _within(self, block: list[ast.stmt], guards: list[ast.expr]) -> Iterator[ast.stmt]:
        for position, statement in enumerate(block):
            if (looked_at := _looked_at(statement)) is not None:
                watched = self._results | (_subject(looked_at) - self._given)
                own = _filters(looked_at) if called_name(looked_at) == "all" else []
                if any(_calls(guard) or _names(guard) & watched for guard in (*guards, *own)):
                    yield statement
            elif isinstance(statement, ast.If):
                leaves = isinstance(statement.body[-1], (ast.Return, ast.Continue, ast.Break))
                other = statement.orelse or (block[position + 1 :] if leaves else [])
                guarded = [*guards, statement.test]
                ours = guards if self._decides(other, statement.test) else guarded
                theirs = guards if self._decides(statement.body, statement.test) else guarded
                yield from self._within(statement.body, ours)
                yield from self._within(statement.orelse, theirs)
                guards = theirs if leaves else guards
            elif isinstance(statement, (ast.For, ast.While)):
                yield from self._within(statement.body, guards + self._of_a_loop(statement))
                yield from self._within(statement.orelse, guards)
            elif hasattr(statement, "cases"):  # Python 3.9 has no `ast.Match`.
                yield from self._within_cases(statement, guards)
            elif not isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
                for name in ("body", "orelse", "finalbody"):
                    yield from self._within(getattr(statement, name, []), guards)
                for handler in getattr(statement, "handlers", []):
                    yield from self._within(handler.body, guards)

    def _of_a_loop(self, loop: ast.For | ast.While) -> list[ast.expr]:
        """Return a loop's guards. A loop that ends in its first round, or has no use for its items, is an `if`."""
        is_once = isinstance(loop.body[-1], (ast.Break, ast.Return))
        if isinstance(loop, ast.While):
            return [loop.test] if is_once else []
        used = {name for statement in loop.body for name in _names(statement)}
        is_idle = not _names(loop.target) & used and bool(_names(loop.iter) & used & self._results)
        filters = self._filters.get(getattr(loop.iter, "id", ""), _filters(loop.iter))
        return [*filters, loop.iter] if is_idle else filters

    def _within_cases(self, match: Any, guards: list[ast.expr]) -> Iterator[ast.stmt]:
        last = match.cases[-1]
        takes_the_rest = not last.guard and getattr(last.pattern, "pattern", last) is None
        for case in match.cases:
            others = [other.body for other in match.cases if other is not case]
            is_free = takes_the_rest and all(self._decides(body, match.subject) for body in others)
            conditions = [] if is_free else [match.subject, *filter(None, [case.guard])]
            yield from self._within(case.body, guards + conditions)

    def _decides(self, block: list[ast.stmt], condition: ast.expr) -> bool:
        """Whether a branch fails or checks something else. A check of the condition's own value only accepts more."""
        others = self._variables - _names(condition)
        return fails(block) or any(
            isinstance(node, ast.Raise) or (_is_check(node) and _names(node) & others)
            for statement in block
            for node in ast.walk(statement)
        )


def _is_check(node: ast.AST) -> bool:
    checks = [item.context_expr for item in node.items] if isinstance(node, ast.With) else [node]
    return isinstance(node, ast.Assert) or any(re.match(_CHECKING, called_name(check)) for check in checks)


def _cells(value: ast.expr) -> list[ast.expr]:
    """In a table of cases, a row's class is no call for a result."""
    if not isinstance(value, (ast.List, ast.Tuple)):
        return [value]
    return [
        cell
        for row in value.elts
        for cell in (
            [*row.args, *(keyword.value for keyword in row.keywords)]
            if isinstance(row, ast.Call) and called_name(row)[:1].isupper()
            else [row]
        )
    ]


def _looked_at(statement: ast.stmt) -> Any:
    """Return the value under test in a statement that may be a check, or may call a helper that has one."""
    if isinstance(statement, ast.Assert) or (isinstance(statement, ast.If) and fails(statement.body)):
        return None if fails([statement]) else getattr(statement.test, "left", statement.test)
    if isinstance(statement, ast.With) and CHECK_CALL.fullmatch(called_name(statement.items[0].context_expr)):
        return getattr(statement.body[0], "value", None) or ast.Constant(None)
    call = statement.value if isinstance(statement, ast.Expr) else None
    call = call.value if isinstance(call, ast.Await) else call
    if not isinstance(call, ast.Call) or fails([statement]):
        return None
    return (
        call.args[0]
        if call.args and not re.match("assert_(any|has|not|called|awaited)", called_name(call))
        else call
    )


def _cases_and_options(function: Any) -> set[str]:
    marks = (mark for mark in function.decorator_list if called_name(mark) == "parametrize" and mark.args)
    names = {name for mark in marks for name in re.findall(r"\w+", ast.unparse(mark.args[0]))}
    parameters = function.args
    optional = parameters.args[len(parameters.args) - len(parameters.defaults) :] + parameters.kwonlyargs
    return names | {each.arg for each in optional} | ({parameters.kwarg.arg} if parameters.kwarg else set())


def _subject(node: Any) -> set[str]:
    """Return the variable that a check looks at: `bus` in `len(bus.calls)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return _subject(node.args[0]) if node.args and node.func.id in (*_LOOKING, "all") else set()
    inner = next(
        (vars(node)[part] for part in ("func", "value", "operand", "elt", "left") if part in vars(node)), None
    )
    return _subject(inner) if isinstance(inner, ast.expr) and _names(inner) else _names(node)


def _filters(node: ast.expr) -> list[ast.expr]:
    return [test for inner in ast.walk(node) if isinstance(inner, ast.comprehension) for test in inner.ifs]


def _calls(node: ast.expr) -> bool:
    return any(isinstance(inner, ast.Call) and called_name(inner) not in _LOOKING for inner in ast.walk(node))


def _names(node: ast.AST) -> set[str]:
    """A field of `self` is a variable of its own."""
    return {
        inner.id if isinstance(inner, ast.Name) else f"self.{inner.attr}"
        for inner in ast.walk(node)
        if isinstance(inner, ast.Name)
        or (isinstance(inner, ast.Attribute) and getattr(inner.value, "id", "") == "self")
    } - {"self"}
