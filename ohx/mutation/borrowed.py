"""A test that takes its expected value from the source follows it wherever it goes."""

import ast
from collections import Counter
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from ohx.mutation.faults import Fault, faults_in
from ohx.rules.change import Change
from ohx.rules.own_tests import own_test_side

_MOST = 20


def faults_in_borrowed_constants(change: Change, imported: Collection[str]) -> list[Fault]:
    """Faults in the source's constants that the tests now name more often. Any test may notice them."""
    tests = {*own_test_side(change), *change.contract.suite.locked}
    edited = [path for path in change.paths if path in tests and path.endswith(".py")]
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
