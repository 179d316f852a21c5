"""All the test code that some tests use, on one side of the change, and the names that they take from the source."""

import functools
import re
from collections.abc import Iterable

from ohx.checks.syntax.outline import Scope, Test, javascript_tests
from ohx.core.paths import name, parent
from ohx.core.runs import Tests
from ohx.formats.syntax import go, javascript
from ohx.formats.syntax.code import Code
from ohx.formats.syntax.reader import language_of
from ohx.formats.text import Unreadable
from ohx.suites.node.files import stem
from ohx.suites.suite import Suite

_OF_THE_PROJECT = ("/", "@/", "~", "#", "$", "src/")


class Uses:
    def __init__(self, suite: Suite, side: Tests, source: Iterable[str] = ()) -> None:
        """A new file is a helper unless it is among `source`, which the locked tests load."""
        change, self._suite = suite.change, suite
        self._read = suite.locked_text if side is Tests.LOCKED else change.after
        helpers = {*suite.baseline.locked, *change.added()}.difference(source)
        self._paths = {
            f"/{stem(path)}": path for path in sorted(helpers) if language_of(path) == "javascript"
        }
        self._helpers: dict[str, list[Test]] = {}
        self._go_names: dict[str, set[str]] = {}

    def helpers(self, imported: Code) -> list[Test]:
        """What an import takes from another file of the tests."""
        if imported.kind != "import" or not (path := self._paths.get(imported.value)):
            return []
        if path not in self._helpers:
            try:
                self._helpers[path] = javascript_tests(path, javascript.read(path, self._read(path) or b""))
            except Unreadable:
                self._helpers[path] = []  # Its names then count as the source's.
        offered = [each for each in self._helpers[path] if each.is_helper]
        return [each for each in offered if each.name == imported.kids[0].value] or offered

    def code(self, tests: Iterable[Test], *, imported: bool = True) -> list[tuple[Code, Test]]:
        """The code of these tests, their hooks, and the definitions of the names in all that."""
        found: dict[int, tuple[Code, Test]] = {}
        for test in (waiting_tests := list(tests)):
            waiting: list[tuple[Code, Scope]] = [(code, test.scope) for code in (test.code, *test.around)]
            waiting += [(c, scope.homes.get(c, scope)) for scope in test.scope.chain() for c in scope.setup]
            for code, scope in waiting:
                if id(code) not in found:
                    found[id(code)] = code, test
                    waiting += [e for word in sorted(code.free) for e in scope.find(word.removeprefix(":"))]
                    waiting_tests += [e for part in code.walk() if imported for e in self.helpers(part)]
        return list(found.values())

    def of_source(self, tests: Iterable[Test]) -> set[str]:
        """The source's functions, classes and values that they name."""
        found: set[str] = set()
        codes = self.code(tests)
        for code, test in codes:
            modules = self._modules(codes, test)
            for each in code.walk():
                if each.kind == "member" and each.kids[0].dotted in modules:
                    found.add(each.value)
                elif each.kind == "import" and self._is_source(each) and not test.path.endswith(".go"):
                    found.add(each.kids[0].value)
                elif each.kind == "name" and each.value in modules & code.free and test.path.endswith(".go"):
                    is_value = each.node and each.node.type == "identifier"
                    found.update([each.value] if is_value and not test.scope.find(each.value) else [])
        return found

    def _is_source(self, imported: Code) -> bool:
        return imported.value.startswith(_OF_THE_PROJECT) and not self.helpers(imported)

    def _modules(self, codes: Iterable[tuple[Code, Test]], test: Test) -> set[str]:
        if not test.path.endswith(".go"):
            declared = (code.kids for code, _ in codes if code.kind == "declare")
            return {k[0].value for k in declared if k[-1].kind == "import" and self._is_source(k[-1])}
        folder, change = parent(test.path), self._suite.change
        if folder not in self._go_names:
            beside = (p for p in change.candidate.files if parent(p) == folder and p.endswith(".go"))
            self._go_names[folder] = {
                word
                for path in beside
                if not self._suite.is_test_side(path)
                for word in _declared_in(path, change.after(path) or b"")
            }
        imports = (code for code, _ in codes if code.kind == "declare" and code.kids[-1].kind == "import")
        own = {e.root for e in imports if name(e.kids[-1].value) in self._folders}
        return self._go_names[folder] | own

    @functools.cached_property
    def _folders(self) -> set[str]:
        """How the paths of the project's Go packages end."""
        change = self._suite.change
        manifests = (change.after(path) or b"" for path in change.candidate.files if name(path) == "go.mod")
        modules = (
            each.decode() for text in manifests for each in re.findall(rb"(?m)^module +([\w./-]+)", text)
        )
        return {*map(name, modules), *(name(parent(p)) for p in change.candidate.files if p.endswith(".go"))}


def _declared_in(path: str, content: bytes) -> list[str]:
    try:
        declared = (each for each in go.read(path, content).kids if each.kind == "declare")
    except Unreadable:
        return re.findall(r"\w+", content.decode(errors="replace"))
    return [word for each in declared if each.kids[-1].kind != "import" for word in each.kids[0].bound()]
