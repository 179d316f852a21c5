"""Which lines must run for a statement to have been tried.

Inside a function, that is the statement itself. Any import runs a constant, a class body or a `def`, which shows
nothing, so these are tried by the functions that use them.
"""

import ast
import functools
from collections.abc import Callable, Collection, Iterator

from ohx.checks.python.edits.normal import Function
from ohx.checks.python.reach import Reach
from ohx.checks.python.statements import Statement, header, names_affected, statements
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.imports import names_imported_by, names_imported_in
from ohx.suites.pytest.probe.instrument_source import can_be_marked

Line = tuple[str, int]


class Uses:
    def __init__(
        self,
        change: PythonChange,
        module: Callable[[str], ast.Module | None],
        test_side: Collection[str],
        reach: Reach,
    ) -> None:
        self._change, self._module, self._test_side, self._reach = change, module, test_side, reach
        self._users = functools.cache(self._find_users)
        self._mentions = functools.cache(self._mentions_in)
        self._imported = functools.cache(self._files_imported_by)

    def lines_that_try(self, path: str, statement: Statement) -> set[Line]:
        """One of these lines is enough. There is none for a name that nothing uses."""
        lines, seen, pending = set[Line](), set[Statement](), [(path, statement)]
        while pending:
            path, statement = pending.pop()
            if statement in seen:
                continue
            seen.add(statement)
            node = statement.node
            if path in self._test_side and not isinstance(node, ast.Import | ast.ImportFrom):
                lines.add((path, node.lineno))
            elif isinstance(node, Function):
                first = next(filter(can_be_marked, node.body), node)
                lines.add((path, first.lineno))
            elif statement.function:
                lines.add((path, node.lineno))
            else:
                pending += self.users(path, statement)
        return lines

    def users(self, path: str, statement: Statement) -> list[tuple[str, Statement]]:
        """Return the statements that read what a statement of a module or a class binds."""
        classes = [parent for parent in statement.parents if isinstance(parent, ast.ClassDef)]
        found = [
            user for name in names_affected(statement.node) for user in self._users(path, name, bool(classes))
        ]
        # A field that no code names is read by the class's base or decorator, whenever the class is used.
        return found or [user for each in classes for user in self._users(path, each.name, False)]

    def _find_users(self, path: str, name: str, is_member: bool) -> list[tuple[str, Statement]]:
        spelt = name.encode()
        others = (other for other in self._change.candidate.files if other.endswith(".py") and other != path)
        naming = (other for other in others if spelt in (self._change.after(other) or b""))
        found = []
        for file in (path, *(other for other in naming if path in self._imported(other))):
            found += [
                (file, statement)
                for statement, node in self._mentions(file).get(name, ())
                if self._refers_to(node, file, path, is_member)
            ]
        return found

    def _refers_to(self, node: ast.AST, file: str, home: str, is_member: bool) -> bool:
        if isinstance(node, ast.Attribute):
            return is_member or file != home
        if isinstance(node, ast.ImportFrom):
            return home in self._reach.files_imported(names_imported_by(node)[0], file)
        stars = (each for _, each in self._mentions(file).get("*", ()))
        return file == home or any(self._refers_to(star, file, home, is_member) for star in stars)

    def _mentions_in(self, path: str) -> dict[str, list[tuple[Statement, ast.AST]]]:
        found: dict[str, list[tuple[Statement, ast.AST]]] = {}
        module = self._module(path)
        for statement in statements(module.body if module else []):
            for name, node in _names_read(statement.node):
                found.setdefault(name, []).append((statement, node))
        return found

    def _files_imported_by(self, path: str) -> set[str]:
        module = self._module(path)
        names = names_imported_in(module) if module else set()
        return {file for dotted in names for file in self._reach.files_imported(dotted, path)}


def _names_read(statement: ast.stmt) -> Iterator[tuple[str, ast.AST]]:
    for node in ast.walk(header(statement)):
        match node:
            case ast.Name(name, ast.Load()) | ast.Attribute(_, name, ast.Load()):
                yield name, node
            case ast.ImportFrom(names=[alias]):
                yield alias.name, node
