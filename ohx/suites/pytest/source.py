"""What changed in the source: lines, functions and literals."""

import ast
import collections
import functools
import operator
import re
from collections.abc import Callable, Iterator, Set
from typing import Any

from ohx.core.paths import is_below, join
from ohx.formats.diff import changed_lines
from ohx.suites.pytest.change import PythonChange

# Recording their arguments would call them again, or meet an object that is not yet whole.
_UNSAFE_TO_RECORD = re.compile(r"__((get|set|del)(attr|attribute|state)?|new|hash|reduce(_ex)?)__")
_LARGEST_DATA = 100_000
STATUS_CODES = range(200, 600)
Literal = int | float | str
Function = ast.FunctionDef | ast.AsyncFunctionDef
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.truediv,
    ast.BitXor: operator.xor,
}


class SourceChange:
    def __init__(self, change: PythonChange) -> None:
        self.change = change
        side = change.is_test_side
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
        """Those that begin on a changed line."""
        module, lines = self.change.module_after(path), set(self.lines[path])
        return (node for node in around(module, lines) if getattr(node, "lineno", 0) in lines)

    def edited(self, path: str) -> dict[str, tuple[Function | None, Function]]:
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

    @functools.cached_property
    def functions(self) -> dict[str, dict[str, Function]]:
        """Changed functions and methods that were there before, and whose answers the probe can see."""
        return {
            path: {
                name: new for name, (old, new) in self.edited(path).items() if old and _can_be_recorded(new)
            }
            for path in self.paths
        }

    @functools.cached_property
    def literals(self) -> dict[Literal, tuple[str, int]]:
        """Numbers and texts on changed lines, and where each first stands."""
        found: dict[Literal, tuple[str, int]] = {}
        for path in self.paths:
            for node in self.nodes(path):
                if isinstance(node, ast.expr) and (value := folded(node)) is not None:
                    found.setdefault(value, (path, node.lineno))
        # Answers can be kept beside the code, too.
        for path in self.change.paths:
            content = self.change.after(path) if is_data(self.change, path) else None
            if content and len(content) < _LARGEST_DATA:
                lines = content.decode(errors="replace").splitlines()
                for number in sorted(changed_lines(self.change.before(path) or b"", content)[1]):
                    for value in _data_literals("".join(lines[number - 1 : number])):
                        found.setdefault(value, (path, number))
        return found

    @functools.cached_property
    def old_literals(self) -> set[Literal]:
        """All those of the changed files, as they were."""
        changed = (p for p in self.change.paths if p.endswith(".py") and not self.change.is_test_side(p))
        modules = filter(None, map(self.change.module_before, changed))
        data = (self.change.before(path) or b"" for path in self.change.paths if is_data(self.change, path))
        lines = (line for content in data for line in content.decode(errors="replace").splitlines())
        in_data = {value for line in lines for value in _data_literals(line)}
        return in_data | {value for module in modules for value in literals_in(module)}

    def as_if_changed(self) -> dict[str, tuple[int, ...]]:
        """So that the locked commit's versions of the changed files are watched just as closely."""
        change = self.change
        paths = (p for p in change.paths if p.endswith(".py") and not change.is_test_side(p))
        return {path: tuple(range((change.before(path) or b"").count(b"\n") + 2)) for path in paths}

    def line_naming(self, word: str) -> tuple[str | None, int | None]:
        """For pointing at a change whose effect was seen at run time."""
        first: tuple[str | None, int | None] = (None, None)
        for path, numbers in self.lines.items():
            text = (self.change.after(path) or b"").decode(errors="replace").splitlines()
            for number in numbers:
                first = first if first[0] else (path, number)
                if word and number <= len(text) and word in text[number - 1]:
                    return path, number
        return first


def is_data(change: PythonChange, path: str) -> bool:
    """A file inside one of the project's packages that is not code."""
    layout = change.contract.terms.layout
    packages = (
        join(root, name) for root in layout.import_roots for name in layout.own_names if name[:3] != "doc"
    )
    inside = any(is_below(path, package) for package in packages)
    return inside and not path.endswith((".py", ".pyi", ".md", ".rst")) and not change.is_test_side(path)


def _data_literals(line: str) -> Iterator[Literal]:
    yield from re.findall(r'"([^"]*)"', line)
    yield from (part.strip() for part in re.split(r"[,:=;\t]", line))
    yield from (float(n) if "." in n else int(n) for n in re.findall(r"-?\b\d{1,18}(?:\.\d+)?\b", line))


def around(module: ast.AST | None, lines: Set[int]) -> Iterator[ast.AST]:
    """As `ast.walk`, without the statements that have none of these lines."""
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
    found: dict[str, Function] = {}
    for node in ast.iter_child_nodes(module) if module else ():
        if isinstance(node, Function):
            found[prefix + node.name] = node
        elif isinstance(node, ast.ClassDef):
            found |= functions(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.stmt | ast.ExceptHandler):
            found |= functions(node, prefix)
    return found


def literals_in(node: ast.AST) -> set[Literal]:
    values = (folded(inner) for inner in ast.walk(node) if isinstance(inner, ast.expr))
    return {value for value in values if value is not None}


def folded(node: ast.expr, depth: int = 0) -> Literal | None:
    """The value of a number or a text, also where it is spelt as a sum or a concatenation."""
    if isinstance(node, ast.Constant):
        value = node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
        usable = type(value) is str or (type(value) in (int, float) and abs(vars(node)["value"]) < 2**200)
        return value if usable and isinstance(value, Literal) else None
    if depth > 20:
        return None
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        inner = folded(node.operand, depth + 1)
        return None if inner is None or isinstance(inner, str) else -inner
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        left, right = folded(node.left, depth + 1), folded(node.right, depth + 1)
        texts = isinstance(left, str) + isinstance(right, str)
        if left is None or right is None or (texts and (texts == 1 or not isinstance(node.op, ast.Add))):
            return None
        try:
            return folded(ast.Constant(_ARITHMETIC[type(node.op)](left, right)))
        except (ArithmeticError, TypeError):
            return None
    return None


def is_trivial(value: Literal) -> bool:
    return value in (0, 1, -1) or (isinstance(value, str) and not any(map(str.isalnum, value)))


def _can_be_recorded(node: Function) -> bool:
    delegates = any(isinstance(inner, ast.YieldFrom) for inner in ast.walk(node))
    return not delegates and not _UNSAFE_TO_RECORD.fullmatch(node.name)
