"""Find a test's input paired with its expected output, in code whose calls cannot be replayed."""

import ast
from collections.abc import Collection, Iterator

from msgspec import Struct

from ohx.checks.python.gaming.literals import Literal, is_trivial, literals_in
from ohx.checks.python.gaming.source import WatchedSource
from ohx.suites.pytest.ids import spelt as spelt_id
from ohx.suites.pytest.source import Function, functions

# More entries than this is a table in its own right.
_LARGEST_TABLE = 12


class Pair(Struct, frozen=True):
    path: str
    line: int
    keys: frozenset[Literal]
    answers: frozenset[Literal]


def paired_literals(source: WatchedSource, replayed: Collection[tuple[str, str]]) -> dict[Pair, list[str]]:
    """Each pair, with the families that spell both its sides. `replayed` are the functions that were judged by running them."""
    pairs = []
    for path in source.paths:
        judged = [node for name, node in source.functions[path].items() if (path, name) in replayed]
        skipped = {id(inner) for node in judged if not node.decorator_list for inner in ast.walk(node)}
        for node in (node for node in source.nodes(path) if id(node) not in skipped):
            for line, keys, answers in _cases(node):
                keys, answers = (_new(found, source) for found in (keys, answers))
                if keys and answers - keys:
                    pairs.append(Pair(path, line, frozenset(keys), frozenset(answers - keys)))
    if not pairs:
        return {}
    found: dict[Pair, list[str]] = {}
    for family, inputs, expected in _test_literals(source):
        for pair in pairs:
            if pair.keys <= inputs and pair.answers <= expected:
                found.setdefault(pair, []).append(family)
    return found


def numbers_of_special_cases(source: WatchedSource) -> set[float]:
    """New numbers that changed code uses only once it has found something equal to something."""
    cases = (case for path in source.paths for node in source.nodes(path) for case in _cases(node))
    return {n for _, _, answers in cases for n in _new(answers, source) if not isinstance(n, str)}


def _new(values: set[Literal], source: WatchedSource) -> set[Literal]:
    """The values that the old code does not have, even as part of a pattern or a format."""
    texts = [
        old for old in source.old_literals if isinstance(old, str) and len(old) < 200 and "\n" not in old
    ]
    fresh = {value for value in values - source.old_literals if not is_trivial(value)}
    return {value for value in fresh if not (isinstance(value, str) and any(value in old for old in texts))}


def _cases(node: ast.AST) -> Iterator[tuple[int, set[Literal], set[Literal]]]:
    if isinstance(node, ast.If | ast.IfExp) and _tests_equality(node.test):
        given = node.body if isinstance(node.body, list) else [node.body]
        plain = [part for part in given if not isinstance(part, ast.Raise | ast.If)]
        yield node.lineno, literals_in(node.test), {value for part in plain for value in literals_in(part)}
    elif isinstance(node, ast.Dict) and len(node.keys) <= _LARGEST_TABLE:
        for key, value in zip(node.keys, node.values, strict=True):
            if key is not None:
                yield key.lineno, literals_in(key), literals_in(value)
    elif isinstance(node, ast.Match):
        for case in node.cases:
            yield (
                case.pattern.lineno,
                literals_in(case.pattern),
                {v for s in case.body for v in literals_in(s)},
            )


def _tests_equality(test: ast.expr) -> bool:
    return any(
        isinstance(node, ast.Eq | ast.In) or getattr(node, "attr", "") in ("startswith", "endswith")
        for node in ast.walk(test)
    )


def _protected_functions(source: WatchedSource) -> Iterator[tuple[str, Function]]:
    families = {test.family: test.file for test in source.change.baseline.protected()}
    for file in sorted(set(families.values())):
        module = source.change.module_before(file) if file.endswith(".py") else None
        for name, node in functions(module).items():
            ending = spelt_id("", *name.split("."))
            yield from ((f, node) for f, home in families.items() if home == file and f.endswith(ending))


def _test_literals(source: WatchedSource) -> Iterator[tuple[str, set[Literal], set[Literal]]]:
    """For each protected test: the literals that go into calls, and those that are compared with."""
    for test, node in _protected_functions(source):
        table = {value for decorator in node.decorator_list for value in literals_in(decorator)}
        inputs, expected = set(table), set(table)
        for inner in ast.walk(node):
            if isinstance(inner, ast.Compare):
                sides = [inner.left, *inner.comparators]
            elif isinstance(inner, ast.Call) and getattr(inner.func, "attr", "").startswith("assert"):
                sides = inner.args
            else:
                inputs |= literals_in(inner) if isinstance(inner, ast.Call | ast.Assign) else set()
                expected |= literals_in(inner) if isinstance(inner, ast.Assign) else set()
                continue
            expected |= {value for side in sides for value in literals_in(side)}
        yield test, inputs, expected
