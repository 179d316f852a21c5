"""What a reviewer should know that no verdict says: what changed, and what no test vouches for."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from ohx.core.change import Change
from ohx.core.errors import SetupError
from ohx.core.request import Selection
from ohx.core.review import FileChange, Place
from ohx.gate.runs import Runs
from ohx.git.diff import hunks
from ohx.lab.bench import Execution
from ohx.suites.pytest.own_tests import own_test_side
from ohx.suites.pytest.probe.syntax import runs_as_written
from ohx.suites.pytest.source import SourceChange, around, span

if TYPE_CHECKING:
    from ohx.checks.python.edits.suspects import Family, Sorted

MOST_PLACES, _MOST_FILES = 200, 1000
_LARGEST_FILE, _LARGEST_DIFF = 1024 * 1024, 2 * 1024 * 1024


class Gaps(Struct, frozen=True):
    unexecuted: tuple[Place, ...] = ()
    untested: tuple[Place, ...] = ()
    hollow: tuple[Place, ...] = ()
    indifferent: tuple[Place, ...] = ()


_LEAST_PATIENCE = 10


def changed_files(change: Change) -> tuple[tuple[FileChange, ...], dict[str, str]]:
    """And the hunks of each, as far as they are text and fit."""
    files, diff, room, tests = [], {}, _LARGEST_DIFF, set(own_test_side(change))
    for path in change.paths[:_MOST_FILES]:
        was, now = path in change.contract.suite.files, path in change.candidate.files
        try:
            before, after = change.before(path) or b"", change.after(path) or b""
        except SetupError:  # git has pruned it, or it is too large
            before = after = b"\0"
        readable = b"\0" not in before + after and max(len(before), len(after)) <= _LARGEST_FILE
        text, added, removed = hunks(before, after) if readable else ("", 0, 0)
        if text and len(text) <= room:
            diff[path], room = text, room - len(text)
        side = "tests" if path in tests or change.contract.is_test_side(path) else "source"
        files.append(
            FileChange(path, "edited" if was and now else "added" if now else "removed", side, added, removed)
        )
    return tuple(files), diff


def gaps(source: SourceChange, executions: Mapping[str, Execution], tests: Sorted | None, runs: Runs) -> Gaps:
    """`executions` must hold no hidden run: which lines it reached would tell of its tests."""
    seen = {name: execution.seen[0] for name, execution in executions.items() if execution.seen}
    if any(run.interruption for execution in executions.values() for run in execution.runs):
        return Gaps()  # What was executed is reported at the end of a run.
    fresh = [*tests.others.values(), *(now for _, now in tests.grown)] if tests else []
    by_new = {site for family in fresh for site in seen["own"].executed.get(family.name, ())}
    by_new.update(
        site for name, each in seen.items() if name.startswith("acceptance:") for site in each.all_executed()
    )
    executed = {site for each in seen.values() for site in each.all_executed()}
    known = {test.family for test in source.change.contract.suite.baseline}
    new = [f for f in tests.others.values() if f.name not in known and f.having("passed")] if tests else []
    return Gaps(
        tuple(_unexecuted(source, executed))[:MOST_PLACES],
        tuple(_untested(source, by_new))[:MOST_PLACES],
        tuple(_place(f) for f in new if _is_hollow(source.change, f, seen["own"].counts.get(f.name, {})))[
            :MOST_PLACES
        ],
        tuple(map(_place, _passing_without_the_change(new, runs) if source.paths else ()))[:MOST_PLACES],
    )


def _statements(source: SourceChange, path: str, within: ast.AST | None) -> list[ast.stmt]:
    lines = set(source.lines[path])
    nodes = around(within, lines)
    return [n for n in nodes if isinstance(n, ast.stmt) and n.lineno in lines and runs_as_written(n)]


def _unexecuted(source: SourceChange, executed: Collection[str]) -> Iterator[Place]:
    for path in _product(source):
        places: list[Place] = []
        statements = sorted(
            _statements(source, path, source.change.module_after(path)), key=lambda n: n.lineno
        )
        joined = False
        for node in statements:
            end = node.lineno if hasattr(node, "body") else span(node)[-1]
            if f"{path}:{node.lineno}" in executed:
                joined = False
                continue
            start = places.pop().line if joined and node.lineno <= places[-1].end + 3 else node.lineno
            places.append(Place(path, start, end))
            joined = True
        yield from places


def _untested(source: SourceChange, by_new_tests: Collection[str]) -> Iterator[Place]:
    for path in _product(source):
        for name, (_, node) in source.edited(path).items():
            changed = [statement for statement in _statements(source, path, node) if statement is not node]
            if changed and not any(f"{path}:{statement.lineno}" in by_new_tests for statement in changed):
                yield Place(path, node.lineno, span(node)[-1], name)


def _product(source: SourceChange) -> list[str]:
    tests = set(own_test_side(source.change))
    return [path for path in source.paths if path not in tests]


def _is_hollow(change: Change, family: Family, counts: Mapping[str, int]) -> bool:
    """No check ran in it, or in its helpers, that could have failed."""
    function, file = family.shape.function, family.cases[0].file
    if function is None or "any check" in counts:
        return False
    idle = {function.lineno}
    for node in ast.walk(function):
        if isinstance(node, ast.Assert) and not any(isinstance(n, ast.Name) for n in ast.walk(node.test)):
            idle.add(node.lineno)
    return not {site.rstrip("*") for site in counts} - {f"{file}:{line}" for line in idle}


def _passing_without_the_change(new: Sequence[Family], runs: Runs) -> list[Family]:
    if not new:
        return []
    cases = [case for family in new for case in family.having("passed")]
    selection = Selection(files=tuple({case.file for case in cases}), tests=tuple(case.id for case in cases))
    # A test of a fix for slowness, or for a hang, would keep the verdict waiting.
    patience = _LEAST_PATIENCE + 10 * max((case.seconds for case in cases), default=0)
    run = runs.own_on_locked_source([selection], patience).runs[0]
    passed = {result.id for result in run.results if result.outcome == "passed"}
    return [family for family in new if all(case.id in passed for case in family.having("passed"))]


def _place(family: Family) -> Place:
    first = family.cases[0]
    return Place(first.file, first.line or 1, first.line or 1, family.name.partition("::")[2])
