"""A Python file or snippet: what its names stand for."""

import ast
import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeGuard, TypeVar

from ohx.audit.model import FileLine

AnyFunction = ast.FunctionDef | ast.AsyncFunctionDef
_Node = TypeVar("_Node", bound=ast.AST)
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_PATH_CALLS = ("shutil.which", "Path", "pathlib.Path", "str", "os.path.join")
_MOST_STEPS = 6


class Module:
    def __init__(self, path: str, tree: ast.Module, first_line: int = 1) -> None:
        self.path, self.tree, self._offset = path, tree, first_line - 1
        self._by_type: dict[type, list[ast.AST]] = defaultdict(list)
        self.parents: dict[ast.AST, ast.AST] = {}
        self._scopes: dict[ast.AST, ast.AST] = {tree: tree}
        self._within: dict[ast.AST, list[ast.AST]] = defaultdict(list)
        self._bound: dict[tuple[ast.AST, str], list[ast.expr]] = defaultdict(list)
        self.imports: dict[str, str] = {}
        self.imported: list[tuple[str, ast.stmt]] = []
        waiting: list[ast.AST] = [tree]
        while waiting:
            node = waiting.pop()
            scope = node if isinstance(node, AnyFunction) else self._scopes[node]
            self._by_type[type(node)].append(node)
            self._within[self._scopes[node]].append(node)
            self._bind(node, scope)
            for child in reversed(list(ast.iter_child_nodes(node))):
                if not isinstance(child, ast.expr_context):
                    self.parents[child], self._scopes[child] = node, scope
                    waiting.append(child)
        self.definitions: list[AnyFunction] = [*self.all(ast.FunctionDef), *self.all(ast.AsyncFunctionDef)]
        self.functions = {function.name: function for function in self.definitions}
        self.calls = [(self.name(call.func), call) for call in self.all(ast.Call)]
        self.strings = [
            (node.value, node)
            for node in self.all(ast.Constant)
            if isinstance(node.value, str) and not isinstance(self.parents[node], ast.Expr)
        ]

    def _bind(self, node: ast.AST, scope: ast.AST) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                if alias.asname:
                    self.imports[alias.asname] = alias.name
                self.imported.append((alias.name, node))
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                self.imports[alias.asname or alias.name] = f"{node.module}.{alias.name}"
            self.imported.append((node.module or "", node))
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for target in targets:
                self._bind_target(target, node.value, scope)
        elif isinstance(node, ast.For):
            self._bind_target(node.target, _made_from(node.iter), scope)
        elif isinstance(node, ast.AugAssign):
            loop = self.parents[node]
            parts = [node.value, loop.iter] if isinstance(loop, ast.For) else [node.value]
            self._bind_target(node.target, _made_from(*parts), scope)
        elif isinstance(node, ast.withitem) and node.optional_vars:
            self._bind_target(node.optional_vars, node.context_expr, scope)
        elif isinstance(node, AnyFunction):
            named = [*node.args.posonlyargs, *node.args.args]
            for argument, default in zip(reversed(named), reversed(node.args.defaults), strict=False):
                self._bound[node, argument.arg].append(default)

    def _bind_target(self, target: ast.expr, value: ast.expr, scope: ast.AST) -> None:
        if isinstance(target, ast.Name):
            self._bound[scope, target.id].append(value)
        elif isinstance(target, ast.Attribute):
            self._bound[self.tree, target.attr].append(value)
        elif isinstance(target, ast.Tuple):
            parts = value.elts if isinstance(value, ast.Tuple) else []
            for at, each in enumerate(target.elts):
                part = parts[at] if len(parts) == len(target.elts) else _made_from(value)
                self._bind_target(each, part, scope)

    def all(self, kind: type[_Node]) -> list[_Node]:
        return self._by_type.get(kind, [])  # type: ignore[return-value]

    def within(self, function: ast.AST) -> Iterator[ast.AST]:
        for node in self._within.get(function, ()):
            yield node
            if isinstance(node, AnyFunction):
                yield from self.within(node)

    def scope(self, node: ast.AST) -> ast.AST:
        return self._scopes.get(node, self.tree)

    def at(self, node: ast.AST) -> FileLine:
        return FileLine(self.path, int(getattr(node, "lineno", 1)) + self._offset)

    def name(self, node: ast.AST) -> str:
        """Spell a dotted name with its import resolved. What is not a name gives nothing before its dot."""
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        head = self.imports.get(node.id, node.id) if isinstance(node, ast.Name) else ""
        return ".".join([head, *reversed(parts)])

    def verb(self, node: ast.AST) -> str:
        """The last part of the name that a call calls; "" for anything but a call."""
        return self.name(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""

    def sources(self, node: ast.AST) -> list[ast.expr]:
        """What a name was given, or what a function or fixture of this file returns."""
        if isinstance(node, ast.Attribute) and self.name(node.value) in ("self", "cls"):
            return self._bound.get((self.tree, node.attr), [])
        called = node.func if isinstance(node, ast.Call) else node
        if not isinstance(called, ast.Name):
            return []
        scope = self.scope(node)
        while called is node:
            if given := self._bound.get((scope, called.id)):
                return [value for value in given if value.lineno <= called.lineno][-3:] or given[-3:]
            if scope is self.tree:
                break
            scope = self.scope(scope)
        return self.returned(self.functions[called.id])[-3:] if called.id in self.functions else []

    def returned(self, function: AnyFunction) -> list[ast.expr]:
        inside = self._within.get(function, [])
        return [each.value for each in inside if isinstance(each, ast.Return | ast.Yield) and each.value]

    def resolve(self, node: ast.expr) -> ast.expr:
        for _ in range(_MOST_STEPS):
            if not (found := self.sources(node)) or (isinstance(node, ast.Call) and len(found) > 1):
                break
            node = found[-1]
        return node

    def reach(self, node: ast.AST) -> Iterator[ast.AST]:
        """Every node of an expression, and of the values behind its names."""
        seen, waiting = {node}, [node]
        while waiting and len(seen) < 1000:
            yield (current := waiting.pop())
            behind = (*ast.iter_child_nodes(current), *self.sources(current))
            new = [each for each in behind if each not in seen]
            seen.update(new)
            waiting += new

    def words(self, node: ast.AST) -> set[str]:
        """The strings and attribute names that go into a value."""
        found = (getattr(each, "attr", None) or getattr(each, "value", None) for each in self.reach(node))
        return {word for word in found if isinstance(word, str)}

    def number(self, node: ast.expr | None, steps: int = _MOST_STEPS) -> float | None:
        node = node and self.resolve(node)
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return float(node.value) if abs(node.value) < 1e300 else None
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and steps:
            return None if (inner := self.number(node.operand, steps - 1)) is None else -inner
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC and steps:
            left, right = self.number(node.left, steps - 1), self.number(node.right, steps - 1)
            return float(_ARITHMETIC[type(node.op)](left, right)) if left is not None and right else None
        return None

    def text(self, node: ast.expr, steps: int = _MOST_STEPS) -> str:
        """A string or a path, with `$VALUE` for its unknown parts."""
        node = self.resolve(node)
        if isinstance(node, ast.Constant):
            return node.value[:10_000] if isinstance(node.value, str) else "$VALUE"
        parts: list[ast.expr] = []
        if isinstance(node, ast.JoinedStr):
            parts = [part.value if isinstance(part, ast.FormattedValue) else part for part in node.values]
        elif isinstance(node, ast.BinOp):
            parts = [node.left, node.right]
        elif isinstance(node, ast.Call) and self.name(node.func) in _PATH_CALLS:
            parts = node.args
        elif self.name(node) == "sys.executable":
            return "python"
        glue = "/" if isinstance(node, ast.Call) or isinstance(getattr(node, "op", None), ast.Div) else ""
        texts = [self.text(part, steps - 2) for part in parts[:12] if steps > 0]
        return glue.join(texts) if texts else "$VALUE"


def compares(node: ast.AST | None, *operators: type[ast.cmpop]) -> TypeGuard[ast.Compare]:
    """Say whether the node is a comparison that starts with one of these operators."""
    return isinstance(node, ast.Compare) and isinstance(node.ops[0], operators)


def _made_from(*values: ast.expr) -> ast.expr:
    """Make a node that stands for a value that depends on these, but is none of them."""
    return ast.copy_location(ast.Starred(ast.Tuple(list(values))), values[0])


def argument(call: ast.Call, position: int | None, *names: str) -> ast.expr | None:
    named = next((keyword.value for keyword in call.keywords if keyword.arg in names), None)
    return named or (call.args[position] if position is not None and position < len(call.args) else None)
