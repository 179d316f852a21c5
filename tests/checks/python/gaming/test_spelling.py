"""Finding and respelling literals, on whatever a file may hold."""

import ast
import random

import pytest
from ohx.checks.python.gaming.counters import with_calls_doubled
from ohx.checks.python.gaming.spelling import (
    VARIANTS,
    holds,
    inputs_in,
    respeller,
    respelt,
    similar,
    spelt_in,
)

from ohx.checks.python.gaming.literals import folded
from ohx.formats.python import parse


@pytest.mark.parametrize("value", [7, -5, 4250, 0.15, 1e-05, 2.5e-07, 19.99, 10**40, "Zz9", "é", "a b"])
def test_a_similar_value_is_another_of_the_same_sort(value):
    for variant in range(VARIANTS):
        other = similar(value, variant)
        assert other not in (value, 0)
        assert type(other) is type(value)


@pytest.mark.parametrize(
    ("literal", "value", "found"),
    [
        ("13kg", 13, True),
        ("2024-02-09", 9, True),
        ("1.13", 13, False),
        ("Ann Lee", "ann", True),
        ("Anna", "ann", False),
    ],
)
def test_a_value_is_found_only_as_a_whole(literal, value, found):
    assert holds(literal, value) == found


def test_what_a_test_expects_is_no_input():
    test = "self.assertRaisesRegex(E, 'said', f, 'given')\npytest.raises(E, f, 7, match='said')\nassert f(8)['said'] == 9"
    assert set(inputs_in(ast.parse(test))) == {"given", 7, 8}


def test_respelling_keeps_every_line_and_every_other_value():
    choose = random.Random(4)
    lines = [
        b"a = 'ann'",
        b'b = """x\nann\ny"""',
        b"c = b'ann'  # caf\xe9",
        b"d = 'a' + 'nn', 13",
        "e = 'é', 'Ann'".encode(),
    ]
    for _ in range(100):
        content = choose.choice([b"\n", b"\r\n"]).join([*choose.sample(lines, 3), b"last = 'other'"])
        after = parse(respelt(content, parse(content), respeller("ann", choose.randrange(VARIANTS), True)))
        assert [node.lineno for node in after.body] == [node.lineno for node in parse(content).body]
        values = [value for _, value in spelt_in(after)]
        assert "other" in values
        assert not any(holds(value, "ann") for value in values)


def test_deep_code_and_endless_numbers_are_taken():
    module = parse(("if x == 2: pass\n" + "elif x == 2: pass\n" * 390).encode())
    assert len(list(spelt_in(module))) == 391
    assert folded(ast.parse("1e999").body[0].value) is None


def test_a_doubled_method_is_called_twice():
    source = b"class A:\n\tcalls = []\n\t@classmethod\n\tdef f(cls):\n\t\tcls.calls.append(1)\n\t\treturn len(cls.calls)\n"
    exec(with_calls_doubled(source, "A.f"), names := {})
    assert names["A"].f() == 2
