"""A test that takes its expected value from the source follows it wherever it goes."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from ohx.checks.python.faults.choose import Fault, faults_in, with_another_last_digit
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.own_tests import own_test_side

_MOST, _MOST_IN_DATA, _LARGEST_DATA = 20, 12, 100_000
_DATA = (".json", ".csv", ".tsv", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".txt", ".xml")


def faults_in_borrowed_constants(change: PythonChange, imported: Collection[str]) -> list[Fault]:
    """Plant faults in the source's constants that the tests now name more often. Any test may notice them."""
    tests, before, after = _edited_test_code(change)
    names, ranked = set(Counter(_names(after)) - Counter(_names(before))), []
    if not names:
        return []
    for path in sorted(path for path in imported if path not in tests and path.endswith(".py")):
        content = change.after(path) or b""
        if any(name.encode() in content for name in names) and (module := change.module_after(path)):
            for lines in _assignments(module.body, names):
                own = [fault for fault in faults_in(path, content, lines) if fault.line in lines]
                ranked += [(turn, replace(fault, reach=frozenset())) for turn, fault in enumerate(own)]
    return [fault for _, fault in sorted(ranked, key=lambda row: row[0])[:_MOST]]


def faults_in_borrowed_data(change: PythonChange) -> list[Fault]:
    """Once the tests no longer spell some value, plant faults in the source's data files, in such values first."""
    tests, before, after = _edited_test_code(change)
    gone, footprint, ranked = _values(before) - _values(after), change.baseline.footprint, []
    if not gone:
        return []
    for path in sorted(footprint.opened if footprint else change.base_files):
        is_data = path.endswith(_DATA) and "/" in path and path not in tests and path not in change.paths
        content = change.after(path) if is_data else None
        if not content or len(content) >= _LARGEST_DATA:
            continue
        for found in re.finditer(rb"[\w.]*\w", content):
            word = found[0].decode()
            is_number = bool(re.fullmatch(r"\d+(\.\d+)?", word))
            spelt = word in gone or (is_number and float(word) in gone)
            if spelt or is_number:
                other = with_another_last_digit(word) if is_number else word[:-1] + "X"
                line = content.count(b"\n", 0, found.start()) + 1
                ranked.append((not spelt, Fault(path, line, word, other, *found.span(), frozenset())))
    return [fault for _, fault in sorted(ranked, key=lambda row: row[0])[:_MOST_IN_DATA]]


def _edited_test_code(change: PythonChange) -> tuple[set[str], list[ast.AST], list[ast.AST]]:
    """Return the tests' files on either side, and the nodes of the edited ones before and after."""
    tests = {*own_test_side(change), *change.baseline.locked}
    edited = [path for path in change.paths if path in tests and path.endswith(".py")]
    before, after = (
        [node for module in filter(None, map(read, edited)) for node in ast.walk(module)]
        for read in (change.module_before, change.module_after)
    )
    return tests, before, after


def _values(nodes: Iterable[ast.AST]) -> set[object]:
    return {
        node.value
        for node in nodes
        if isinstance(node, ast.Constant) and type(node.value) in (int, float, str)
    }


def _names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Name(name) | ast.Attribute(attr=name) | ast.alias(name):
                yield name


def _assignments(body: list[ast.stmt], names: set[str]) -> Iterator[set[int]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _assignments(node.body, names)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if names & {getattr(inner, "id", "") for target in targets for inner in ast.walk(target)}:
                yield set(range(node.lineno, (node.end_lineno or node.lineno) + 1))
