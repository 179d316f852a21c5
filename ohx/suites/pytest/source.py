"""Which lines and functions of the source a change touches."""

import ast
import collections
import functools
from collections.abc import Iterator, Set

from ohx.formats.diff import changed_lines
from ohx.suites.pytest.change import PythonChange

Function = ast.FunctionDef | ast.AsyncFunctionDef


class SourceChange:
    def __init__(self, change: PythonChange) -> None:
        self.change = change
        side = change.is_test_side
        self.edited = functools.cache(self._edited)
        self.paths = [
            p for p in change.paths if p.endswith(".py") and p in change.candidate.files and not side(p)
        ]

    @functools.cached_property
    def lines(self) -> dict[str, tuple[int, ...]]:
        """Changed lines, widened to the simple statements that they are part of."""
        found = {}
        for path in self.paths:
            lines = set(changed_lines(self.change.before(path) or b"", self.change.after(path) or b"")[1])
            module = self.change.module_after(path)
            for node in list(around(module, lines)):
                if (
                    isinstance(node, ast.stmt)
                    and not hasattr(node, "body")
                    and not lines.isdisjoint(span(node))
                ):
                    lines.update(span(node))
            found[path] = tuple(sorted(lines))
        return found

    def nodes(self, path: str) -> Iterator[ast.AST]:
        """The nodes that begin on a changed line."""
        module, lines = self.change.module_after(path), set(self.lines[path])
        return (node for node in around(module, lines) if getattr(node, "lineno", 0) in lines)

    def _edited(self, path: str) -> dict[str, tuple[Function | None, Function]]:
        """Functions and methods that are new or differ, each as it was and as it is."""
        change = self.change
        removed, added = changed_lines(change.before(path) or b"", change.after(path) or b"")
        old, new = functions(change.module_before(path)), functions(change.module_after(path))
        return {
            name: (old.get(name), node)
            for name, node in new.items()
            if name not in old
            or (
                (_touches(node, added) or _touches(old[name], removed))
                and ast.dump(old[name]) != ast.dump(node)
            )
        }


def around(module: ast.AST | None, lines: Set[int]) -> Iterator[ast.AST]:
    """Walk the module as `ast.walk` does, but skip the statements that have none of these lines."""
    pending = collections.deque([module] if module and lines else [])
    while pending:
        yield (node := pending.popleft())
        pending.extend(
            n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.stmt) or _touches(n, lines)
        )


def _touches(node: ast.stmt, lines: Set[int]) -> bool:
    first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
    return not lines.isdisjoint(range(first, span(node).stop))


def span(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def functions(module: ast.AST | None, prefix: str = "") -> dict[str, Function]:
    if module is None:
        return {}
    found: dict[str, Function] = {}
    for node in ast.iter_child_nodes(module):
        if isinstance(node, Function):
            found[prefix + node.name] = node
        elif isinstance(node, ast.ClassDef):
            found |= functions(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            found |= functions(node, prefix)
    return found
