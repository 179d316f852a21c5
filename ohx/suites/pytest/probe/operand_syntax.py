"""Make each statement that may be a check repeatable, with another value for any one of its operands."""

from __future__ import annotations

import ast
import copy
import json
from typing import Any

from .guards import Guards
from .syntax import CHECK_CALL, call, called_name

CHANGED = "@changed"  # stands in the origin of a value that was changed in place
_VALUE_OF = "@operand"
_OPERANDS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare)
_DISPLAYS = (ast.Tuple, ast.List, ast.Set, ast.Dict)
_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These would mean something else inside a lambda, or give a check a second way to hold.
_UNREPEATABLE = (ast.Await, ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.Or, ast.IfExp)
_OF_THE_FRAME = ("super", "locals", "vars", "eval", "exec")
_LONGEST_ORIGIN = 2000


def _lambda(body: ast.expr, *names: str) -> ast.expr:
    arguments = ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])
    return ast.copy_location(ast.Lambda(arguments, body), body)


def _is_on_self(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"


def _is_literal(node: ast.expr) -> bool:
    """An empty collection is none, since it is there to be filled."""
    try:
        return ast.literal_eval(node) not in ([], {})
    except (ValueError, TypeError):
        return False


class _Expand(ast.NodeTransformer):
    def __init__(self, bound: dict[str, ast.expr]) -> None:
        self._bound = bound

    def visit_Name(self, node: ast.Name) -> Any:
        return self._bound.get(node.id, node) if isinstance(node.ctx, ast.Load) else node


class OpenOperands(ast.NodeTransformer):
    def __init__(self, path: str) -> None:
        self._path = path
        self._variables: set[str] | None = None  # None outside functions
        self._bound: dict[str, ast.expr] = {}
        self._parameters: set[str] = set()
        self._guarded: set[ast.stmt] = set()

    def visit(self, node: Any) -> Any:
        visited = super().visit(node)
        if node not in self._guarded:
            return visited
        body = visited if isinstance(visited, list) else [visited]
        return ast.copy_location(ast.With([ast.withitem(call("facts.guarded", node), None)], body), node)

    def visit_FunctionDef(self, node: Any) -> Any:
        outer = self._variables, self._bound, self._parameters
        self._guarded |= Guards(node).statements
        stored = (n for n in ast.walk(node) if isinstance(getattr(n, "ctx", None), ast.Store))
        self._variables = {*(outer[0] or ()), *(n.id for n in stored if isinstance(n, ast.Name))}
        parameters = {n.arg for n in ast.walk(node.args) if isinstance(n, ast.arg)}
        self._parameters = parameters - self._variables
        self._variables |= parameters
        self._bound = {}
        self.generic_visit(node)
        self._variables, self._bound, self._parameters = outer
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        outer, self._variables = self._variables, None
        self.generic_visit(node)
        self._variables = outer
        return node

    def _expanded(self, node: ast.expr) -> Any:
        """Spell an expression without the variables that only name a step of it."""
        return _Expand(self._bound).visit(copy.deepcopy(node))

    def visit_Assign(self, node: Any) -> Any:
        if node.value is None:
            return node
        value = self._expanded(node.value)
        for target in getattr(node, "targets", None) or [node.target]:
            for name in (n for n in ast.walk(target) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store):
                is_whole = name is target and not isinstance(node, ast.AugAssign)
                origin = value if is_whole else ast.Tuple([self._expanded(target), name, value], ast.Load())
                self._bind(name.id, origin)
        return node

    def _bind(self, name: str, origin: ast.expr) -> None:
        text = ast.unparse(origin)
        self._bound[name] = (
            ast.Name(text[:_LONGEST_ORIGIN], ast.Load()) if len(text) > _LONGEST_ORIGIN else origin
        )

    visit_AnnAssign = visit_AugAssign = visit_Assign

    def visit_Assert(self, node: ast.Assert) -> Any:
        is_joined = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.And)
        parts = vars(node.test)["values"] if is_joined else [node.test]
        return [
            ast.copy_location(ast.Assert(self._check(part, node, True), node.msg), node) for part in parts
        ]

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Call):
            owner = getattr(getattr(node.value.func, "value", None), "id", "")
            changes_it = owner in self._bound and not CHECK_CALL.fullmatch(called_name(node.value))
            origin = self._expanded(node.value)
            node.value = self._check(node.value, node, False)
            if changes_it:  # As `rows.sort()` does.
                self._bind(owner, ast.Call(ast.Name(CHANGED, ast.Load()), [origin], []))
        return node

    def _check(self, node: ast.expr, at: ast.stmt, asserted: bool) -> ast.expr:
        if self._variables is None:
            return node
        place = (f"{self._path}:{at.lineno}", at.end_lineno)
        if any(isinstance(n, _UNREPEATABLE) or getattr(n, "id", "") in _OF_THE_FRAME for n in ast.walk(node)):
            return call("operands.unmeasured", node, *place, node)
        switches = sorted(
            f"{option.arg}={ast.unparse(option.value)}"
            for option in getattr(node, "keywords", ())
            if isinstance(getattr(option.value, "value", None), bool) or option.arg is None
        )
        table: list[dict[str, Any]] = []
        body = _lambda(self._opened(node, None, table), _VALUE_OF)
        shape = json.dumps([asserted, [called_name(node), *switches], table])
        return call("operands.check", node, *place, shape, body)

    def _opened(self, node: Any, parent: int | None, table: list[dict[str, Any]]) -> Any:
        """Wrap each operand as `value_of(index, lambda: operand)`, and describe it in `table`."""
        if not isinstance(node, (*_OPERANDS, *_DISPLAYS, *_SCOPES, ast.JoinedStr)):
            return self._within(node, parent, table)
        origin, variables = self._expanded(node), self._variables or set()
        if _is_literal(origin):
            return node
        index, name = len(table), getattr(node, "id", None)
        table.append(
            {
                "parent": parent,
                "text": ast.unparse(node)[:80],
                "origin": ast.unparse(origin),
                "callee": called_name(origin),
                "named": name is not None,
                "given": name in variables and name not in self._bound,  # as a parameter is
                "parameter": name in self._parameters and name not in self._bound,
                "on_self": _is_on_self(getattr(node, "func", node)),
                "closed": False,  # it depends on more than its operands
            }
        )
        if isinstance(node, (*_SCOPES, ast.JoinedStr)):
            loops = getattr(node, "generators", [])
            first = set(ast.walk(loops[0].iter)) if loops else set()
            own = {getattr(n, "id", None) for loop in loops for n in ast.walk(loop.target)}
            used = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and n not in first}
            table[index]["closed"] = not variables.isdisjoint(used - own)
            if loops:
                loops[0].iter = self._opened(loops[0].iter, index, table)
        else:
            self._within(node, index, table)
        value_of = ast.Name(_VALUE_OF, ast.Load())
        return ast.copy_location(ast.Call(value_of, [ast.Constant(index), _lambda(node)], []), node)

    def _within(self, node: Any, parent: int | None, table: list[dict[str, Any]]) -> Any:
        for field, value in ast.iter_fields(node):
            if field == "func" and isinstance(value, (ast.Name, ast.Attribute)):
                if not _is_on_self(value):
                    self._within(value, parent, table)
            elif field == "slice":
                continue
            elif isinstance(value, list):
                value[:] = [self._opened(v, parent, table) if isinstance(v, ast.AST) else v for v in value]
            elif isinstance(value, ast.expr):
                setattr(node, field, self._opened(value, parent, table))
        return node
