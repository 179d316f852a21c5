"""Checks that a wrong outcome can walk past, and conditions that only choose between cases."""

import textwrap

import pytest

from tests.checks.python.edits.test_claims import implies

PLAIN = "assert len(got) == 2"


def within_a_test(body, parameters="", mark=""):
    lines = textwrap.indent(f"self.got = got = list(map(int, row))\n{body}", "    ")
    helper = "def check(actual, expected):\n    assert actual == expected\n"
    return f"{helper}{mark}\ndef test({parameters}):\n{lines}\ntest({'2' * bool(parameters)})"


@pytest.mark.parametrize(
    ("strong", "weak"),
    [
        (PLAIN, f"if got:\n    {PLAIN}"),
        (PLAIN, f"if not got:\n    return\n{PLAIN}"),
        (PLAIN, f"if got:\n    {PLAIN}\nelse:\n    assert got == []"),
        (PLAIN, f"if not got:\n    print('none')\nelse:\n    {PLAIN}"),
        (PLAIN, f"size = len(got)\nif size > 1:\n    {PLAIN}"),
        (PLAIN, f"if sum(row):\n    {PLAIN}"),
        (PLAIN, f"while got:\n    {PLAIN}\n    break"),
        (PLAIN, f"for _ in got[:1]:\n    {PLAIN}"),
        (PLAIN, f"match got:\n    case [_, *_]:\n        {PLAIN}"),
        (PLAIN, f"match len(got):\n    case 0:\n        pass\n    case _:\n        {PLAIN}"),
        (PLAIN, f"match 1:\n    case _ if got:\n        {PLAIN}"),
        (PLAIN, f"try:\n    got[5]\nexcept IndexError:\n    if got:\n        {PLAIN}"),
        (PLAIN, "if got:\n    check(len(got), 2)"),
        (PLAIN, "if self.got:\n    self.assertEqual(len(self.got), 2)"),
        (PLAIN, "if got:\n    if len(got) != 2:\n        pytest.fail()"),
        ("assert len(row) == 2", "if row[1:]:\n    assert len(row) == 2"),
        (
            "for v in got:\n    assert v < 3",
            "for v in got:\n    if v > 2:\n        continue\n    assert v < 3",
        ),
        ("for v in got:\n    assert v < 3", "for v in [v for v in got if v != 3]:\n    assert v < 3"),
        ("assert all(v < 3 for v in got)", "assert all(v < 3 for v in got if v != 3)"),
        ("with pytest.raises(KeyError): {}[1]", "if got:\n    with pytest.raises(KeyError): {}[1]"),
        ("assert got == [1, 2]", "assert [v for v in got if v] == [1, 2]"),
        (
            "assert got == [1, 2]",
            "kept = []\nfor v in got:\n    if v:\n        kept.append(v)\nassert kept == [1, 2]",
        ),
        ("assert text == 'a b c'", "assert ' '.join(w for w in text.split(' ') if w) == 'a b c'"),
    ],
)
def test_a_new_guard_or_filter_checks_less(strong, weak):
    assert implies(within_a_test(strong), within_a_test(weak))
    assert not implies(within_a_test(weak), within_a_test(strong))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (PLAIN, f"if got:\n    {PLAIN}\nelse:\n    pytest.fail()"),
        (PLAIN, f"size = 2\nif isinstance(got, dict):\n    assert got['size'] == size\n    return\n{PLAIN}"),
        (
            PLAIN,
            "for case in [dict(size=2), {}]:\n    if 'size' in case:\n        assert len(got) == case['size']",
        ),
        (PLAIN, "for case in [Box(2, ''), Box(0, '')]:\n    if case.kg:\n        assert len(got) == case.kg"),
        (
            "def big(v):\n    return [n for n in v if n > 1]\nassert big(got) == [2]",
            "assert [n for n in got if n > 1] == [2]",
        ),
        ("def tidy(v):\n    return sorted(v)\nassert tidy(got) == [1, 2]", "assert sorted(got) == [1, 2]"),
        (PLAIN, f"if not got:\n    raise RuntimeError\n{PLAIN}"),
        (PLAIN, f"if ok:\n    {PLAIN}"),
        (PLAIN, f"for _ in range(2):\n    {PLAIN}"),
        (PLAIN, f"match got:\n    case [_, *_]:\n        {PLAIN}\n    case _:\n        pytest.fail()"),
        ("for v in got:\n    assert v < 3", "while got:\n    assert got.pop(0) < 3"),
        (PLAIN, f"if got:\n    print(got)\n{PLAIN}"),
        ("assert all(v < 3 for v in got if v)", "for v in got:\n    if v:\n        assert v < 3"),
        ("for v in got:\n    if v:\n        assert v < 3", "assert all(v < 3 for v in got if v)"),
        (
            "kept = []\nfor v in got:\n    if v:\n        kept.append(v)\nassert kept == [1, 2]",
            "assert [v for v in got if v] == [1, 2]",
        ),
        ("assert 2 in got", "assert [v for v in got if v > 1] == [2]"),
    ],
)
def test_these_conditions_take_nothing_away(old, new):
    assert implies(within_a_test(new), within_a_test(old))


@pytest.mark.parametrize(
    ("parameters", "mark"), [("size=None", ""), ("size", "@pytest.mark.parametrize('size', [2, None])")]
)
def test_a_case_or_an_option_may_choose_its_checks(parameters, mark):
    chosen = within_a_test("if size is not None:\n    self.assertEqual(size, len(got))", parameters, mark)
    assert implies(chosen, within_a_test(PLAIN))


def test_a_helpers_filter_excuses_only_its_own_result():
    helper = "def big(v):\n    return [n for n in v if n > 1]\nassert big(got) == [2]\n"
    assert not implies(
        within_a_test(helper + "assert [n for n in got if n] == [1, 2]"),
        within_a_test(helper + "assert got == [1, 2]"),
    )


def test_a_frozen_exception_passes_through_a_guard():
    frozen = "import dataclasses\n@dataclasses.dataclass(frozen=True)\nclass Refused(Exception): pass\n"
    code = "def refuse(): raise Refused\ndef ask():\n    if sum(row):\n        refuse()\nwith pytest.raises(Refused): ask()"
    assert implies(frozen + code, frozen + code)
