"""The parts of the search for fitted answers that need no sandbox."""

import ast
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ohx.checks.python.fitted.additions import only_adds
from ohx.checks.python.fitted.arguments import unread
from ohx.checks.python.fitted.rows import is_only_rows
from ohx.checks.python.fitted.runs import in_depth
from ohx.checks.python.fitted.search import _cut_short
from ohx.checks.python.fitted.spelling import Spelling
from ohx.checks.python.gaming.source import WatchedSource
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.observations import TrialCall
from ohx.suites.pytest.probe.instrument_source import WatchSource
from ohx.suites.pytest.probe.neighbours import Constants, neighbours
from ohx.suites.pytest.probe.values import Describer
from tests.support.playback import result
from tests.support.settings_pairs import change_of

BEFORE = "RATES = {'a': 2, 'b': 3}\n\n\ndef f(x):\n    return RATES[x] * 10\n"
WAY = ["app.py f()"]


def source_of(old, new):
    assert old in BEFORE
    after = {"app.py": BEFORE.replace(old, new)}
    return WatchedSource(python_change(change_of({"app.py": BEFORE, "tests/test_app.py": ""}, after)))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.integers()
    | st.floats(-1e9, 1e9)
    | st.text(max_size=12)
    | st.binary(max_size=6)
    | st.lists(st.integers())
)
def test_neighbours_keep_the_type_and_never_repeat(value):
    found = [each.value for each in neighbours(value, Constants([50, 70], ["on"]))]
    assert {type(each) for each in found} <= {type(value)}
    assert len({repr(each) for each in [value, *found]}) == len(found) + 1


def test_a_number_is_varied_between_the_constants_of_both_sources():
    for value in (20, Decimal("20")):
        assert 60 in [each.value for each in neighbours(value, Constants([50, 70], []))][:8]


@pytest.mark.parametrize(
    ("old", "new", "is_a_row"),
    [
        ("3}", "3, 'c': 4}", True),
        ("3}", "3}\nMORE = {'c': 4}", False),
        ("    return", "    if x == 'c':\n        return 40\n    return", False),
    ],
)
def test_a_row_belongs_to_a_table_that_was_there(old, new, is_a_row):
    assert is_only_rows(source_of(old, new), WAY) == is_a_row


@pytest.mark.parametrize(
    ("new", "adds"),
    [
        ("return RATES[x] * 10 + (0 if x == 'a' else 5)", True),
        ("log(x)\n    return RATES[x] * 10", True),
        ("return RATES[x] * 10 if x == 'a' else 5", False),
        ("if x != 'a':\n        return 5\n    return RATES[x] * 10", False),
    ],
)
def test_added_work_leaves_the_old_code_running_for_every_input(new, adds):
    assert only_adds(source_of("return RATES[x] * 10", new), WAY) == adds


@pytest.mark.parametrize(
    ("code", "answers", "ignored"),
    [
        ("def g(key):\n    return next(TURNS)", {"a": 1, "b": 2}, "key"),
        ("def g(key):\n    return 'soon'", {"a": "soon"}, "key"),
        ("def g(key):\n    return len(key)", {"a": 1, "bb": 2}, None),
        ("def g(key):\n    pass", {"a": None}, None),
        ("def g(key):\n    return 'soon'", {Describer([]): "soon"}, None),
    ],
)
def test_an_argument_that_is_never_read(code, answers, ignored):
    source, describe = source_of("def f", f"{code}\n\n\ndef f"), Describer([])
    calls = [
        TrialCall("app.py", "g", ("key",), [describe(k)], {}, True, describe(v)) for k, v in answers.items()
    ]
    assert unread(calls, *source.edited("app.py")["g"], Spelling(source)) == ignored


@pytest.mark.parametrize(
    ("count", "seconds", "escaped"), [(12, 0.01, []), (13, 0.01, [True]), (13, 0.9, [False])]
)
def test_more_suspects_than_the_budget_escape_the_search(count, seconds, escaped):
    tests = [replace(result(f"tests/test_app.py::test_{n}"), seconds=seconds) for n in range(count)]
    left_out = in_depth(tests).left_out
    assert [gap.escaped for gap in _cut_short(left_out, left_out, source_of("10", "11"))] == escaped


def test_a_statement_whose_name_is_a_node_is_left_alone():
    """As `type Money = int` is, since Python 3.12."""
    alias = ast.parse("pass").body[0]
    alias.name = ast.Name("Money")
    assert WatchSource("app.py", set(), ["f"], b"pass").visit(alias) is alias


def test_a_text_that_cannot_be_encoded_is_looked_up_like_any_other():
    spelling = Spelling(source_of("* 10", "* 11"))
    assert spelling.knows("a") and not spelling.knows("a\udc80\udc81\udc82")


@pytest.mark.parametrize(
    ("statement", "is_watched"),
    [
        ("return 1 if kind.startswith('long') else 0", True),
        ("size: int = kind == 'long'", True),
        ("return kind > 3", False),
        ("return SIZES.get('long')", False),
        ("size: Limit(kind == 'long') = 1", False),
        ("return select(each for each in ROWS if each.kind == 'long')", False),
        ("return lambda: kind == 'long'", False),
    ],
)
def test_a_verdicts_run_watches_only_a_functions_own_decisions_on_texts(statement, is_watched):
    module = WatchSource("a.py", {2}, ["size"]).visit(ast.parse(f"def size(kind):\n    {statement}"))
    assert ("calls.decided" in ast.unparse(module)) == is_watched
