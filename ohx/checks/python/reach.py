"""Which modules a test imports, as far as syntax shows. A test that fails early never gets to show it by running.

A source module brings all that it imports. Three kinds of code count only once the code reached so far names them:
the tests' helpers, fixtures and imports; what a package's `__init__.py` re-exports; and what the caller lists as new.
"""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from ohx.checks.python.edits.scopes import Scope
from ohx.checks.python.statements import Import, names_affected
from ohx.core.paths import ancestors, join, name, parent
from ohx.core.results import Result
from ohx.formats import pytest_config
from ohx.formats.python import parse
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.doctests import examples
from ohx.suites.pytest.ids import names_of
from ohx.suites.pytest.imports import files_of, names_imported_by
from ohx.suites.pytest.source import span

# A text such as "shop.urls" or "shop.app:main" may name a module for a framework or a child process to import.
_DOTTED_NAME = re.compile(r"\w+([.:]\w+){0,20}")


class _Part(Struct, eq=False):
    """Code that is reached as a whole."""

    keys: Collection[str] = ()  # any of these names reaches it; without any, its file's import does
    lines: range = range(0)
    names: set[str] = set()  # that it uses
    files: set[str] = set()  # that it imports


class Reached(Struct, frozen=True):
    skipped: Mapping[str, Collection[range]]  # each imported file -> its parts that nothing names

    def imports(self, path: str) -> bool:
        return path in self.skipped

    def skips(self, path: str, line: int) -> bool:
        return any(line in lines for lines in self.skipped.get(path, ()))


