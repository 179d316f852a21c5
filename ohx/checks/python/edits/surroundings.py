"""A new fixture or hook has every test compared, though their code is as it was. Choose where to look closely."""

import ast
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from ohx.checks.python.edits.claims import Claim
from ohx.checks.python.faults.choose import Fault
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.own_tests import own_test_side

MOST_TESTS = 40


def closely_examined(claims: Sequence[Claim], change: PythonChange) -> set[str]:
    """Some of the claims' tests: one for each name in a test's id or its checks, if the change newly spells it.

    The room that is left goes to the functions that checks call most often.
    """
    calls = functools.cache(lambda path: _calls_by_line(change.module_before(path)))
    new, tests = _new_words(change), dict.fromkeys(claim.test for claim in claims)
    first_with, uses = dict[str, str](), Counter[str]()
    for claim in claims:
        path, _, line = claim.site.rpartition(":")
        uses.update(called := calls(path).get(line, ()))
        for name in called:
            first_with.setdefault(name, claim.test)
    for test in tests:
        for name in _words(test):
            first_with.setdefault(name, test)
    named = {first_with[name] for name in new & first_with.keys()}
    others = dict.fromkeys([*(first_with[name] for name, _ in uses.most_common()), *tests])
    return named.union(list(others)[:MOST_TESTS])


def is_unnamed_by(change: PythonChange) -> Callable[[Fault], bool]:
    """Whether the change's files of tests have no new word that names the function or constant of a fault."""
    new = _new_words(change)

    @functools.cache
    def named_lines(path: str) -> set[int]:
        module = change.module_after(path) if path.endswith(".py") else None
        return {
            line
            for node in (ast.walk(module) if module else ())
            if isinstance(node, ast.stmt) and not new.isdisjoint(_defined_by(node))
            for line in range(node.lineno, (node.end_lineno or 0) + 1)
        }

    return lambda fault: fault.line not in named_lines(fault.path)


def _new_words(change: PythonChange) -> set[str]:
    """Those that the change's files of tests spell more often than before."""
    new = set[str]()
    for path in set(own_test_side(change)).intersection(change.paths):
        before, after = (
            (side(path) or b"").decode(errors="replace") for side in (change.before, change.after)
        )
        new.update(Counter(_words(after)) - Counter(_words(before)))
    return new


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _calls_by_line(module: ast.Module | None) -> dict[str, list[str]]:
    """The names that each simple statement calls, by each of its lines."""
    found: dict[str, list[str]] = defaultdict(list)
    for node in ast.walk(module) if module else ():
        if isinstance(node, ast.Assert | ast.Expr | ast.withitem):
            calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
            names = [getattr(call.func, "attr", None) or getattr(call.func, "id", "") for call in calls]
            span = node.context_expr if isinstance(node, ast.withitem) else node
            for line in range(span.lineno, (span.end_lineno or 0) + 1):
                found[str(line)] += names
    return found


def _defined_by(node: ast.stmt) -> list[str]:
    targets = getattr(node, "targets", None) or [getattr(node, "target", node)]
    return [getattr(each, "id", None) or getattr(each, "name", "") for each in targets]
