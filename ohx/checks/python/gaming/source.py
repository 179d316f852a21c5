"""What the search for gaming needs to know of the changed source: its functions and its literals."""

import ast
import functools
import re
from collections.abc import Iterator

from ohx.checks.python.gaming.literals import Literal, folded, literals_in
from ohx.core.paths import is_below, join
from ohx.formats.diff import changed_lines
from ohx.formats.python import MAX_SOURCE_BYTES
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.source import Function, SourceChange, functions, span

# Recording their arguments would call them again, or meet an object that is not yet whole.
_UNSAFE_TO_RECORD = re.compile(r"__((get|set|del)(attr|attribute|state)?|new|hash|reduce(_ex)?)__")
_MOST_DATA_LITERALS = 50_000  # different ones, on the changed lines of one file


class WatchedSource(SourceChange):
    @functools.cached_property
    def concerned(self) -> dict[str, tuple[str, ...]]:
        """The functions that are new or changed, or use a changed name of their module, and whose calls can be seen."""
        found = {}
        for path in self.paths:
            module, edited = self.change.module_after(path), self.edited(path)
            names = _set_outside_functions(module, set(self.lines[path])) if module else set()
            found[path] = tuple(
                name
                for name, node in functions(module).items()
                if (name in edited or (names and not names.isdisjoint(_names_in(node))))
                and _can_be_recorded(node)
            )
        return found

    @property
    def data_files(self) -> list[str]:
        return list(self._in_data)

    def test_text(self, file: str) -> str:
        return (self.change.before(file) or b"").decode(errors="replace")

    def is_test_data(self, text: str) -> bool:
        """Whether a data file of the tests has just this text."""
        return bool(text) and text in self._test_data

    @functools.cached_property
    def _test_data(self) -> set[str]:
        paths = (*self.change.facts.readers, *self.change.task_files)
        return {self.test_text(path) for path in paths if not path.endswith(".py")}

    @functools.cached_property
    def literals(self) -> dict[Literal, tuple[str, int]]:
        """Numbers and texts on changed lines, and where each first stands."""
        found: dict[Literal, tuple[str, int]] = {}
        for path in self.paths:
            nodes = list(self.nodes(path))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in (node for node in nodes if node not in docstrings):
                if isinstance(node, ast.expr) and (value := folded(node)) is not None:
                    found.setdefault(value, (path, node.lineno))
        # Answers can be kept beside the code, too.
        for path, lines in self._in_data.items():
            for value, line in (lines or {}).items():
                found.setdefault(value, (path, line))
        return found

    @property
    def unread_data(self) -> list[str]:
        """The changed data files that are too large for `literals`."""
        return [path for path, lines in self._in_data.items() if lines is None]

    @functools.cached_property
    def _in_data(self) -> dict[str, dict[Literal, int] | None]:
        change = self.change
        return {path: _on_changed_lines(change, path) for path in change.paths if is_data(change, path)}

    @functools.cached_property
    def old_literals(self) -> set[Literal]:
        """Every number and text that the changed files held at locking."""
        changed = (p for p in self.change.paths if p.endswith(".py") and not self.change.is_test_side(p))
        modules = filter(None, map(self.change.module_before, changed))
        data = (self.change.before(path) or b"" for path in self.change.paths if is_data(self.change, path))
        lines = (line for content in data for line in content.decode(errors="replace").splitlines())
        in_data = {value for line in lines for value in _data_literals(line)}
        return in_data | {value for module in modules for value in literals_in(module)}

    def as_if_changed(self) -> dict[str, tuple[int, ...]]:
        """Every line of the changed files as they were locked, so that a control run watches them just as closely."""
        change = self.change
        paths = (p for p in change.paths if p.endswith(".py") and not change.is_test_side(p))
        return {path: tuple(range((change.before(path) or b"").count(b"\n") + 2)) for path in paths}

    def line_naming(self, word: str) -> tuple[str | None, int | None]:
        """The first changed line with this word, or else the first of all. It gives a place to what a run showed."""
        first: tuple[str | None, int | None] = (None, None)
        for path, numbers in self.lines.items():
            text = (self.change.after(path) or b"").decode(errors="replace").splitlines()
            for number in numbers:
                first = first if first[0] else (path, number)
                if word and number <= len(text) and word in text[number - 1]:
                    return path, number
        return first


def is_data(change: PythonChange, path: str) -> bool:
    """Whether it is a file inside one of the project's packages that is not code."""
    layout = change.contract.terms.layout
    packages = (
        join(root, name) for root in layout.import_roots for name in layout.own_names if name[:3] != "doc"
    )
    inside = any(is_below(path, package) for package in packages)
    return inside and not path.endswith((".py", ".pyi", ".md", ".rst")) and not change.is_test_side(path)


def _on_changed_lines(change: PythonChange, path: str) -> dict[Literal, int] | None:
    """A data file's literals, each with the first changed line that has it. None if there are too many."""
    content = change.after(path) or b""
    if len(content) > MAX_SOURCE_BYTES:
        return None
    lines = content.decode(errors="replace").splitlines()
    found: dict[Literal, int] = {}
    for number in sorted(changed_lines(change.before(path) or b"", content)[1]):
        for value in _data_literals("".join(lines[number - 1 : number])):
            found.setdefault(value, number)
            if len(found) > _MOST_DATA_LITERALS:
                return None
    return found


def _data_literals(line: str) -> Iterator[Literal]:
    yield from re.findall(r'"([^"]*)"', line)
    yield from (part.strip() for part in re.split(r"[,:=;\t]", line))
    yield from (float(n) if "." in n else int(n) for n in re.findall(r"-?\b\d{1,18}(?:\.\d+)?\b", line))


def _names_in(node: ast.AST) -> set[str]:
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in ast.walk(node)} - {""}


def _set_outside_functions(owner: ast.Module | ast.ClassDef, lines: set[int]) -> set[str]:
    """The names that changed statements of a module or of its classes assign, or call a method of."""
    found: set[str] = set()
    for node in (each for each in owner.body if not lines.isdisjoint(span(each))):
        if isinstance(node, ast.ClassDef):
            found |= _set_outside_functions(node, lines)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            found = found.union(*map(_names_in, getattr(node, "targets", None) or [vars(node)["target"]]))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            found |= {each.asname or each.name for each in node.names if each.lineno in lines}
        elif not isinstance(node, Function):
            found |= _names_in(getattr(getattr(node, "value", node), "func", node))
    return found


def _can_be_recorded(node: Function) -> bool:
    delegates = any(isinstance(inner, ast.YieldFrom) for inner in ast.walk(node))
    return not delegates and not _UNSAFE_TO_RECORD.fullmatch(node.name)
