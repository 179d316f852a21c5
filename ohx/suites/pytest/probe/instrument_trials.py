"""For runs with varied inputs: a test shows its inputs and its answers."""

from __future__ import annotations

import ast
from typing import Any

from .syntax import FUNCTIONS, SYMBOLS, call, called_name, split_docstring, statement

_EXPECTS_AN_ERROR = (
    "raises",
    "warns",
    "assertRaises",
    "assertRaisesRegex",
    "assertWarns",
    "assertWarnsRegex",
)
# What these are given is an expected value, a name, or how long the test takes.
_TAKES_NO_INPUT = ("approx", "getattr", "setattr", "patch", "range", "float", "sleep")
_LITERAL = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.UnaryOp, ast.unaryop, ast.expr_context)


def _is_literal(node: ast.AST) -> bool:
    return all(isinstance(inner, _LITERAL) for inner in ast.walk(node))


def _with(manager: ast.expr, body: list[ast.stmt], at: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.With([ast.withitem(manager)], body), at)


def _taking(name: str, test: ast.stmt) -> ast.stmt:
    given = call("inputs.argument", test, name, ast.Name(name, ast.Load()))
    return ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], given), test)


class OpenTests(ast.NodeTransformer):
    """A check records its answer and stops nothing. Neither does an error, so that later examples still run."""

    def __init__(self, path: str, module: ast.Module) -> None:
        self._path, self._depth = path, 0
        self._columns: dict[
            int, dict[int, int]
        ] = {}  # line -> column -> the number of that check in the line
        targets = (
            node
            for each in module.body
            if isinstance(each, (ast.Assign, ast.AnnAssign))
            for node in ast.walk(each)
        )
        self._constants = {n.id for n in targets if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        self._plain: set[str] = set()  # the names in this function that hold a literal or a parameter

    def _site(self, node: Any) -> str:
        # A column would differ between the sides where the change has renamed something earlier in the line.
        columns = self._columns.setdefault(node.lineno, {})
        return f"{self._path}:{node.lineno}:{columns.setdefault(node.col_offset, len(columns))}"

    def visit_FunctionDef(self, node: Any) -> Any:
        outer, is_a_test = self._plain, not self._depth and node.name.lower().startswith("test")
        assigned = (
            each for each in ast.walk(node) if isinstance(each, ast.Assign) and _is_literal(each.value)
        )
        self._plain = {getattr(each.targets[0], "id", "") for each in assigned} | self._constants
        self._plain |= {each.arg for each in node.args.args} if is_a_test else set()
        docstring, body = split_docstring(node)
        self._depth += 1
        names = [each.arg for each in node.args.args] if is_a_test and node.decorator_list else []
        node.body = [*docstring, *(_taking(name, node) for name in names), *self._block(body, is_a_test)]
        self._depth, self._plain = self._depth - 1, outer
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def _block(self, body: list[ast.stmt], goes_on: bool) -> list[ast.stmt]:
        found = []
        for node in body:
            is_error_check = (
                isinstance(node, ast.With) and called_name(node.items[0].context_expr) in _EXPECTS_AN_ERROR
            )
            if is_error_check:
                found.append(self._expecting(node))
            elif goes_on and isinstance(node, (ast.For, ast.AsyncFor, ast.With, ast.AsyncWith, ast.If)):
                inner, node.body = node.body, []
                self.generic_visit(node)
                node.body = self._block(inner, True)
                found.append(_with(call("trial.step", node, ""), [node], node))
            elif goes_on and not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Global, ast.Nonlocal)):
                is_check = isinstance(node, ast.Assert) or "assert" in called_name(
                    getattr(node, "value", None)
                )
                site = (
                    self._site(getattr(node, "test", None) or getattr(node, "value", node))
                    if is_check
                    else ""
                )
                found.append(_with(call("trial.step", node, site), self._statements(node), node))
            else:
                found += self._statements(node)
        return found

    def _statements(self, node: ast.stmt) -> list[ast.stmt]:
        visited = self.visit(node)
        return visited if isinstance(visited, list) else [visited]

    def _expecting(self, node: Any) -> ast.stmt:
        node.body = self._block(node.body, False)
        first = node.items[0]
        first.context_expr = call("trial.expecting", node, self._site(node), first.context_expr)
        return node  # type: ignore[no-any-return]

    def visit_With(self, node: ast.With) -> Any:
        is_error_check = self._depth and called_name(node.items[0].context_expr) in _EXPECTS_AN_ERROR
        return self._expecting(node) if is_error_check else self.generic_visit(node)

    def visit_Assert(self, node: ast.Assert) -> Any:
        if not self._depth:
            return node
        test = node.test
        parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
        return [self._check(part, node) for part in parts]

    def _check(self, test: ast.expr, at: ast.stmt) -> ast.stmt:
        site = self._site(test)
        if not isinstance(test, ast.Compare) or len(test.ops) > 1:
            return statement("trial.held", at, site, self.visit(test))
        symbol = SYMBOLS[type(test.ops[0])]
        answer, operands = self._operands([test.left, test.comparators[0]], symbol.endswith("in"))
        return statement("trial.compared", at, site, symbol, answer, *operands)

    def _operands(self, pair: list[ast.expr], is_membership: bool) -> tuple[int, list[ast.expr]]:
        """Which of the two is the answer. The other is what the test expects, and is no input."""

        def rank(node: ast.expr) -> int:
            is_plain = isinstance(node, ast.Name) and node.id in self._plain
            return 2 if _is_literal(node) or called_name(node) == "approx" else int(is_plain)

        left, right = map(rank, pair)
        answer = int(left > right or (is_membership and left == right))
        return answer, [self.visit(node) if place == answer else node for place, node in enumerate(pair)]

    def visit_Call(self, node: ast.Call) -> Any:
        name = called_name(node)
        if not self._depth or name in _TAKES_NO_INPUT:
            return node if name != "setattr" else self._only_last(node)
        if "assert" not in name:
            self.generic_visit(node)
            node.args = [self._flag(each) for each in node.args]
            for keyword in node.keywords:
                keyword.value = self._flag(keyword.value)
            return node
        answer, is_plain = 0, not any(isinstance(each, ast.Starred) for each in node.args)
        if (
            len(node.args) > 1
            and is_plain
            and not name.startswith(("assertRaises", "assertTrue", "assertFalse"))
        ):
            answer, node.args[:2] = self._operands(node.args[:2], name.endswith("In"))
        else:
            node.args = [self.visit(each) for each in node.args]
        node.func = call("trial.calling", node, self._site(node), answer, self.visit(node.func))
        return node

    def _only_last(self, node: ast.Call) -> ast.Call:
        node.args[-1:] = map(self.visit, node.args[-1:])
        return node

    def _flag(self, node: ast.expr) -> ast.expr:
        is_flag = isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, bool))
        return call("inputs.given", node, node) if is_flag else node

    def visit_Constant(self, node: ast.Constant) -> Any:
        is_input = self._depth and type(node.value) in (str, bytes, int, float)
        return call("inputs.given", node, node) if is_input else node

    def _display(self, node: Any) -> Any:
        if not self._depth or isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
            return node
        return call("inputs.given", node, node) if _is_literal(node) else self.generic_visit(node)

    visit_List = visit_Tuple = visit_Set = visit_UnaryOp = _display

    def visit_Dict(self, node: ast.Dict) -> Any:
        if self._depth:
            node.keys = [
                call("inputs.key", k, k) if isinstance(k, ast.Constant) else k and self.visit(k)
                for k in node.keys
            ]
            node.values = [self.visit(each) for each in node.values]
        return node

    def visit_Name(self, node: ast.Name) -> Any:
        is_input = self._depth and node.id in self._constants and isinstance(node.ctx, ast.Load)
        return call("inputs.given", node, node) if is_input else node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        node.value = self.visit(node.value)
        node.slice = (
            node.slice
            if _is_literal(node.slice) or isinstance(node.slice, ast.Slice)
            else self.visit(node.slice)
        )
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        for place, part in enumerate(node.values if self._depth else ()):
            if isinstance(part, ast.FormattedValue):
                part.value = self.visit(part.value)
            else:
                node.values[place] = ast.FormattedValue(self.visit(part), -1, None)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.value = node.value and self.visit(node.value)
        return node

    # Patterns and annotations must stay exactly as written.
    def visit_MatchValue(self, node: Any) -> Any:
        return node

    visit_MatchMapping = visit_arg = visit_TemplateStr = visit_Interpolation = visit_MatchValue
