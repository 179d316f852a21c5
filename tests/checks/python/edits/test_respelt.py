"""Which checks are as strict as which, from real checks that are repeated with wrong values."""

import ast
from types import SimpleNamespace

import pytest

from ohx.checks.python.edits.claims import Claim
from ohx.checks.python.edits.respelt import Strictness, measured_in, new_literals
from ohx.suites.pytest.probe.facts import Facts
from ohx.suites.pytest.probe.operand_syntax import OpenOperands
from ohx.suites.pytest.probe.operands import Operands
from ohx.suites.pytest.probe.values import Describer

PRELUDE = """
import math, os, unittest, numpy as np, pytest
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path, PurePosixPath
from unittest.mock import Mock, call

@dataclass
class Box:
    kg: int
    zone: str

def same(a, b):
    if a != b:
        raise AssertionError

self = unittest.TestCase()
n, x, text, row, box, array = 5, 0.5, "a b", [1, 2], Box(7, "east"), np.array([0.6, 0.8])
price, path, noon = Decimal("2.50"), Path("a/b"), datetime(2021, 1, 5, 12, tzinfo=timezone.utc)
folder, send = os.getcwd(), Mock()
send(1, to="b")
"""


def measured(code, literals, prelude):
    facts = Facts(None, Describer([]))
    facts.found = []
    names = {"@ohx": SimpleNamespace(facts=facts, operands=Operands(facts, Describer([]), literals))}
    module = OpenOperands("t.py").visit(ast.parse(f"def test(): {code}"))
    exec(prelude, names)
    exec(compile(ast.fix_missing_locations(module), "t.py", "exec"), names)
    names["test"]()
    return list(measured_in("t", facts.found))


def keeps(new, old, prelude=PRELUDE):
    literals = list(new_literals([(ast.parse(old), ast.parse(new))]))
    strictness = Strictness(measured(old, literals, prelude), measured(new, literals, prelude))
    return strictness.keeps(Claim("call", (), frozenset(), "t", "t.py:1", ""))


CLOSE = "assert np.allclose(array, [0.6, 0.8])"
ONCE = "send.assert_called_once_with(1, to='b')"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (CLOSE, "np.testing.assert_allclose(array, [0.6, 0.8])"),
        ("assert abs(x - 0.5) <= 0.01", "got = x; np.testing.assert_allclose(got, 0.5, rtol=0, atol=0.01)"),
        ("assert box == Box(7, 'east')", "same(box, Box(7, 'east'))"),
        ("assert price == Decimal('2.50')", "assert price == 2.5"),
        ("assert path == Path('a/b')", "assert path == PurePosixPath('a', 'b')"),
        (
            "assert noon == datetime(2021, 1, 5, 12, tzinfo=timezone.utc)",
            "assert noon == datetime(2021, 1, 5, 13, tzinfo=timezone(timedelta(hours=1)))",
        ),
        (ONCE, "assert send.call_count == 1; assert send.call_args == call(1, to='b')"),
        ("assert send.call_args_list == [call(1, to='b')]", ONCE),
    ],
)
def test_as_strict(old, new):
    assert keeps(new, old)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (CLOSE, "assert np.allclose(array, [0.6, 0.8], rtol=1.01e-5)"),
        (CLOSE, "np.testing.assert_allclose(np.sort(array), [0.6, 0.8])"),
        (CLOSE, "got = np.sort(array); np.testing.assert_allclose(got, [0.6, 0.8])"),
        (CLOSE, "np.testing.assert_allclose(array, array)"),
        (CLOSE, "want = array.copy(); np.testing.assert_allclose(array, want)"),
        ("got = [*row]; assert got == [1, 2]", "got = [*row]; got.sort(); same(got, [1, 2])"),
        (CLOSE, "np.allclose(array, [0.6, 0.8])"),
        (
            "np.testing.assert_array_equal(array, [0.6, 0.8], strict=True)",
            "np.testing.assert_equal(array, [0.6, 0.8])",
        ),
        ("assert n == 5", "same(n in (5, 77), True)"),
        ("assert n == 5", "same(n == 5 or os.getenv('LAX'), True) if n else 0"),
        ("assert n == 5 and x == 0.5", "same(n, 5)"),
        ("assert (n, x) == (5, 0.5)", "same(n, 5)"),
        ("assert text == 'a b'", "same(text.split(), ['a', 'b'])"),
        ("assert box == Box(7, 'east')", "same(box.kg, 7); assert isinstance(box, Box)"),
        ("assert os.path.isdir(folder)", "same(os.path.exists(folder), True)"),
        (ONCE, "assert send.call_args == call(1, to='b')"),
        (ONCE, "assert send.call_count == 1; assert send.call_args.args == (1,)"),
    ],
)
def test_looser(old, new):
    assert not keeps(new, old)


def test_repeating_a_statement_leaves_no_trace(tmp_path):
    file = tmp_path / "log"
    code = f"log.write(text); log.flush(); open({str(file)!r}, 'a').write(text)"
    with file.open("a") as log:
        measured(code, [], f"text = 'a'; log = open({log.fileno()}, 'a', closefd=False)")
    assert file.read_text() == "aa"
