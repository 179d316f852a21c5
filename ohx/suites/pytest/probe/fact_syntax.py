"""For comparing edited tests: make every check say exactly what it establishes."""

from __future__ import annotations

import ast
from typing import Any

from .guards import Guards
from .syntax import CHECK_CALL, SYMBOLS, call, called_name, fails, statement

# A value that went through one of these has lost something that a check could have seen.
_LOSSY = {
    "sorted",
    "set",
    "frozenset",
    "Counter",
    "round",
    "abs",
    "int",
    "bool",
    "min",
    "max",
    "floor",
    "ceil",
}
_LOSSY |= {"lower", "upper", "casefold", "title", "strip", "lstrip", "rstrip", "split", "replace", "sub"}
_LOSSY |= {"filter"}
_COLLECTING = ("append", "add", "extend")
_UNORDERED = {"sorted": "order", "Counter": "order", "set": "order set", "frozenset": "order set"}
_DISPLAYS = (ast.Tuple, ast.List, ast.ListComp, ast.DictComp)
_NEGATED = {"==": "!=", "in": "not in", "is": "is not", "<": ">=", ">": "<="}
_NEGATED |= {value: key for key, value in _NEGATED.items()}


def _unpacks(target: Any) -> int:
    """Return how many items an assignment to this target insists on."""
    parts = getattr(target, "elts", ())
    return 0 if any(isinstance(part, ast.Starred) for part in parts) else len(parts)


def _rounded_difference(left: Any, right: Any) -> tuple[Any, Any, Any] | None:
    """Return the parts of `round(abs(a - b), places) == 0`, which is how converters spell `assertAlmostEqual`."""
    is_zero = isinstance(right, ast.Constant) and right.value == 0
    if not (is_zero and getattr(getattr(left, "func", None), "id", "") == "round" and len(left.args) == 2):
        return None
    inner = left.args[0]
    inner = (
        inner.args[0] if getattr(getattr(inner, "func", None), "id", "") == "abs" and inner.args else inner
    )
    is_difference = isinstance(inner, ast.BinOp) and isinstance(inner.op, ast.Sub)
    return (inner.left, inner.right, left.args[1]) if is_difference else None


