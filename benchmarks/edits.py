"""Changes to a Python project. Each takes a number, so that no two rounds have the same tree."""

import ast
import random
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from harness import Project

from ohx.checks.python.faults.choose import Fault, choose_faults

REFACTORED = 5
FIXTURE = """

import pytest


@pytest.fixture(autouse=True)
def test_mode(monkeypatch):
    monkeypatch.setenv("APP_MODE", "test-{}")
"""


def _original(project: Project, path: str) -> str:
    return project.run("git", "show", f"main:{path}").stdout


def edit_function(project: Project, place: str, number: int) -> None:
    """A new statement that changes no result. `place` is `path:function` or `path:Class.method`."""
    path, _, name = place.partition(":")
    text = _original(project, path)
    node, lines = ast.parse(text), text.split("\n")
    for part in name.split("."):
        node = next(each for each in reversed(node.body) if getattr(each, "name", "") == part)
    last = node.body[-1]
    lines.insert(last.lineno - 1, " " * last.col_offset + f"_round = {number}")
    project.write({path: "\n".join(lines)})


def refactor_tests(project: Project, path: str, number: int) -> None:
    """In some tests, give a name to the value that a check compares."""
    text = _original(project, path)
    lines = text.split("\n")
    tests = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    found = (next(_compared(test), None) for test in tests if test.name.startswith("test"))
    for check, value in sorted(filter(None, found), key=lambda each: -each[0].lineno)[-REFACTORED:]:
        line, name = lines[check.lineno - 1], f"result_{number}"
        lines[check.lineno - 1 : check.lineno] = [
            f"{line[: check.col_offset]}{name} = {line[value.col_offset : value.end_col_offset]}",
            line[: value.col_offset] + name + line[value.end_col_offset :],
        ]
    project.write({path: "\n".join(lines)})


def _compared(test: ast.FunctionDef) -> Iterator[tuple[ast.stmt, ast.expr]]:
    for check in test.body:
        match check:
            case (
                ast.Assert(test=ast.Compare(left=ast.Call() as value))
                | ast.Assert(
                    test=ast.Compare(left=ast.Constant() | ast.List(), comparators=[ast.Call() as value])
                )
                | ast.Expr(ast.Call(ast.Attribute(attr="assertEqual"), [ast.Call() as value, _]))
            ) if check.lineno == check.end_lineno and ast.unparse(check).isascii():
                yield check, value


def add_fixture(project: Project, tests: str, number: int) -> None:
    """One that every test beside that file gets."""
    conftest = project.root / PurePath(tests).with_name("conftest.py")
    with conftest.open("a") as file:
        file.write(FIXTURE.format(number))


def seeded_faults(project: Project, paths: Sequence[str], count: int, seed: int) -> list[Fault]:
    """Small faults, drawn from all the lines of these files that lie in a function."""
    contents = {path: _original(project, path).encode() for path in paths}
    lines = {
        path: {
            line: 0
            for node in ast.walk(ast.parse(content))
            if isinstance(node, ast.FunctionDef)
            for line in range(node.body[0].lineno, (node.end_lineno or 0) + 1)
        }
        for path, content in contents.items()
    }
    faults = choose_faults(contents.get, lines, 100_000, seed)
    return random.Random(seed).sample(faults, min(count, len(faults)))


def plant(project: Project, fault: Fault) -> None:
    (project.root / fault.path).write_bytes(fault.applied_to(_original(project, fault.path).encode()))
