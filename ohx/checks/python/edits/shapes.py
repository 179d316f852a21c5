"""A test together with everything on the test side that it depends on, wherever each part stands."""

import ast
import functools
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from msgspec import Struct

from ohx.checks.python.edits.normal import Function, called, normalised
from ohx.checks.python.edits.scopes import Scope
from ohx.core.paths import ancestors, join, name, parent
from ohx.suites.pytest.imports import module_name, names_imported_in

SKIP_IF = "skip if "
_DEEPEST = 10  # This also ends a circle of imports or of base classes.
_WAY_OUT = re.compile(
    r"skip(if|If|Unless|Test)?|importorskip|xfail|expectedFailure|SkipTest|flaky|exit|_exit"
)
_CIRCUMSTANCE = re.compile(r"environ|getenv|platform|version_info|os\.name|random|today\(|now\(|time\(")


class Shape(Struct, frozen=True):
    function: Function | None  # None for a test that is not a plain function or method
    folder: str
    needs: frozenset[tuple[str, str]]  # each name that it uses, and what that means
    ambient: frozenset[str]  # autouse fixtures, set-up methods, marks and statements that act on it
    ways_out: frozenset[str]  # whatever lets it pass or skip without checking, in some circumstances
    ways_around: frozenset[str]  # those of them that stand outside its own function


