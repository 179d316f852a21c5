import ast
from pathlib import Path

import pytest

from ohx.checks.python.faults.choose import choose_faults, faults_in

SOURCE = (
    'LIMIT = 10\nUNUSED = 3\n\ndef f(é, n: int = 1):\n    """Doc."""\n    return "é" if n >= LIMIT else é\n'
)


@pytest.mark.parametrize("encoded", [SOURCE.encode(), ("# coding: latin-1\r\n" + SOURCE).encode("latin-1")])
def test_faults_reach_the_line_and_the_constants_that_it_uses(encoded):
    faults = list(faults_in("m.py", encoded, {encoded.count(b"\n")}))
    described = {fault.describe() for fault in faults}
    assert {"`n >= LIMIT` -> `n > LIMIT`", "`10` -> `11`"} <= described
    assert not [text for text in described if "Doc" in text or "`3`" in text]
    boundary = next(fault for fault in faults if fault.after == "n > LIMIT")
    assert boundary.applied_to(encoded) == encoded.replace(b"n >= LIMIT", b"(n > LIMIT)")


def test_faults_in_defaults_filters_and_bare_conditions():
    source = b"def f(rows, most=3):\n    if rows:\n        return sum(r for r in rows if r)\ndef g(least=8): pass\n"
    described = {fault.describe() for fault in faults_in("m.py", source, {2, 3})}
    assert {"`3` -> `2`", "`rows` -> `True`", "`rows` -> `False`"} <= described
    assert "`(r for r in rows if r)` -> `(r for r in rows)`" in described
    assert "`8` -> `7`" not in described
    for fault in faults_in("m.py", source, {2, 3}):
        compile(fault.applied_to(source), "m.py", "exec")


def test_every_fault_in_real_code_compiles_and_differs():
    content = (Path(__file__).parents[4] / "ohx" / "core" / "matching.py").read_bytes()
    original = ast.dump(ast.parse(content))
    faults = list(faults_in("m.py", content, set(range(200))))
    assert len(faults) > 10
    for fault in faults:
        compile(fault.applied_to(content), "m.py", "exec")
        assert ast.dump(ast.parse(fault.applied_to(content))) != original


def test_the_choice_is_seeded_and_near_lines_come_first():
    content = b"def f(n):\n    a = n + 1\n    return a * 2\n"
    chosen = [choose_faults(lambda _: content, {"m.py": {2: 5, 3: 1}}, 3, seed=7) for _ in range(2)]
    assert chosen[0] == chosen[1]
    assert {fault.line for fault in chosen[0]} == {3}
