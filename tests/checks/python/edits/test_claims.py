"""Which checks imply which, from real checks run through the probe's instrumentation."""

import ast
import math
import unittest
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.checks.python.edits.claims import claims_of, inputs_of
from ohx.checks.python.edits.implication import unmet, widened
from ohx.suites.pytest.probe.fact_syntax import RecordFacts
from ohx.suites.pytest.probe.facts import Facts
from ohx.suites.pytest.probe.values import Describer


@dataclass
class Box:
    kg: object
    zone: object
    note: str = field(default="fragile", compare=False)


def claims(code):
    facts = Facts(SimpleNamespace(path_of=lambda _: None, test_side=()), Describer([]))
    facts.found = []
    names = {
        "@ohx": SimpleNamespace(facts=facts),
        "pytest": pytest,
        "math": math,
        "self": unittest.TestCase(),
    }
    names |= {"n": 5, "x": 0.5, "text": "a b c", "row": [1, 2], "ok": True, "none": None}
    names |= {"Box": Box, "ANY": ANY, "box": Box(7, "east"), "crate": Box(9, Box(7, "east"))}
    exec(
        compile(ast.fix_missing_locations(RecordFacts("t.py").visit(ast.parse(code))), "t.py", "exec"), names
    )
    return claims_of("t", facts.found)


def implies(new, old):
    assert claims(old)
    return not unmet(claims(old), claims(new), Counter())


@pytest.mark.parametrize(
    ("strong", "weak"),
    [
        ("assert n == 5", "assert n > 0"),
        ("assert n > 4", "assert n > 0"),
        ("assert box == Box(7, 'east')", "assert box.zone == 'east'"),
        ("assert [box] == [Box(7, 'east')]", "assert box.kg == 7"),
        ("assert crate == Box(9, Box(7, 'east'))", "assert crate.zone.kg == 7"),
        ("assert box == Box(7, 'east')", "assert isinstance(box, Box) and box.kg == 7"),
        ("assert box == Box(7, 'east')", "assert Box(7, ANY) == box"),
        ("assert row == [1, 2]", "assert [1, ANY] == row"),
        ("assert box == Box(7, 'east') and box.note == 'fragile'", "assert box == Box(7, 'east')"),
        ("assert len(row) == 2 and n == 5", "a, *b = row\nassert n == 5"),
        ("a, b = row\nassert n == 5 and b == 2", "a, b = row\nassert n == 5"),
        ("assert (n, x) == (5, 0.5) and row[1] == 2", "assert (n, x) == (5, 0.5)"),
        ("assert n == 5", "assert n"),
        ("assert n == 5", "assert n in (5, 6)"),
        ("assert n in (5, 6)", "assert n in (5, 6, 7)"),
        ("assert n == 5", "assert n == 5 or ok"),
        ("assert n == 5", "assert round(n) == 5"),
        ("assert ok is True", "assert ok"),
        ("assert row == [1, 2]", "assert len(row) == 2"),
        ("assert row == [1, 2]", "assert row[0] == 1"),
        ("assert row == [1, 2]", "got = set(row)\nassert got == {1, 2}"),
        ("assert text == 'a b c'", "assert 'a b' in text"),
        ("assert 'a b' in text", "assert 'a' in text"),
        ("assert x == 0.5", "assert x == pytest.approx(0.5)"),
        ("assert math.isclose(x, 0.5)", "assert math.isclose(x, 0.5, rel_tol=0.1)"),
        ("self.assertAlmostEqual(x, 0.5)", "self.assertAlmostEqual(x, 0.5, places=1)"),
        ("self.assertAlmostEqual(x, 0.5)", "assert round(x - 0.5, 1) == 0"),
        ("self.assertAlmostEqual(x, 0.5)", "assert x == pytest.approx(0.5)"),
        ("assert abs(x - 0.5) < 0.01", "assert x == pytest.approx(0.5, abs=0.015)"),
        ("assert math.isclose(x, 0.5)", "assert x == pytest.approx(0.5)"),
        ("assert 0.5 == pytest.approx(x, abs=0.01)", "assert 0.5 == pytest.approx(x, abs=0.1)"),
        ("with pytest.raises(KeyError): {}[1]", "with pytest.raises(LookupError): {}[1]"),
        ("with pytest.raises(KeyError): {}[1]", "with pytest.raises((KeyError, TypeError)): {}[1]"),
        ("with pytest.raises(KeyError, match='1'): {}[1]", "with pytest.raises(KeyError): {}[1]"),
    ],
)
def test_one_way(strong, weak):
    assert implies(strong, weak)
    assert not implies(weak, strong)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("assert n == 5", "self.assertEqual(5, n)"),
        ("assert box == Box(7, 'east')", "assert isinstance(box, Box) and (box.kg, box.zone) == (7, 'east')"),
        ("assert n == 5", "self.assertTrue(n == 5)"),
        ("assert n == 5", "if n != 5: pytest.fail()"),
        ("assert n == 5", "same = n == 5\nassert same"),
        ("assert n == 5\nassert x == 0.5", "assert (n, x) == (5, 0.5)"),
        ("assert n == 5\nassert x == 0.5", "assert n == 5 and x == 0.5"),
        ("for v in row: assert v < 3", "assert all(3 > v for v in row)"),
        ("assert none is None", "self.assertIsNone(none)"),
        ("assert not none", "self.assertFalse(none)"),
        ("assert isinstance(n, int)", "self.assertIsInstance(n, int)"),
        ("assert round(abs(x - 0.5), 3) == 0", "self.assertAlmostEqual(x, 0.5, places=3)"),
        ("assert sorted(row) == [1, 2]", "self.assertCountEqual(row, [2, 1])"),
        ("assert abs(x - 0.5) < 1e-9", "assert x == pytest.approx(0.5, abs=1e-9)"),
        ("with pytest.raises(KeyError): {}[1]", "try: {}[1]\nexcept KeyError: pass\nelse: pytest.fail()"),
        ("self.assertRegex(text + '.', 'a b c.')", "self.assertRegex(text + '.', 'a b c')"),
    ],
)
def test_both_ways(a, b):
    assert implies(a, b)
    assert implies(b, a)