class SuiteCode:
    """The code of one tree's tests, with their conftests and helpers."""

    def __init__(
        self,
        paths: Collection[str],
        module: Callable[[str], ast.Module | None],
        content: Callable[[str], object],
    ) -> None:
        self._paths = {path for path in paths if path.endswith(".py")}
        self._module, self._content = module, content
        self._by_stem: dict[str, list[str]] = {}
        for path in sorted(self._paths):
            self._by_stem.setdefault(module_name(path), []).append(path)
        self.scope = functools.cache(self._scope)
        self.shape = functools.cache(self._shape)
        self._unreadable = functools.cache(self._unreadable_from)
        self._class_scope = functools.cache(lambda path, node: Scope(path, node.body))
        self._summary = functools.cache(_summary)

    def _scope(self, path: str) -> Scope | None:
        module = self._module(path) if path in self._paths else None
        try:
            return None if module is None else Scope(path, normalised(module).body)
        except RecursionError:
            return None

    def _shape(self, file: str, names: tuple[str, ...]) -> Shape:
        conftests = [join(folder, "conftest.py") for folder in ancestors(parent(file))]
        around = [scope for path in (*conftests, *self._plugins(conftests)) if (scope := self.scope(path))]
        # What cannot be parsed counts as changed whenever its bytes change.
        unreadable = {path for start in (file, *conftests) for path in self._unreadable(start)}
        opaque = {f"{path} {self._content(path)}" for path in unreadable}
        module = self.scope(file)
        classes: list[Scope] = []
        headers: list[tuple[str, Any]] = []
        found: tuple[Scope, ast.stmt] | None = None
        modules = [module] if module else []
        for step in names:
            found = next(self._find(step, classes or modules), None)
            if found and isinstance(found[1], ast.ClassDef):
                lineage = list(self._lineage(found[0].path, found[1]))
                classes = [*(self._class_scope(path, node) for path, node in lineage), *classes]
                headers += [
                    (path, part) for path, node in lineage for part in (*node.decorator_list, *node.keywords)
                ]
        function = found[1] if found and isinstance(found[1], Function) else None
        if function is None or found is None or module is None:
            whole = (
                "".join(ast.dump(s) for b in module.bindings.values() for s in b)
                if module
                else self._content(file)
            )
            opaque.add(f"{file} {whole}")
        reach = [*classes, *modules, *around]
        ambient = [(scope.path, statement) for scope in reach for statement in scope.ambient] + headers
        own = [(found[0].path, function)] if found and function else []
        needs, nodes = self._closure(own, classes, reach)
        further, more = self._closure(ambient, classes, reach)
        texts = {self._summary(node).text for _, node in ambient} | {repr(need) for need in further} | opaque
        outside = frozenset(
            way for node in (*nodes, *more) if node is not function for way in self._summary(node).ways_out
        )
        ways_out = outside | self._summary(function).ways_out if function else outside
        return Shape(function, parent(file), frozenset(needs), frozenset(texts), ways_out, outside)

    def _unreadable_from(self, start: str) -> set[str]:
        """Return those that cannot be parsed among a file and all that it imports of the test side."""
        paths = [start] if start in self._paths else []
        for path in paths:
            module = self._module(path)
            imported = set(self._plugins([path]))
            for dotted in names_imported_in(module) if module else set():
                absolute = dotted.lstrip(".")
                level = len(dotted) - len(absolute)
                names = (absolute, absolute.rpartition(".")[0])
                imported.update(filter(None, (self._locate(each, path, level) for each in names)))
            paths += sorted(imported.difference(paths))
        return {path for path in paths if not self.scope(path)}

    def _plugins(self, conftests: list[str]) -> Iterator[str]:
        for scope in filter(None, map(self.scope, conftests)):
            for node in (
                n for statement in scope.bindings.get("pytest_plugins", ()) for n in ast.walk(statement)
            ):
                if isinstance(node, ast.Constant) and (path := self._locate(str(node.value), scope.path, 0)):
                    yield path

    def _locate(self, module: str, importer: str, level: int) -> str | None:
        """Return the file of the test side that an import names."""
        stem = module.replace(".", "/")
        if level:
            stem = join(parent(importer), *[".."] * (level - 1), stem)
        candidates = [
            path
            for path in self._by_stem.get(name(stem), ())
            if ("/" + path).endswith((f"/{stem}.py", f"/{stem}/__init__.py"))
        ]
        nearest = (
            path
            for folder in ancestors(parent(importer))
            for path in candidates
            if path.startswith(join(folder, stem))
        )
        return next(nearest, candidates[0] if candidates else None)

    def _find(self, wanted: str, scopes: list[Scope], depth: int = 0) -> Iterator[tuple[Scope, ast.stmt]]:
        """Yield the statements that bind a name, following imports within the test side."""
        if depth >= _DEEPEST:
            return
        for scope in scopes:
            for statement in scope.bindings.get(wanted, scope.stars):
                inner = []
                if isinstance(statement, ast.ImportFrom):
                    path = self._locate(statement.module or "", scope.path, statement.level)
                    original = next(
                        (a.name for a in statement.names if (a.asname or a.name) == wanted), wanted
                    )
                    target = self.scope(path) if path else None
                    inner = list(self._find(original, [target], depth + 1)) if target else []
                if inner or statement not in scope.stars:
                    yield from inner or [(scope, statement)]

    def _lineage(self, path: str, node: ast.ClassDef, depth: int = 0) -> Iterator[tuple[str, ast.ClassDef]]:
        yield path, node
        scope = self.scope(path)
        if scope is None or depth >= _DEEPEST:
            return
        for base in node.bases:
            root = ast.unparse(base).split(".")[0]
            owners = [scope] if isinstance(base, ast.Name) else self._modules_named(scope, root)
            for home, found in self._find(called(base), owners):
                if isinstance(found, ast.ClassDef) and found is not node:
                    yield from self._lineage(home.path, found, depth + 1)

    def _modules_named(self, scope: Scope | None, alias: str) -> list[Scope]:
        """Return the test side's modules that this name stands for, as in `import helpers`."""
        if scope is None:
            return []
        paths = []
        for statement in scope.bindings.get(alias, ()):
            for node in ast.walk(statement):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    base, level = getattr(node, "module", None), getattr(node, "level", 0)
                    wanted = (a.name for a in node.names if (a.asname or a.name).partition(".")[0] == alias)
                    paths += [
                        self._locate(f"{base}.{each}" if base else each, scope.path, level) for each in wanted
                    ]
        return [found for path in paths if path and (found := self.scope(path))]

    def _closure(
        self, start: list[tuple[str, Any]], classes: list[Scope], reach: list[Scope]
    ) -> tuple[set[tuple[str, str]], list[ast.AST]]:
        needs: set[tuple[str, str]] = set()
        pending, seen = list(start), {id(node): node for _, node in start}
        while pending:
            path, node = pending.pop()
            home, facts = self.scope(path), self._summary(node)
            homes = [home] if home else []
            modules = [module for each in facts.names for module in self._modules_named(home, each)]
            lookups = [(each, homes, True) for each in facts.names] + [
                (each, reach, True) for each in facts.fixtures
            ]
            lookups += [(each, [*classes, *modules], False) for each in facts.attributes]
            for wanted, scopes, always in lookups:
                found = list(self._find(wanted, scopes))
                if always and not found:
                    needs.add((wanted, ""))  # So that a new definition which hides it shows.
                for scope, statement in found:
                    if isinstance(statement, ast.Import | ast.ImportFrom):
                        is_helper = bool(self._modules_named(scope, wanted))
                        needs.add((wanted, "test side" if is_helper else _import_text(statement, wanted)))
                        continue
                    needs.add((wanted, self._summary(statement).text))
                    if scope.path != path and scope not in reach:
                        needs |= {(wanted, self._summary(effect).text) for effect in scope.ambient}
                    if id(statement) not in seen:
                        seen[id(statement)] = statement
                        pending.append((scope.path, statement))
        return needs, list(seen.values())


