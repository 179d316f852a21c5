"""The functions and values that a change edits, and which of them its tests prove."""

import ast
from collections.abc import Collection, Iterator, Sequence, Set

from msgspec.structs import replace

from ohx.core.proof import ChangedFunction
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.probe.syntax import runs_as_written
from ohx.suites.pytest.source import Function, SourceChange, around


def product_paths(source: SourceChange) -> list[str]:
    tests = set(own_test_side(source.change))
    return [path for path in source.paths if path not in tests]


def changed_statements(source: SourceChange, path: str, within: ast.AST | None) -> list[ast.stmt]:
    lines = set(source.lines[path])
    nodes = around(within, lines)
    return [
        n
        for n in nodes
        if isinstance(n, ast.stmt) and n is not within and n.lineno in lines and runs_as_written(n)
    ]


def code_of(node: object) -> object:
    """A form of the syntax tree that can be compared, without the statements that are only a constant."""
    if isinstance(node, list):
        kept = (n for n in node if not (isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant)))
        return [code_of(each) for each in kept]
    if isinstance(node, ast.Module) or node is None:
        return code_of(node.body) if node else []
    if isinstance(node, ast.expr):
        return ast.dump(node)
    if isinstance(node, ast.AST):
        return type(node), [code_of(value) for _, value in ast.iter_fields(node)]
    return node


def watched_lines(source: SourceChange) -> dict[str, tuple[int, ...]]:
    """The changed lines, and those that show whether a test enters a function with no changed statement."""
    lines = {path: set(numbers) for path, numbers in source.lines.items()}
    for path, _, _, witnesses in _functions(source):
        lines[path].update(witnesses)
    return {path: tuple(sorted(numbers)) for path, numbers in lines.items()}


def changed_definitions(
    source: SourceChange, proving: Sequence[Set[str]], by_new_names: Collection[str]
) -> list[ChangedFunction]:
    """`proving` holds the lines that each proving test executed, and `by_new_names` those of tests that lack a name.

    The lack of a name can prove only a function that is new or has new parameters.
    """
    reached, found = set[str]().union(*proving), []
    watched, read = set[str](), set[str]()
    for path, name, old, witnesses in _functions(source):
        node, sites = source.edited(path)[name][1], {f"{path}:{line}" for line in witnesses}
        is_new = old is None or not set(_parameters(node)) <= set(_parameters(old))
        proven = any(site in reached or (is_new and site in by_new_names) for site in sites)
        found.append(ChangedFunction(name, path, node.lineno, proven))
        watched |= sites
        read |= _names_in(node) if sites & reached else set()
    values = [replace(each, proven=each.name.rpartition(".")[2] in read) for each in _values(source)]
    # Every import runs an assignment, so that shows nothing. But a test that fails and enters no changed function needs it.
    if len(values) == 1 and any(watched.isdisjoint(sites) for sites in proving):
        values = [replace(values[0], proven=True)]
    return [*found, *values]


def _functions(source: SourceChange) -> Iterator[tuple[str, str, Function | None, list[int]]]:
    """Yield each with the lines that a test must reach. An edit of a default or a removal leaves only the first."""
    for path in product_paths(source):
        for name, (old, node) in source.edited(path).items():
            if old is None or _differs(old, node):
                first = [each for each in node.body if runs_as_written(each)][:1]
                if witnesses := changed_statements(source, path, node) or first:
                    yield path, name, old, [each.lineno for each in witnesses]


def _differs(old: Function, new: Function) -> bool:
    """Docstrings and the annotations of the signature do not count."""

    def behaviour(node: Function) -> object:
        parts = [node.body, node.decorator_list, node.args.defaults, node.args.kw_defaults]
        return type(node), _parameters(node), code_of(parts)

    try:
        return behaviour(old) != behaviour(new)
    except RecursionError:
        return True


def _parameters(function: Function) -> list[str]:
    return [node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]


def _names_in(function: Function) -> set[str]:
    nodes = (node for node in ast.walk(function) if isinstance(node, ast.Name | ast.Attribute))
    return {node.id if isinstance(node, ast.Name) else node.attr for node in nodes}


def _values(source: SourceChange) -> Iterator[ChangedFunction]:
    """A new name does nothing until changed code uses it, and `__version__` or `__all__` needs no test."""
    for path in product_paths(source):
        old = dict(_assignments(source.change.module_before(path)))
        for name, value in dict(_assignments(source.change.module_after(path))).items():
            try:
                is_changed = name in old and ast.dump(old[name]) != ast.dump(value)
            except RecursionError:
                is_changed = False
            if is_changed and not name.endswith("__"):
                yield ChangedFunction(name, path, value.lineno, False)


def _assignments(scope: ast.AST | None, prefix: str = "") -> Iterator[tuple[str, ast.expr]]:
    """Those of a module and its classes, by dotted name."""
    for node in ast.iter_child_nodes(scope) if scope else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from ((prefix + each.id, node.value) for each in targets if isinstance(each, ast.Name))
        elif isinstance(node, ast.ClassDef):
            yield from _assignments(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.Try | ast.With):
            yield from _assignments(node, prefix)