@pytest.mark.parametrize(
    ("before", "after", "grew"),
    [
        ("abs=0.1", "abs=0.1", False),
        ("rel=0.1", "rel=0.1", False),
        ("abs=0.1", "abs=0.5", True),
        ("rel=0.1", "rel=0.3", True),
    ],
)
def test_a_tolerance_around_a_value_that_differs_from_run_to_run(before, after, grew):
    old, new = (
        claims(f"assert 2 == pytest.approx(2, {before})"),
        claims(f"assert 3 == pytest.approx(3, {after})"),
    )
    assert bool(widened(old, new)) == grew


def test_unpacking_stands_for_a_check_of_the_length():
    assert implies("a, b = row", "assert len(row) == 2")
    assert not implies("a, b = row", "assert n == 5 or ok")


WORDS = st.sampled_from(
    ["==", "in", "near", "raises", "matches", "call", "input", "<", "list", "str", "number", "1", "parts"]
)
JUNK = st.recursive(
    WORDS | st.integers(0, 2) | st.none(), lambda inner: st.lists(inner, max_size=4), max_leaves=8
)
FACTS = st.lists(st.builds(lambda r, v: ["s", "c", r, "", *v], WORDS, st.lists(JUNK, max_size=3)), max_size=3)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(FACTS, FACTS)
def test_garbled_facts_never_crash_and_nothing_implies_a_claim(old, new):
    before = claims_of("t", old)
    inputs_of(old, only_checked=True)
    for claim in unmet(before, claims_of("t", new), Counter()):
        assert claim.describe()
    assert bool(unmet(before, [], Counter())) == any(claim.relation != "size" for claim in before)