class RecordFacts(ast.NodeTransformer):
    def __init__(self, path: str) -> None:
        self._path = path
        self._locals: dict[str, ast.expr] = {}
        self._guarded: set[ast.stmt] = set()

    def visit(self, node: Any) -> Any:
        visited = super().visit(node)
        if node not in self._guarded:
            return visited
        return ast.copy_location(ast.With([ast.withitem(call("facts.guarded", node), None)], [visited]), node)

    def _site(self, node: Any) -> str:
        return f"{self._path}:{node.lineno}"

    def visit_FunctionDef(self, node: Any) -> Any:
        outer, self._locals = self._locals, dict(self._locals)
        self._guarded |= Guards(node).statements
        self.generic_visit(node)
        self._locals = outer
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Assign(self, node: Any) -> Any:
        self.generic_visit(node)
        target = node.targets[0] if isinstance(node, ast.Assign) else None
        if isinstance(target, ast.Name):
            vars(node.value)["ohx_losses"] = self._losses(node.value)
            self._locals[target.id] = node.value
        if isinstance(node.value, (ast.Compare, ast.BoolOp)) or called_name(node.value) in ("all", "isclose"):
            # It counts only if the very next check asserts it.
            node.value = call("facts.offer", node, self._established(node.value, True, self._site(node)))
        elif not isinstance(node.value, (ast.Tuple, ast.List)) and (count := _unpacks(target)):
            return [node, statement("facts.unpacked", node, self._site(node), count)]
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        losses = self._losses(node.value) if node.value else ()
        visited = self.visit_Assign(node)
        if losses:
            node.value = call(
                "facts.returned", node, " ".join(f"~{loss}" for loss in sorted(losses)), node.value
            )
        return visited

    def visit_Assert(self, node: ast.Assert) -> Any:
        site = self._site(node)
        node.test = call("facts.require", node, site, self._established(node.test, True, site))
        return node

    def visit_If(self, node: ast.If) -> Any:
        guards = fails(node.body)
        self.generic_visit(node)
        if guards:
            site = self._site(node)
            holds = ast.UnaryOp(ast.Not(), self._established(node.test, False, site))
            node.test = ast.UnaryOp(ast.Not(), call("facts.require", node, site, holds))
        return node

    def visit_For(self, node: ast.For) -> Any:
        """A loop that collects only some items is a filter in another spelling."""
        for choice in (inner for inner in ast.walk(node) if isinstance(inner, ast.If) and not inner.orelse):
            skips = isinstance(choice.body[-1], ast.Continue)
            for inner in ast.walk(node if skips else choice):
                owner = (
                    getattr(vars(inner)["func"], "value", None) if called_name(inner) in _COLLECTING else None
                )
                if (collection := self._locals.get(getattr(owner, "id", ""))) is not None:
                    vars(collection)["ohx_losses"] = self._losses(collection) | {"filter"}
        return self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> Any:
        expects = fails(node.body) or fails(node.orelse)
        self.generic_visit(node)
        if expects:
            for handler in node.handlers:
                if handler.type is not None:
                    handler.body.insert(
                        0, statement("facts.caught", handler, self._site(handler), handler.type)
                    )
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        name, site = called_name(node), self._site(node)
        if name in ("assertTrue", "assertFalse") and node.args and not isinstance(node.args[0], ast.Starred):
            wanted = name == "assertTrue"
            test = self._established(node.args[0], wanted, site)
            required = call("facts.require", node, site, test if wanted else ast.UnaryOp(ast.Not(), test))
            node.args[0] = required if wanted else ast.UnaryOp(ast.Not(), required)
        elif CHECK_CALL.fullmatch(name):
            node.func = call("facts.calling", node, site, name, self._traits(node.args[:2]), node.func)
        return node

    def _established(self, node: Any, wanted: bool, site: str) -> Any:
        """Wrap the parts of an expression that must hold when the whole has the truth value `wanted`."""
        name = called_name(node)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = self._established(node.operand, not wanted, site)
            return node
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And) == wanted:
            node.values = [self._established(value, wanted, site) for value in node.values]
            return node
        if isinstance(node, ast.BoolOp):
            return call("facts.either", node, len(node.values), node)
        if (
            name == ("all" if wanted else "any")
            and node.args
            and isinstance(node.args[0], (ast.GeneratorExp, ast.ListComp))
        ):
            node.args[0].elt = self._established(node.args[0].elt, wanted, site)
            return node
        if isinstance(node, ast.Compare) and (wanted or len(node.ops) == 1):
            return self._comparison(node, wanted)
        if name in ("isinstance", "isclose", "startswith", "endswith", "search", "match", "fullmatch"):
            node.func = call("facts.asking", node, name, wanted, node.func)
            return node
        return call("facts.truth", node, wanted, node)

    def _comparison(self, node: ast.Compare, wanted: bool) -> Any:
        symbols = tuple(SYMBOLS[type(op)] for op in node.ops)
        left, operands = node.left, [node.left, *node.comparators]
        difference = (
            left.args[0] if isinstance(left, ast.Call) and called_name(left) == "abs" and left.args else None
        )
        near = symbols[0] in (("<", "<=") if wanted else (">", ">=")) and len(symbols) == 1
        if near and isinstance(difference, ast.BinOp) and isinstance(difference.op, ast.Sub):
            return call("facts.within", node, symbols[0], difference.left, difference.right, operands[1])
        if wanted and symbols == ("==",) and (rounded := _rounded_difference(left, operands[1])):
            return call("facts.rounds_away", node, *rounded)
        claimed = symbols if wanted else (_NEGATED[symbols[0]],)
        return call("facts.compare", node, symbols, claimed, self._traits(operands), *operands)

    def _traits(self, operands: list[ast.expr]) -> str:
        traits = {loss for operand in operands for loss in self._losses(operand)}
        resolved = [self._locals.get(getattr(operand, "id", ""), operand) for operand in operands]
        if len(resolved) == 2 and all(isinstance(operand, _DISPLAYS) for operand in resolved):
            traits.add("+several")  # The test made the sequences, so their length is no fact.
        elif resolved and isinstance(resolved[0], (ast.ListComp, ast.DictComp)):
            traits.add("+several")
        if resolved and isinstance(resolved[0], ast.Constant):
            traits.add("+reversed")
        if any(called_name(operand) == "len" for operand in resolved):
            traits.add("+len")
        return " ".join(sorted(traits))

    def _losses(self, node: Any) -> set[str]:
        if "ohx_losses" in vars(node):
            return set(vars(node)["ohx_losses"])
        if isinstance(node, ast.Name):
            return self._losses(self._locals[node.id]) if node.id in self._locals else set()
        name = called_name(node)
        filtered = {"filter"} if any(loop.ifs for loop in getattr(node, "generators", ())) else set()
        if name == "join" and node.args:
            return self._losses(node.args[0])
        if name in _LOSSY or name in ("list", "tuple", "str"):
            inner = [node.func.value] if isinstance(node.func, ast.Attribute) else node.args[:1]
            own = _UNORDERED.get(name, name).split() if name in _LOSSY else ()
            return {*own, *(loss for part in inner for loss in self._losses(part))}
        parts = (
            node.elts
            if isinstance(node, (ast.Tuple, ast.List))
            else [node.elt]
            if isinstance(node, ast.ListComp)
            else ()
        )
        return filtered | {loss for part in parts for loss in self._losses(part)}
