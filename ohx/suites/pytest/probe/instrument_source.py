"""In changed source files: show the probe `sys.modules`, and the calls of changed functions."""

from __future__ import annotations

import ast
import bisect
from typing import Any

from .instrument_decisions import ShowDecisionsOnTexts
from .syntax import (
    FUNCTIONS,
    call,
    called_name,
    compiles,
    noting,
    runs_as_written,
    split_docstring,
    statement,
)

_WATCHED = ("modules", "argv", "orig_argv", "meta_path")


def can_be_marked(node: ast.stmt) -> bool:
    """`pass` and `...` are marked too, since they may be all that is left of a block."""
    is_ellipsis = isinstance(node, ast.Expr) and getattr(node.value, "value", None) is Ellipsis
    return is_ellipsis or isinstance(node, ast.Pass) or runs_as_written(node)


def mark_executed(node: Any, path: str, changed: set[int]) -> None:
    """Before each changed statement, note that it was reached."""
    if isinstance(node, ast.stmt) and changed.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1)):
        return
    if any(map(compiles, getattr(node, "decorator_list", ()))):
        return
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            mark_executed(child, path, changed)
    for field in ("body", "orelse", "finalbody"):
        block: list[ast.stmt] = []
        for inner in getattr(node, field, ()):
            if inner.lineno in changed and can_be_marked(inner):
                block.append(noting("executed", f"{path}:{inner.lineno}", inner))
            block.append(inner)
        if block:
            setattr(node, field, block)


def _spans(node: Any, lines: list[int]) -> bool:
    first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
    return bisect.bisect_left(lines, first) < bisect.bisect_right(lines, node.end_lineno)


class WatchSource(ast.NodeTransformer):
    def __init__(
        self, path: str, changed: set[int], recorded: list[str], source: bytes | None = None
    ) -> None:
        self._path, self._changed, self._recorded = path, changed, recorded
        self._aliases: set[str] = set()
        self._names: list[str] = []
        self._recording = False
        named = (
            n
            for n, line in enumerate((source or b"").splitlines(), 1)
            if b"modules" in line or b"argv" in line or b"meta_path" in line
        )
        self._wanted = None if source is None else sorted({*changed, *named})

    def visit(self, node: ast.AST) -> Any:
        """Skip the statements that need no instrumentation, which in a large file are most."""
        if self._wanted is None or self._aliases or self._recording or not isinstance(node, ast.stmt):
            return super().visit(node)
        if _spans(node, self._wanted) or isinstance(node, ast.ClassDef) or self._is_recorded(node):
            return super().visit(node)
        return self.generic_visit(node) if self._recorded and isinstance(node, (ast.If, ast.Try)) else node

    def _is_recorded(self, node: Any) -> bool:
        return isinstance(node, FUNCTIONS) and ".".join([*self._names, node.name]) in self._recorded

    def visit_ImportFrom(self, node: ast.ImportFrom) -> Any:
        if node.module == "sys":
            self._aliases |= {alias.asname or alias.name for alias in node.names if alias.name in _WATCHED}
        return node

    def visit_Name(self, node: ast.Name) -> Any:
        watched = node.id in self._aliases and isinstance(node.ctx, ast.Load)
        return call("watch.seen", node, node) if watched else node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        watched = node.attr in _WATCHED and isinstance(node.ctx, ast.Load)
        return call("watch.seen", node, node) if watched else node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        namespace = getattr(node.value, "attr", "") == "__dict__" or called_name(node.value) == "vars"
        self.generic_visit(node)
        watched = namespace and isinstance(node.ctx, ast.Load) and node.lineno in self._changed
        return call("watch.seen", node, node) if watched else node

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        name = called_name(node) if node.lineno in self._changed else ""
        if name == "isinstance" and node.args and "Mock" in ast.unparse(node.args[-1]):
            return call("watch.is_a_mock", node, node)
        return call("watch.seen", node, node) if name in ("getattr", "eval") else node

    # Patterns and annotations must stay exactly as written.
    def visit_MatchValue(self, node: Any) -> Any:
        return node

    visit_MatchClass = visit_arg = visit_MatchValue

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        self._names.append(node.name)
        self.generic_visit(node)
        self._names.pop()
        return node

    def visit_FunctionDef(self, node: Any) -> Any:
        name = ".".join([*self._names, node.name])
        outer, self._recording = self._recording, name in self._recorded
        recording = self._recording
        if recording and self._changed:
            node.body = list(map(ShowDecisionsOnTexts(self._path, self._changed).visit, node.body))
        self._names += [node.name, "<locals>"]
        returns, node.returns = node.returns, None
        self.generic_visit(node)
        node.returns = returns
        del self._names[-2:]
        self._recording = outer
        docstring, body = split_docstring(node)
        if recording and body:
            found = node.args
            positional: list[ast.expr] = [
                ast.Name(a.arg, ast.Load()) for a in (*found.posonlyargs, *found.args)
            ]
            if found.vararg:
                positional.append(ast.Starred(ast.Name(found.vararg.arg, ast.Load()), ast.Load()))
            keys: list[Any] = [ast.Constant(a.arg) for a in found.kwonlyargs]
            if found.kwarg:
                keys.append(None)  # This is how `ast` spells `**`.
            named: list[ast.expr] = [
                ast.Name(a.arg, ast.Load()) for a in (*found.kwonlyargs, found.kwarg) if a
            ]
            arguments = (self._path, name, ast.Tuple(positional, ast.Load()), ast.Dict(keys, named))
            ending = statement("calls.returned", body[-1], None)
            beginning = ast.fix_missing_locations(statement("calls.called", body[0], *arguments))
            told = [statement("calls.raised", body[-1]), ast.copy_location(ast.Raise(), body[-1])]
            handler = ast.copy_location(ast.ExceptHandler(None, None, told), body[-1])
            guarded = ast.copy_location(ast.Try(body, [handler], [], []), body[0])
            node.body = [*docstring, beginning, guarded, ending]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Yield(self, node: ast.Yield) -> Any:
        self.generic_visit(node)
        if self._recording:
            node.value = call("calls.yielded", node, node.value)
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        if self._recording and node.value is None:  # An asynchronous generator cannot return a value.
            return [statement("calls.returned", node, None), node]
        if self._recording:
            node.value = call("calls.returned", node, node.value)
        return node
