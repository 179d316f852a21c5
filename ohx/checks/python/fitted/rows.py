"""Whether a change only adds rows to tables that were there. A row serves one input, and is honest all the same."""

import ast
import copy
from collections.abc import Callable, Collection, Sequence

from ohx.checks.python.gaming.source import WatchedSource
from ohx.suites.pytest.source import functions

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def is_only_rows(source: WatchedSource, way: Collection[str]) -> bool:
    """For the code outside functions, and the functions on one example's `way`."""
    change = source.change
    if any(path not in change.base_files for path in source.data_files):
        return False
    for path in source.paths:
        before, after = change.module_before(path), change.module_after(path)
        if before is None or after is None:
            if any(site.startswith(path) for site in way) or _has_data(after):
                return False
            continue
        known = {_dump(node) for node in ast.walk(before)}
        pruned = _WithoutRows(known).visit(copy.deepcopy(after))
        old, new = functions(before), functions(pruned)
        used = (name for name in new if f"{path} {name}()" in way)
        if _outside(before) != _outside(pruned) or any(
            name not in old or _dump(old[name], True) != _dump(new[name], True) for name in used
        ):
            return False
    return True


class _WithoutRows(ast.NodeTransformer):
    def __init__(self, known: Collection[str]) -> None:
        self._known = known

    def _kept(self, rows: Sequence[ast.AST | None], form: Callable[[ast.AST], object]) -> list[int]:
        """A new row has the form of one that the table had."""
        old = {form(row) for row in rows if row and _dump(row) in self._known}
        return [
            n for n, row in enumerate(rows) if not row or _dump(row) in self._known or form(row) not in old
        ]

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Dict):
            kept = self._kept(node.keys, type)
            node.keys, node.values = [node.keys[n] for n in kept], [node.values[n] for n in kept]
        for field in ("elts", "body", "cases", "patterns"):
            if isinstance(rows := getattr(node, field, None), list):
                setattr(node, field, [rows[n] for n in self._kept(rows, type if field == "elts" else _form)])
        return super().generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST:
        """Each branch of a ladder is a row."""
        branches = [node]
        while len(branches[-1].orelse) == 1 and isinstance(branches[-1].orelse[0], ast.If):
            branches.append(branches[-1].orelse[0])
        forms = {_form(each) for each in branches if _dump(each) in self._known}
        kept = [each for each in branches if _dump(each) in self._known or _form(each) not in forms]
        rest = branches[-1].orelse
        for branch in kept[::-1]:
            branch.orelse = []
            self.generic_visit(branch)
            branch.orelse, rest = rest, [branch]
        return rest[0]


def _dump(node: ast.AST, whole: bool = False) -> str:
    """Unless it is wanted `whole`, a branch goes without those after it."""
    if isinstance(node, _DEFINITIONS):
        return str([ast.dump(each) for each in node.body[ast.get_docstring(node) is not None :]]) + node.name
    return ast.dump(ast.If(node.test, node.body, []) if isinstance(node, ast.If) and not whole else node)


def _form(node: ast.AST) -> tuple[object, ...]:
    head = ast.If(node.test, node.body, []) if isinstance(node, ast.If) else node
    has_constants = any(isinstance(each, ast.Constant) for each in ast.walk(head)) and not isinstance(
        node, _DEFINITIONS
    )
    return (
        tuple((type(each), getattr(each, "id", None)) for each in ast.walk(head))
        if has_constants
        else (id(node),)
    )


def _outside(module: ast.Module | ast.ClassDef) -> list[object]:
    statements = (
        each
        for each in module.body[ast.get_docstring(module) is not None :]
        if not isinstance(each, (*_DEFINITIONS, ast.Import, ast.ImportFrom))
    )
    return [_outside(each) if isinstance(each, ast.ClassDef) else ast.dump(each) for each in statements]


def _has_data(module: ast.Module | None) -> bool:
    return module is None or bool(_outside(module))