class Reach:
    """`new` has, for each source file, the first lines of the definitions that only a mention can reach."""

    def __init__(
        self,
        change: PythonChange,
        module: Callable[[str], ast.Module | None],
        test_side: Collection[str],
        new: Mapping[str, Collection[int]],
    ) -> None:
        self._change, self._module, self._test_side, self._new = change, module, test_side, new
        self._parts = functools.cache(self._parts_of)

    def files_imported(self, dotted: str, importer: str) -> set[str]:
        """A deleted file counts where no file of the change answers to the same import."""
        change, layout = self._change, self._change.contract.terms.layout
        now, before = (
            set(files_of(dotted, importer, files, layout))
            for files in (change.candidate.files, change.base_files)
        )
        return now if len(now) >= len(before) else now | before

    def of(self, tests: Iterable[Result]) -> Reached:
        pending = [part for test in tests for part in self._starts(test)]
        opened, done, names = set[str](), set[_Part](), set[str]()
        waiting: dict[str, list[_Part]] = defaultdict(list)
        while pending:
            if (part := pending.pop()) in done:
                continue
            done.add(part)
            for key in part.names - names:
                pending += waiting.pop(key, ())
            names |= part.names
            for inner in (inner for path in part.files - opened for inner in self._parts(path)):
                if not inner.keys or not names.isdisjoint(inner.keys):
                    pending.append(inner)
                for key in inner.keys:
                    waiting[key].append(inner)
            opened |= part.files
        return Reached(
            {path: [part.lines for part in self._parts(path) if part not in done] for path in opened}
        )

    def _starts(self, test: Result) -> Iterator[_Part]:
        folders = ancestors(parent(test.file))
        around = {join(folder, file) for folder in folders for file in ("conftest.py", "__init__.py")}
        start = _Part(files={test.file, *around, *self._named_in_settings})
        parts, names = self._parts(test.file), set(names_of(test.id))
        own = [part for part in parts if not names.isdisjoint(part.keys)]
        # A test may be inherited from another file. Otherwise its name must not reach a namesake there.
        start.names = names.difference(*(part.keys for part in own))
        if not own:
            # It is a file that could not be collected, a doctest, or a test that a plugin made.
            for source, *_ in examples(test.file, self._change.before(test.file)):
                for node in ast.walk(parse(source.encode(errors="replace")) or ast.Pass()):
                    self._note(node, test.file, start)
        yield from (start, *(own or parts))

    @functools.cached_property
    def _named_in_settings(self) -> set[str]:
        """A plugin imports such a module for every test, as with Django's settings, which lead on to its views."""
        change, terms = self._change, self._change.contract.terms
        path = terms.layout.pytest_config
        options = pytest_config.options(path, change.before(path) or b"") if path else None
        values = [str(value).strip() for value in (*(options or {}).values(), *terms.settings.env.values())]
        words = re.findall(r"\w+(?:\.\w+)+", " ".join([*values, *terms.settings.pytest_args]))
        imported = set(change.facts.preload).intersection([*values, *words])
        return {file for dotted in imported for file in self.files_imported(dotted, path or "")}

    def _parts_of(self, path: str) -> list[_Part]:
        module = self._module(path) if path.endswith(".py") else None
        if module is None:
            return []
        keys, parts = self._keys(path, module), [_Part()]
        pending: list[tuple[ast.AST, _Part]] = [(module, parts[0])]
        while pending:
            node, part = pending.pop()
            if isinstance(node, Import):
                parts += self._imports(node, path, keys, part)
                continue
            if isinstance(node, ast.stmt) and node in keys:
                first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                parts.append(part := _Part(keys[node], range(first, span(node).stop)))
            self._note(node, path, part)
            pending += [(child, part) for child in _children_that_run(node)]
        return parts

    def _imports(
        self, node: Import, path: str, keys: Mapping[ast.AST, Collection[str]], around: _Part
    ) -> Iterator[_Part]:
        for alias, dotted in zip(node.names, names_imported_by(node), strict=True):
            part = _Part(keys[alias]) if alias in keys else around
            part.names.add(alias.name.rpartition(".")[2])
            part.files |= self.files_imported(dotted, path)
            if part is not around:
                yield part

    def _note(self, node: ast.AST, path: str, part: _Part) -> None:
        imported = names_imported_by(node)
        match node:
            case ast.Name(used, ast.Load()) | ast.Attribute(attr=used) | ast.arg(used) | ast.alias(used):
                part.names.add(used)
            case ast.Constant(str() as text) if _DOTTED_NAME.fullmatch(text):
                imported = [text.partition(":")[0]]
                part.names.update(re.split("[.:]", text))
        part.files.update(file for dotted in imported for file in self.files_imported(dotted, path))

    def _keys(self, path: str, module: ast.Module) -> dict[ast.AST, Collection[str]]:
        """Return the statements and imported names that count only once they are named."""
        keys: dict[ast.AST, Collection[str]] = {}
        imports = [node for node in module.body if isinstance(node, Import)]
        if path in self._test_side:
            for body in (module.body, *(node.body for node in module.body if isinstance(node, ast.ClassDef))):
                scope = Scope(path, body)
                for bound, nodes in scope.bindings.items():
                    for node in nodes:
                        if node not in scope.ambient and not bound.startswith("pytest_"):
                            keys[node] = [*keys.get(node, ()), bound]
            # An import that the file never uses is there for its effect, or for other files.
            used = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
            aliases = (alias for node in imports for alias in node.names)
            return keys | {alias: [_bound_by(alias)] for alias in aliases if _bound_by(alias) in used}
        if name(path) == "__init__.py":
            for node in imports:
                for alias, dotted in zip(node.names, names_imported_by(node), strict=True):
                    is_module = self.files_imported(dotted, path) != self.files_imported(
                        dotted[: -len(alias.name)], path
                    )
                    if not is_module and alias.name != "*":
                        keys[alias] = [_bound_by(alias)]
        if new := self._new.get(path):
            added = (node for node in ast.walk(module) if isinstance(node, ast.stmt) and node.lineno in new)
            keys |= {node: names_affected(node) for node in added}
        return keys


def _bound_by(alias: ast.alias) -> str:
    return (alias.asname or alias.name).partition(".")[0]


def _children_that_run(node: ast.AST) -> Iterable[ast.AST]:
    """`__all__` names what a module offers, which is no use of it."""
    match node:
        case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            return node.orelse
        case ast.Assign([ast.Name("__all__")]):
            return ()
    return ast.iter_child_nodes(node)
