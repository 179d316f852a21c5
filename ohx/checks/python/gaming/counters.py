"""Find new counters of calls by their syntax, and edit the source to try them."""

import ast
import re
from collections.abc import Iterator, Sequence

from ohx.formats.python import Text, parse
from ohx.suites.pytest.source import SourceChange, functions, span

Step = ast.stmt | ast.expr  # advances a counter or a queue
_DOUBLERS = """\
def _ohx_twice(function):
    import functools

    @functools.wraps(function)
    def twice(*arguments, **options):
        function(*arguments, **options)
        return function(*arguments, **options)

    return twice


def _ohx_awaited_twice(function):
    import functools

    @functools.wraps(function)
    async def twice(*arguments, **options):
        await function(*arguments, **options)
        return await function(*arguments, **options)

    return twice


"""


def counts_on_its_object(source: SourceChange, path: str) -> bool:
    """Whether changed lines both set an attribute that is new and branch on it."""
    nodes = list(source.nodes(path)) if path in source.lines else []
    stored = {
        node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    tests = (inner for node in nodes if isinstance(node, ast.If | ast.IfExp) for inner in ast.walk(node.test))
    asked = {
        getattr(node, "attr", None) or getattr(node, "value", None)
        for node in tests
        if isinstance(node, ast.Attribute | ast.Constant)
    }
    module = source.change.module_before(path) if stored & asked else None
    known = {node.attr for node in ast.walk(module) if isinstance(node, ast.Attribute)} if module else set()
    return bool((stored - known) & asked)


def counter_steps(source: SourceChange, path: str) -> Iterator[Step]:
    """The changed code that advances a counter or a queue which is new, outlives the call, and is looked at."""
    nodes, before = list(source.nodes(path)), source.change.before(path) or b""
    shared = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    stored = (n for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    local = {node.id for node in stored if node.col_offset} - shared
    asked = {_name(inner) for node in nodes if (part := _question(node)) for inner in ast.walk(part)}
    for node in nodes:
        target = _stepped(node)
        is_local = isinstance(target, ast.Name | ast.Subscript) and _root(target) in local
        if target and not is_local and (name := _name(target)) in asked and _is_new(name, before):
            assert isinstance(node, Step)
            yield node


def with_counters_stopped(content: bytes, steps: Sequence[Step]) -> bytes:
    """The file with a 0 in place of what each step adds, or of the call that it makes."""
    text = Text(content)
    amounts = (step if isinstance(step, ast.Call) else vars(step)["value"] for step in steps)
    edits: list[tuple[int, int, str]] = []
    for start, end in sorted(text.span(getattr(amount, "right", amount)) for amount in amounts):
        if (
            not edits or start >= edits[-1][1]
        ):  # One step may stand inside another, as in `a.append(b.pop())`.
            edits.append((start, end, "0"))
    return text.edited(edits)


def with_calls_doubled(content: bytes, name: str) -> bytes:
    """The file with a decorator on this function that makes each call twice, and returns the second answer."""
    module = parse(content)
    node = functions(module).get(name)
    if module is None or node is None:
        return content
    streams = any(isinstance(inner, ast.Yield) for inner in ast.walk(node))
    is_awaited = isinstance(node, ast.AsyncFunctionDef) and not streams
    decorator = "@_ohx_awaited_twice" if is_awaited else "@_ohx_twice"
    text, lines = Text(content), content.splitlines()
    indent = lines[node.lineno - 1][: node.col_offset].decode()
    outermost = next(statement for statement in module.body if node.lineno in span(statement))
    top, start = text.span(_beginning(outermost, lines))[0], text.span(node)[0]
    if top == start:
        return text.edited([(top, top, f"{_DOUBLERS}{decorator}\n")])
    return text.edited([(top, top, _DOUBLERS), (start, start, f"{decorator}\n{indent}")])


def _beginning(statement: ast.stmt, lines: Sequence[bytes]) -> ast.stmt:
    """The place where a statement at the top level begins. Python's own leaves out its decorators."""
    line = statement.lineno
    if decorators := getattr(statement, "decorator_list", None):
        line = decorators[0].lineno
        while line > 1 and not lines[line - 1].startswith(b"@"):
            line -= 1
    return ast.Pass(lineno=line, col_offset=0, end_lineno=line, end_col_offset=0)


def _stepped(node: ast.AST) -> ast.expr | None:
    match node:
        case (
            ast.AugAssign(target, value=ast.Constant(1))
            | ast.Assign([target], ast.BinOp(right=ast.Constant(1)))
            | ast.Call(ast.Name("next"), [target, *_])
            | ast.Call(ast.Attribute(target, "append" | "pop" | "popleft"))
        ):
            return target
    return None


def _question(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.Subscript):
        return node.slice
    return node if isinstance(node, ast.Compare | ast.BinOp) else getattr(node, "test", None)


def _name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _root(node: ast.expr) -> str:
    return _root(node.value) if isinstance(node, ast.Subscript) else getattr(node, "id", "")


def _is_new(name: str, before: bytes) -> bool:
    return bool(name) and not re.search(rb"(\.|^ *)%s\b" % re.escape(name.encode()), before, re.MULTILINE)
