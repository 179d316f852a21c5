"""Test code without what cannot change a result: comments, docstrings, annotations, messages and ids."""

import ast
import copy
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
_LABELS = ("id", "ids", "reason", "msg")
# How many arguments unittest's assertions take before their message.
_ARITY = dict.fromkeys(("assertTrue", "assertFalse", "assertIsNone", "assertIsNotNone"), 1)
_ARITY |= dict.fromkeys(
    ("assertEqual", "assertNotEqual", "assertIn", "assertNotIn", "assertIs", "assertIsInstance"), 2
)


class _Normalise(ast.NodeTransformer):
    def __init__(self) -> None:
        self._in_function = False

    def _visit_definition(self, node: Any) -> Any:
        # Inside a test, a definition may be the very thing that is tested, docstring and annotations included.
        if self._in_function:
            return node
        is_function = isinstance(node, Function)
        if is_function:
            node.returns = None
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None
        self._in_function = is_function
        self.generic_visit(node)
        self._in_function = False
        node.body = node.body or [ast.Pass()]
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_ClassDef = _visit_definition

    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> Any:
        return None

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None or not self._in_function:
            return node
        return ast.copy_location(ast.Assign([node.target], self.visit(node.value)), node)

    def visit_Assert(self, node: ast.Assert) -> Any:
        # A message is evaluated just before the failure, so one that could skip or exit stays.
        if node.msg is not None and not any(
            word in ast.unparse(node.msg) for word in ("skip(", "xfail(", "exit(")
        ):
            node.msg = None
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> Any:
        node.kind = None
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        name = called(node)
        if name in _ARITY:
            # unittest's message is evaluated before the check, so one that calls anything stays.
            labels = [*node.args[_ARITY[name] :], *(k.value for k in node.keywords if k.arg in _LABELS)]
            if any(isinstance(n, ast.Call | ast.NamedExpr) for label in labels for n in ast.walk(label)):
                return self.generic_visit(node)
        if name in ("parametrize", "param", "skip", "skipif", "xfail", "fixture", *_ARITY):
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _LABELS]
        node.args = node.args[: _ARITY.get(name)]
        return self.generic_visit(node)


def normalised(module: ast.Module) -> ast.Module:
    result: ast.Module = _Normalise().visit(copy.deepcopy(module))
    return result


def called(node: ast.AST) -> str:
    """Return the last name of what is called, or of a bare decorator."""
    target = node.func if isinstance(node, ast.Call) else node
    return target.attr if isinstance(target, ast.Attribute) else getattr(target, "id", "")


def same(a: ast.AST | None, b: ast.AST | None) -> bool:
    return a is b or (a is not None and b is not None and ast.dump(a) == ast.dump(b))
