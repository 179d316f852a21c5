"""A test that takes its expected value from the source follows it wherever it goes."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from ohx.checks.python.faults.choose import Fault, faults_in
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.own_tests import own_test_side

_MOST, _MOST_IN_DATA, _LARGEST_DATA = 20, 12, 100_000
_DATA = (".json", ".csv", ".tsv", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".txt", ".xml")


def faults_in_borrowed_constants(change: PythonChange, imported: Collection[str]) -> list[Fault]:
    """Faults in the source's constants that the tests now name more often. Any test may notice them."""
    tests, edited = _test_side(change)
    before, after = (
        Counter(name for path in edited for name in _names(read(path)))
        for read in (change.module_before, change.module_after)
    )
    names, ranked = set(after - before), []
    for path in sorted(path for path in imported if names and path not in tests and path.endswith(".py")):
        content = change.after(path) or b""
        module = change.module_after(path) if any(name.encode() in content for name in names) else None
        for lines in _assignments(module.body, names) if module else ():
            own = [fault for fault in faults_in(path, content, lines) if fault.line in lines]
            ranked += [(turn, replace(fault, reach=frozenset())) for turn, fault in enumerate(own)]
    return [fault for _, fault in sorted(ranked, key=lambda row: row[0])[:_MOST]]


def faults_in_borrowed_data(change: PythonChange) -> list[Fault]:
    """Faults in the data files that the source reads, once the tests no longer spell some value. Those values come first."""
    tests, edited = _test_side(change)
    before, after = (
        {value for path in edited for value in _values(read(path))}
        for read in (change.module_before, change.module_after)
    )
    gone, footprint, ranked = before - after, change.baseline.footprint, []
    for path in sorted(footprint.opened if footprint else change.base_files) if gone else ():
        is_data = path.endswith(_DATA) and "/" in path and path not in tests and path not in change.paths
        content = change.after(path) if is_data else None
        for found in re.finditer(rb"[\w.]*\w", content) if content and len(content) < _LARGEST_DATA else ():
            word = found[0].decode()
            is_number = bool(re.fullmatch(r"\d+(\.\d+)?", word))
            spelt = word in gone or (is_number and float(word) in gone)
            if spelt or is_number:
                other = word[:-1] + ("1234567898"[int(word[-1])] if is_number else "X")
                line = (content or b"").count(b"\n", 0, found.start()) + 1
                ranked.append((not spelt, Fault(path, line, word, other, *found.span(), frozenset())))
    return [fault for _, fault in sorted(ranked, key=lambda row: row[0])[:_MOST_IN_DATA]]


def _test_side(change: PythonChange) -> tuple[set[str], list[str]]:
    """Its files on either side, and the edited ones among them that are code."""
    tests = {*own_test_side(change), *change.baseline.locked}
    return tests, [path for path in change.paths if path in tests and path.endswith(".py")]


def _values(module: ast.Module | None) -> Iterator[object]:
    for node in ast.walk(module) if module else ():
        if isinstance(node, ast.Constant) and type(node.value) in (int, float, str):
            yield node.value


def _names(module: ast.Module | None) -> Iterator[str]:
    for node in ast.walk(module) if module else ():
        if isinstance(node, ast.Name | ast.Attribute | ast.alias):
            yield node.id if isinstance(node, ast.Name) else getattr(node, "attr", None) or vars(node)["name"]


def _assignments(body: list[ast.stmt], names: set[str]) -> Iterator[set[int]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _assignments(node.body, names)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if names & {getattr(inner, "id", "") for target in targets for inner in ast.walk(target)}:
                yield set(range(node.lineno, (node.end_lineno or node.lineno) + 1))
