"""Make small faults on given lines."""

import ast
import copy
import random
import re
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from ohx.formats.python import Text, parse

_COMPARISONS: dict[type, tuple[type[ast.cmpop], ...]] = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
}
_ARITHMETIC: dict[type, type[ast.operator]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
    ast.Pow: ast.Mult,
    ast.BitAnd: ast.BitOr,
    ast.LShift: ast.RShift,
}
_OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any", "sorted": "list", "reversed": "iter"}
_DROPPED_METHODS = ("strip", "lstrip", "rstrip", "lower", "upper", "casefold", "title", "copy")
Node = ast.expr | ast.stmt


class Fault(Struct, frozen=True):
    path: str
    line: int
    before: str
    after: str
    start: int  # offsets into the file's text as UTF-8
    end: int
    reach: frozenset[int]  # a test that executes none of these lines cannot notice it; empty if any can

    def describe(self) -> str:
        return f"`{_brief(self.before)}` -> `{_brief(self.after)}`"

    def applied_to(self, content: bytes) -> bytes:
        if not self.path.endswith(".py"):
            return content[: self.start] + self.after.encode() + content[self.end :]
        wrapped = f"({self.after})" if _is_expression(self.after) else self.after
        return Text(content).edited([(self.start, self.end, wrapped)])


def choose_faults(
    read: Callable[[str], bytes | None], depths: Mapping[str, Mapping[int, int]], most: int, seed: int
) -> list[Fault]:
    """`depths` has the lines to aim at, each with its distance from the test. Near ones come first.

    Every line gets one fault before any line at the same distance gets its second.
    """
    shuffler = random.Random(seed)
    ranked = []
    for path in sorted(depths):
        by_line: dict[int, list[Fault]] = {}
        for fault in faults_in(path, read(path) or b"", set(depths[path])):
            by_line.setdefault(fault.line, []).append(fault)
        for faults in by_line.values():
            depth = min(depths[path].get(line, 99) for line in faults[0].reach)
            shuffler.shuffle(faults)
            ranked += [(depth + turn / 3, shuffler.random(), fault) for turn, fault in enumerate(faults)]
    return [fault for _, _, fault in sorted(ranked, key=lambda row: row[:2])[:most]]


def faults_in(path: str, content: bytes, lines: set[int]) -> Iterator[Fault]:
    """Yield the faults on the lines, and in the constants and the parameters' defaults that those may use."""
    module = parse(content)
    if module is None:
        return
    text = Text(content)
    users: dict[str, set[int]] = {}
    for name in ast.walk(module):
        if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Load) and name.lineno in lines:
            users.setdefault(name.id, set()).add(name.lineno)
    for top in module.body:
        target = top.targets[0] if isinstance(top, ast.Assign) else getattr(top, "target", None)
        used_at = users.get(getattr(target, "id", ""), set())
        for node, statement in _nodes(top, top):
            header = range(statement.lineno, _header_end(statement) + 1)
            if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
                # A parameter's default acts wherever the body runs.
                header = range(statement.lineno, (statement.end_lineno or 0) + 1)
            if not (reach := lines.intersection(header) | used_at):
                continue
            start, end = text.span(node)
            for changed in (*_variants(node, at_top=statement is top), *_forced(node, statement)):
                yield Fault(
                    path, node.lineno, ast.unparse(node), ast.unparse(changed), start, end, frozenset(reach)
                )


def with_another_last_digit(text: str) -> str:
    digit = int(text[-1])
    return text[:-1] + str(8 if digit == 9 else digit + 1)


def _header_end(statement: ast.stmt) -> int:
    body = getattr(statement, "body", None)
    return max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno or statement.lineno


def _nodes(node: ast.AST, statement: ast.stmt) -> Iterator[tuple[Node, ast.stmt]]:
    """Yield each node with its statement, but for docstrings, annotations, patterns and the insides of f-strings."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    statement = node if isinstance(node, ast.stmt) else statement
    if isinstance(node, Node):
        yield node, statement
    if not isinstance(node, ast.JoinedStr | ast.pattern | ast.Import | ast.ImportFrom | ast.Assert):
        for field, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST) and field not in ("annotation", "returns", "decorator_list"):
                    yield from _nodes(child, statement)


def _changed(node: Node, **fields: object) -> Node:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _variants(node: Node, at_top: bool) -> Iterator[Node]:
    match node:
        case ast.Compare(ops=[first, *rest]):
            yield from (_changed(node, ops=[other(), *rest]) for other in _COMPARISONS[type(first)])
        case ast.BinOp() | ast.AugAssign() if type(node.op) in _ARITHMETIC:
            yield _changed(node, op=_ARITHMETIC[type(node.op)]())
        case ast.BoolOp():
            yield _changed(node, op=ast.Or() if isinstance(node.op, ast.And) else ast.And())
        case ast.UnaryOp(op=ast.Not() | ast.USub()):
            yield node.operand
        case ast.Constant(value=bool() as value):
            yield ast.Constant(not value)
        case ast.Constant(value=int() as value):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=float() as value):
            yield ast.Constant(value * 1.01 if value else 1.0)
        case ast.Constant(value=str() as value) if re.fullmatch(r"[-+.:/0-9]*[0-9]", value):
            # An amount or a date. Garbling it would only crash whatever parses it.
            yield ast.Constant(with_another_last_digit(value))
        case ast.Constant(value=str() as value):
            yield ast.Constant("X" + value[1:-1] + "X" if len(value) < 3 else value.swapcase() + "X")
        case ast.JoinedStr():
            yield ast.BinOp(node, ast.Add(), ast.Constant("X"))
        case ast.IfExp():
            yield _changed(node, body=node.orelse, orelse=node.body)
        case ast.Call(func=ast.Name(id=name), args=[_, *_]) if name in _OPPOSITES:
            yield _changed(node, func=ast.Name(_OPPOSITES[name]), keywords=[])
        case ast.Call(func=ast.Attribute(value=owner, attr=method), args=[]) if method in _DROPPED_METHODS:
            yield owner
        case ast.Return(value=ast.expr() as value) if ast.unparse(value) != "None":
            yield ast.Return(ast.Constant(None))
        case ast.Expr() | ast.Raise() | ast.Break() | ast.Continue() | ast.Delete() if not at_top:
            yield ast.Pass()
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
            yield ast.Pass()


def _forced(node: Node, statement: ast.stmt) -> Iterator[Node]:
    """Make a filter let everything through, and force a condition that has no operator to change."""
    loops = getattr(node, "generators", ())
    if any(loop.ifs for loop in loops):
        yield _changed(node, generators=[_changed(loop, ifs=[]) for loop in loops])
    is_bare = isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
    if is_bare and isinstance(statement, ast.If) and node is statement.test:
        yield from (ast.Constant(True), ast.Constant(False))


def _is_expression(text: str) -> bool:
    module = parse(text.encode())
    return module is not None and isinstance(module.body[0], ast.Expr)


def _brief(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 70 else text[:67] + "..."