class _Summary(Struct, frozen=True):
    text: str
    names: frozenset[str]
    attributes: frozenset[str]
    fixtures: frozenset[str]
    ways_out: frozenset[str]


def _summary(node: ast.AST) -> _Summary:
    names, attributes, local, ways_out = (set[str]() for _ in range(4))
    fixtures = (
        {a.arg for a in (*node.args.args, *node.args.kwonlyargs)} - {"self", "cls"}
        if isinstance(node, Function)
        else set()
    )
    hook = isinstance(node, Function) and node.name.startswith("pytest_")
    wrapped = {id(inner.func) for inner in ast.walk(node) if isinstance(inner, ast.Call)}
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name):
            (names if isinstance(inner.ctx, ast.Load) else local).add(inner.id)
        elif isinstance(inner, ast.Attribute):
            attributes.add(inner.attr)
        elif isinstance(inner, ast.If | ast.IfExp):
            condition = ast.unparse(inner.test)
            if _CIRCUMSTANCE.search(condition) and not _words_by_machine(inner):
                ways_out.add(f"if {condition}")
        if isinstance(inner, ast.Call) and called(inner) in ("usefixtures", "getfixturevalue"):
            fixtures |= {str(a.value) for a in inner.args if isinstance(a, ast.Constant)}
        if isinstance(inner, ast.Call | ast.Attribute) and id(inner) not in wrapped and not hook:
            ways_out |= _way_out(inner)
    if isinstance(node, Function):
        outside = {
            n.id
            for part in (*node.decorator_list, node.args)
            for n in ast.walk(part)
            if isinstance(n, ast.Name)
        }
        names -= (local | fixtures | {"self", "cls"}) - outside
    return _Summary(ast.dump(node), *map(frozenset, (names, attributes, fixtures, ways_out)))


def _words_by_machine(choice: ast.If | ast.IfExp) -> bool:
    """Whether it only picks the text to expect on this system or this Python, so that the check runs on each."""

    def filled(arm: ast.expr | list[ast.stmt]) -> str | None:
        match arm:
            case ast.Constant(str() as text) | [ast.Assign([_], ast.Constant(str() as text))] if (
                len(text) > 3
            ):
                return ast.dump(vars(arm[0])["targets"][0]) if isinstance(arm, list) else ""
        return None

    by_machine = set(_CIRCUMSTANCE.findall(ast.unparse(choice.test))) <= {
        "platform",
        "version_info",
        "os.name",
    }
    return by_machine and filled(choice.body) is not None and filled(choice.body) == filled(choice.orelse)


def ways_out_in(node: ast.AST) -> frozenset[str]:
    return _summary(node).ways_out


def _way_out(node: ast.Call | ast.Attribute) -> set[str]:
    """Name a way out alike for pytest and unittest, so that converting one to the other adds none."""
    kind, arguments = called(node), getattr(node, "args", [])
    owner = ast.unparse(node.func if isinstance(node, ast.Call) else node).rpartition(".")[0]
    first = ast.unparse(arguments[0]) if arguments else ""
    if kind in ("filterwarnings", "simplefilter") and first[1:].startswith(("ignore", "default", "once")):
        return {f"{kind}({first})"}
    if not _WAY_OUT.fullmatch(kind) or not re.fullmatch(
        r"(\w+\.)?mark|pytest|unittest|self|os|" if "exit" not in kind else "pytest|os", owner
    ):
        return set()
    if kind in ("skipif", "skipIf", "skipUnless", "importorskip"):
        negated = kind == "skipUnless" and arguments
        return {f"{SKIP_IF}{ast.unparse(ast.UnaryOp(ast.Not(), arguments[0])) if negated else first}"}
    return {"skip" if "skip" in kind.lower() else "xfail" if "ail" in kind else kind}


def _import_text(statement: ast.Import | ast.ImportFrom, wanted: str) -> str:
    aliases = [a for a in statement.names if (a.asname or a.name).partition(".")[0] == wanted]
    module = getattr(statement, "module", None)
    return " ".join(f"{module}.{a.name}" if module else a.name if a.asname else wanted for a in aliases)
