"""New tests for which the runner gave no result. Only their text shows that they exist."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from ohx.core.paths import is_below, matches, name
from ohx.core.proof import NewTest
from ohx.core.results import Result, Session
from ohx.formats.python import parse
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.ids import names_of, spelt
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.source import Function, functions

_Scope = ast.Module | ast.ClassDef | Function
_CHECK = re.compile(r"assert\w*|raises|warns|fail")
# The runner calls these by name, and a leading underscore marks a helper.
_NO_TEST = re.compile(r"_|pytest_|set_?up|tear_?down|async(set|tear)|load_tests|assert", re.IGNORECASE)


class _Definition(Struct, frozen=True):
    node: Function
    around: tuple[ast.ClassDef | Function, ...]
    is_shadowed: bool

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in (*self.around, self.node))


def uncollected_tests(change: PythonChange, sessions: Sequence[Session]) -> Iterator[NewTest]:
    """`sessions` are those of all suites, since another suite may collect a file that this one leaves."""
    side = {path for path in own_test_side(change) if path.endswith(".py")}
    # The other files belong to the repository's other projects.
    folder = change.contract.terms.layout.project_folder
    ours = (p for p in change.paths if is_below(p, folder) or change.is_test_side(p))
    edited = [p for p in ours if p in side or (p.endswith(".py") and "test" in name(p))]
    for path in [path for path in edited if _is_too_deep(change, path)]:
        edited.remove(path)
        yield NewTest(name(path), path, None, "unknown", why="its code is nested too deeply to read")
    old = {ast.dump(each.node) for path in edited for each in _definitions(change.module_before(path))}
    results = [result for session in sessions for result in session.results if not result.is_subtest]
    unloaded = {each.file: each for session in sessions for each in session.collection}
    for path in edited:
        if (module := change.module_after(path)) is None:
            continue
        here = [result for result in results if result.file == path]
        ran = Counter(names for names, _ in {(tuple(names_of(r.id)), r.test.case) for r in here})
        old_names = {each.names for each in _definitions(change.module_before(path))}
        is_test_file = bool(here) or matches(name(path), "", change.contract.terms.layout.test_patterns)
        for each in _definitions(module):
            if ast.dump(each.node) in old:
                continue
            if each.names in ran and not each.is_shadowed:
                yield from _deselected_rows(each, path, ran[each.names], change.before(path) or b"")
            elif (
                (each.is_shadowed or each.names not in old_names)
                and _is_meant_as_a_test(each, module, is_test_file)
                and (each.is_shadowed or not _is_used_elsewhere(change, each, path, side, results))
            ):
                yield _without_result(each, path, ran, None if here else unloaded.get(path))


def _is_too_deep(change: PythonChange, path: str) -> bool:
    try:
        for module in filter(None, (change.module_before(path), change.module_after(path))):
            ast.dump(module)
    except RecursionError:
        return True
    return False


def _definitions(
    scope: ast.AST | None, around: tuple[ast.ClassDef | Function, ...] = (), is_shadowed: bool = False
) -> Iterator[_Definition]:
    """Two of one name in the arms of an `if` do not shadow each other."""
    children = list(ast.iter_child_nodes(scope)) if scope else []
    named = [each for each in children if isinstance(each, ast.ClassDef | Function)]
    last = {each.name: each for each in named} if isinstance(scope, _Scope) else {}
    for child in children:
        if isinstance(child, ast.ClassDef | Function):
            is_hidden = is_shadowed or last.get(child.name, child) is not child
            if isinstance(child, Function):
                yield _Definition(child, around, is_hidden)
            yield from _definitions(child, (*around, child), is_hidden)
        elif not isinstance(child, ast.expr):
            yield from _definitions(child, around, is_shadowed)


def _is_meant_as_a_test(found: _Definition, module: ast.Module, is_test_file: bool) -> bool:
    node, decorators = found.node, [ast.unparse(each).partition("(")[0] for each in found.node.decorator_list]
    if any("fixture" in each for each in decorators) or (
        not found.is_shadowed and node.name in _mentions(module)
    ):
        return False
    # Any other decorator may register the function with something that calls it.
    is_plain = all(re.search(r"\bmark\.|skip|expectedFailure", each) for each in decorators)
    if any(isinstance(each, Function) for each in found.around):
        is_used = any(isinstance(e, ast.ClassDef) and e.name in _mentions(module) for e in found.around)
        return node.name.startswith("test") and is_plain and not is_used and _has_a_check(node)
    if node.name.startswith("test"):
        is_of_tests = not found.around or "test" in found.around[-1].name.lower()
        return _has_a_check(node) or (is_test_file and is_of_tests)
    # A method of any other class may be a hook of its base.
    in_tests = all(
        isinstance(each, ast.ClassDef)
        and "Test" in each.name
        and all(ast.unparse(base).rpartition(".")[2] == "TestCase" for base in each.bases)
        for each in found.around
    )
    return is_test_file and in_tests and is_plain and _has_a_check(node) and not _NO_TEST.match(node.name)


@functools.lru_cache(maxsize=1)
def _mentions(module: ast.Module) -> set[str]:
    return {
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(module)
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
    }


def _has_a_check(function: Function) -> bool:
    return any(
        isinstance(node, ast.Assert)
        or (isinstance(node, ast.Call) and _CHECK.fullmatch(ast.unparse(node.func).rpartition(".")[2]))
        for node in ast.walk(function)
    )


def _is_used_elsewhere(
    change: PythonChange, found: _Definition, path: str, side: Collection[str], results: Sequence[Result]
) -> bool:
    """Whether it runs through a subclass, an import or a decorator's copies, or another file calls it."""
    own = found.node.name
    others = {other: change.after(other) or b"" for other in side if other != path}
    if not own.startswith("test"):
        return any(own.encode() in content for content in others.values())
    # `parameterized` and `ddt` number their copies of a test.
    suffix = r"(_\d.*)?" if found.node.decorator_list else ""
    alike = {
        (result.file, ".".join(names_of(result.id)))
        for result in results
        if own in result.test.name and re.fullmatch(re.escape(own) + suffix, names_of(result.id)[-1])
    }
    if any(dotted not in functions(change.module_after(file)) for file, dotted in alike):
        return True
    call = re.compile(rb"(?<!def )\b" + re.escape(own.encode()) + rb"\(")
    return any(call.search(content) for content in others.values())


