"""In changed source files: show the probe which way each decision on a changed line goes."""

from __future__ import annotations

import ast
from typing import Any

from .syntax import call, called_name, statement


class ShowDecisions(ast.NodeTransformer):
    """Each choice on a changed line goes through the probe, which notes it. A run with varied inputs can reverse it."""

    def __init__(self, path: str, changed: set[int]) -> None:
        self._path, self._changed = path, changed

    def _site(self, node: Any) -> str:
        return f"{self._path}:{node.lineno}:{node.col_offset}:{node.end_lineno}:{node.end_col_offset}"

    def _decided(self, node: ast.expr) -> ast.expr:
        is_shown = isinstance(node, (ast.Compare, ast.BoolOp)) or called_name(node) == "decided"
        return node if is_shown else self._shown(node)

    def _shown(self, node: ast.expr) -> ast.expr:
        return call("calls.decided", node, self._site(node), node) if node.lineno in self._changed else node

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        return self._shown(node)

    def visit_If(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = self._test(node.test)
        return node

    visit_IfExp = visit_If

    def _test(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.BoolOp):
            node.values[-1] = self._test(node.values[-1])
        return self._decided(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        node.values[:-1] = map(self._decided, node.values[:-1])
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        site = self._site(node)
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "get" and node.lineno in self._changed:
            node.func = call("calls.looking_up", node, site, node.func)
        return node

    def visit_match_case(self, node: Any) -> Any:
        node.body = [self.visit(each) for each in node.body]
        is_default = type(node.pattern).__name__ == "MatchAs" and node.pattern.pattern is None
        if node.guard:
            node.guard = self._test(self.visit(node.guard))
        if node.pattern.lineno in self._changed and not is_default:
            matched = call("calls.decided", node.pattern, self._site(node.pattern), True)
            node.guard = (
                ast.copy_location(ast.BoolOp(ast.And(), [matched, node.guard]), matched)
                if node.guard
                else matched
            )
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        self.generic_visit(node)
        if node.lineno in self._changed:
            node.body.insert(0, statement("calls.caught", node, f"{self._path}:{node.lineno}"))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_arg(self, node: Any) -> Any:
        return node

    visit_TypeAlias = visit_arg


class ShowDecisionsOnTexts(ShowDecisions):
    """For one function's statements in a run that a verdict rests on, so it touches as little as it can.

    Code inside the function may be pickled by value or read as bytecode, and an annotation may be read as text.
    """

    def _shown(self, node: ast.expr) -> ast.expr:
        has_a_text = any(type(getattr(each, "value", None)) is str for each in ast.walk(node))
        return super()._shown(node) if has_a_text else node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = visit_Lambda = ShowDecisions.visit_arg
    visit_GeneratorExp = visit_match_case = ShowDecisions.visit_arg
    visit_Call = visit_ExceptHandler = ast.NodeTransformer.generic_visit
