"""Make the tests tell the probe which checks run, and what they compare. Line numbers stay as they are."""

from __future__ import annotations

import ast
from typing import Any

from .syntax import CHECK_CALL, SYMBOLS, call, called_name, fails, split_docstring, statement

# What a text can be asked, with yes or no for an answer.
_QUESTIONS = frozenset(name for name in dir(str) if name.startswith("is") or name.endswith("swith"))


class MarkChecks(ast.NodeTransformer):
    """Runs before pytest rewrites the assertions."""

    def __init__(self, path: str) -> None:
        self._path, self._loops, self._functions = path, 0, 0

    def _site(self, node: Any) -> str:
        return f"{self._path}:{node.lineno}" + ("*" if self._loops else "")

    def _select(self, node: Any) -> None:
        for inner in ast.walk(node):
            if isinstance(inner, ast.Compare):
                vars(inner)["ohx_checked"] = True
            elif isinstance(inner, ast.Call) and isinstance(inner.func, ast.Attribute):
                vars(inner.func)["ohx_checked"] = True

    def visit_Assert(self, node: ast.Assert) -> Any:
        self._select(node.test)
        return [statement("checks.ran", node, self._site(node)), node]

    def visit_If(self, node: ast.If) -> Any:
        guards = fails(node.body)
        self.generic_visit(node)
        if not guards:
            return node
        self._select(node.test)
        return [statement("checks.ran", node, self._site(node)), node]

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        name = called_name(node)
        if CHECK_CALL.fullmatch(name):
            if name in ("assertTrue", "assertFalse") and node.args:
                self._select(node.args[0])
            node.func = call("checks.calling", node.func, self._site(node), name, node.func)
        return node

    def visit_Assign(self, node: Any) -> Any:
        if isinstance(node.value, ast.Compare) and self._functions == 1:
            self._select(node.value)
        return self.generic_visit(node)

    visit_Return = visit_Assign

    def visit_For(self, node: Any) -> Any:
        self._loops += 1
        self.generic_visit(node)
        self._loops -= 1
        return node

    visit_AsyncFor = visit_For

    def visit_FunctionDef(self, node: Any) -> Any:
        loops, self._loops = self._loops, 0
        self._functions += 1
        self.generic_visit(node)
        self._functions -= 1
        self._loops = loops
        docstring, body = split_docstring(node)
        if body and not self._functions and node.name.lower().startswith("test"):
            witness = [statement("checks.raised", node, node.name), ast.copy_location(ast.Raise(), body[-1])]
            guarded = ast.copy_location(
                ast.Try(body, [ast.ExceptHandler(None, None, witness)], [], []), body[0]
            )
            node.body = [
                *docstring,
                statement("checks.entered", body[0], self._site(node), node.name),
                guarded,
            ]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef


class ShowComparisons(ast.NodeTransformer):
    """Runs after pytest, so that its explanations of failures stay as they are."""

    def __init__(self, path: str) -> None:
        self._path = path

    def visit_Assign(self, node: ast.Assign) -> Any:
        by_pytest = getattr(node.targets[0], "id", "").startswith("@py_assert")
        if by_pytest and isinstance(node.value, (ast.Compare, ast.Attribute)):
            vars(node.value)["ohx_checked"] = True
            ast.copy_location(node.value, node)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if node.attr in _QUESTIONS and vars(node).get("ohx_checked"):
            return call("checks.asking", node, f"{self._path}:{node.lineno}", node.attr, node)
        return node

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        if (
            not vars(node).get("ohx_checked")
            or len(node.ops) > 1
            or isinstance(node.ops[0], (ast.Is, ast.IsNot))
        ):
            return node
        operands = [node.left, node.comparators[0]]
        arguments = [f"{self._path}:{node.lineno}", SYMBOLS[type(node.ops[0])], *operands]
        if all(isinstance(operand, (ast.Name, ast.Constant)) for operand in operands):
            return call(
                "checks.compared", node, *arguments, node
            )  # The comparison stays in the test's own frame.
        return call("checks.compare", node, *arguments)