def _without_result(
    found: _Definition, path: str, ran: Collection[tuple[str, ...]], unloaded: Result | None
) -> NewTest:
    label, line = spelt(*found.names), found.node.lineno
    if unloaded and unloaded.outcome == "failed":
        return NewTest(label, path, line, "fails", why="its file does not load")
    if found.is_shadowed:
        why = "a later definition has the same name"
    elif any(isinstance(each, Function) for each in found.around):
        why = "it is inside another function"
    elif unloaded:
        why = f"its file is skipped: {unloaded.text[:100]}"
    elif not found.node.name.startswith("test"):
        why = "the runner does not collect that name"
    elif any("mark." in ast.unparse(each) for each in found.node.decorator_list):
        why = "deselected, or not collected"
    elif not ran:
        why = "the runner takes no test from its file"
    elif found.around and not any(names[:-1] == found.names[:-1] for names in ran):
        why = "the runner takes no test from its class"
    else:
        why = "deselected, or not collected"
    return NewTest(label, path, line, "never-runs", why=why)


def _deselected_rows(found: _Definition, path: str, results: int, before: bytes) -> Iterator[NewTest]:
    """Only a table that is written out shows how many results there should be."""
    tables = [
        each.args[1]
        for each in found.node.decorator_list
        if isinstance(each, ast.Call) and ast.unparse(each.func).endswith(".parametrize") and each.args[1:]
    ]
    if len(tables) == 1 and isinstance(tables[0], ast.List | ast.Tuple) and results < len(tables[0].elts):
        old = {ast.dump(node) for node in ast.walk(parse(before) or ast.Pass()) if isinstance(node, ast.Call)}
        marked = [row for row in tables[0].elts if isinstance(row, ast.Call) and _is_only_marked(row)]
        # With fewer results missing than rows marked, nothing says which of them were left out.
        for row in marked if len(marked) == len(tables[0].elts) - results else ():
            if ast.dump(row) not in old:
                label = f"{spelt(*found.names)}[line {row.lineno}]"
                yield NewTest(label, path, row.lineno, "never-runs", "row", "deselected")


def _is_only_marked(row: ast.Call) -> bool:
    """A row that is skipped or expected to fail has a result."""
    marks = [ast.unparse(each.value) for each in row.keywords if each.arg == "marks"]
    return bool(marks) and not re.search(r"skip|xfail", marks[0])
