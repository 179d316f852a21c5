"""Edits that syntax alone shows to be harmless: the same test, or the same test with more at its end."""

import ast
import re
from collections.abc import Iterable, Sequence

from ohx.checks.python.edits.normal import Function, called, same
from ohx.checks.python.edits.shapes import Shape, ways_out_in

_EFFECTIVE_MARKS = re.compile(r"skip|xfail|parametrize|usefixtures|filterwarnings|flaky|timeout|rerun|retry")
_SILENCING = ("skip", "skipif", "skipIf", "skipUnless", "xfail", "expectedFailure", "flaky")


def is_same(old: Shape, new: Shape) -> bool:
    """Whether the tests differ only in their names, places, layout and marks."""
    if old.ambient != new.ambient or not new.ways_out <= old.ways_out:
        return False
    if old.function is None or new.function is None:
        return old.function is new.function
    bodies = [
        [ast.dump(s) for s in (shape.function.args, *shape.function.body)]
        for shape in (old, new)
        if shape.function
    ]
    return bodies[0] == bodies[1] and is_at_least(old, new)


def is_at_least(old: Shape, new: Shape) -> bool:
    a, b = old.function, new.function
    if a is None or b is None:
        return a is b and old.ambient == new.ambient
    if old.ambient != new.ambient or type(a) is not type(b):
        return False
    if not new.ways_out <= old.ways_out and not new.ways_around | _ways_past(a, b) <= old.ways_out:
        return False
    used = {name for name, _ in new.needs}
    remarked = list(map(ast.dump, a.decorator_list)) != list(map(ast.dump, b.decorator_list))
    marks_only = {name for name, _ in old.needs} - used if remarked else set()
    kept = {need for need in old.needs if need[0] not in marks_only}
    if kept != {need for need in new.needs if need[0] in {name for name, _ in kept}}:
        return False
    if "__file__" in used and old.folder != new.folder:
        return False
    return same(a.args, b.args) and _decorators(a.decorator_list, b.decorator_list) and _only_appends(a, b)


def _ways_past(old: Function, new: Function) -> set[str]:
    """Return the ways past the old checks. A mark on a new case is none, nor is a condition after the last of them."""
    end = len(_statements(old))
    ways = {way for node in (new.args, *new.body[:end]) for way in ways_out_in(node)}
    ways |= {way for node in new.body[end:] for way in ways_out_in(node) if "exit" in way}
    for decorator in new.decorator_list:
        table = getattr(decorator, "args", [])[1:2] if called(decorator) == "parametrize" else []
        if not (table and isinstance(table[0], ast.List | ast.Tuple)):
            ways |= ways_out_in(decorator)
            continue
        # `importorskip` among the cases would skip the whole file.
        ways |= {
            way for node in ast.walk(decorator) if called(node) == "importorskip" for way in ways_out_in(node)
        }
        ways |= {way for row in table[0].elts if called(row) != "param" for way in ways_out_in(row)}
    return ways


def _decorators(old: Sequence[ast.expr], new: Sequence[ast.expr]) -> bool:
    def effective(decorators: Sequence[ast.expr]) -> list[ast.expr]:
        labels = [
            d for d in decorators if ".mark." in ast.unparse(d) and not _EFFECTIVE_MARKS.match(called(d))
        ]
        return [d for d in decorators if d not in labels and called(d) not in _SILENCING]

    old, new = effective(old), effective(new)
    return len(old) == len(new) and all(
        same(a, b) or _has_more_cases(a, b) for a, b in zip(old, new, strict=True)
    )


def _has_more_cases(old: ast.expr, new: ast.expr) -> bool:
    if not (
        isinstance(old, ast.Call)
        and isinstance(new, ast.Call)
        and called(old) == called(new) == "parametrize"
    ):
        return False
    options = [[ast.dump(keyword) for keyword in call.keywords] for call in (old, new)]
    if len(old.args) != 2 or len(new.args) != 2 or options[0] != options[1] or _names(old) != _names(new):
        return False
    before, after = old.args[1], new.args[1]
    if not (isinstance(before, ast.List | ast.Tuple) and isinstance(after, ast.List | ast.Tuple)):
        return same(before, after)
    return {_case(row) for row in before.elts} <= {_case(row) for row in after.elts}


def _names(call: ast.Call) -> list[str]:
    return re.findall(r"\w+", ast.unparse(call.args[0]))


def _case(row: ast.expr) -> str:
    if isinstance(row, ast.Call) and called(row) == "param" and not row.keywords:
        row = ast.Tuple(row.args, ast.Load()) if len(row.args) > 1 else row.args[0] if row.args else row
    return ast.dump(row)


def _statements(function: Function) -> list[ast.stmt]:
    return [statement for statement in function.body if not isinstance(statement, ast.Pass)]


def _only_appends(old: Function, new: Function) -> bool:
    """Any earlier statement, even an assertion, could do the work that a locked check looks for."""
    before, after = _statements(old), _statements(new)
    if len(after) < len(before) or not all(map(same, before, after)):
        return False
    # These change the meaning of the whole function, wherever they stand.
    reaching_back = ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal
    appended = (node for statement in after[len(before) :] for node in ast.walk(statement))
    if any(isinstance(node, reaching_back) for node in appended):
        return False
    # So does binding a name: it becomes local, and an earlier use of it raises UnboundLocalError.
    used = {node.id for statement in before for node in ast.walk(statement) if isinstance(node, ast.Name)}
    parameters = {node.arg for node in ast.iter_child_nodes(old.args) if isinstance(node, ast.arg)}
    return used.isdisjoint(_local_names(after) - _local_names(before) - parameters)


def _local_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that these nodes bind in their own function, and not in a scope within it."""
    names = set()
    for node in nodes:
        inner = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.MatchMapping(rest=str(name)):
                names.add(name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
                names.add(name)
            case ast.alias():
                names.add((node.asname or node.name).partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
                inner = [part for part in inner if not isinstance(part, ast.stmt)]
            case ast.Lambda():
                inner = [node.args]
            case ast.comprehension():
                inner = [node.iter, *node.ifs]
        names |= _local_names(inner)
    return names
