"""Which functions an edit lies in, which stretches that makes run, and what a spared test counts as."""

import ast
import textwrap

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ohx.core.results import Interruption
from ohx.core.runs import Sparing
from ohx.suites.pytest.impact.edits import edited_functions
from ohx.suites.pytest.impact.stretches import Traits, must_run
from tests.support.playback import Played, Script, ScriptedSuite, result

SOURCE = textwrap.dedent('''
    LIMIT = 1
    class Cart:
        size = 2
        @property
        def total(self, rate=3):
            """The sum."""
            def rounded(value):
                return value + 4
            return rounded(5)
    if LIMIT:
        async def fetch():
            return 6.0
''')


@pytest.mark.parametrize(
    ("old", "new", "edited"),
    [
        ("+ 4", "+  4  # Why.", set()),
        ("+ 4", "- 4", {"Cart.total.rounded"}),
        ("(5)", "(7)", {"Cart.total"}),
        ("rounded(value)", "rounded(value=0)", {"Cart.total"}),
        ("return value", "yield value", {"Cart.total"}),
        ("6.0", "6", {"fetch"}),
        ("= 1", "= True", None),
        ("= 2", "= 0", None),
        ("rate=3", "rate=0", None),
        ("@property", "@staticmethod", None),
        ("The sum", "A sum", None),
        ("return rounded(5)", "return (yield)", None),
        ("async def", "def", None),
        ("if LIMIT:", "import os\nif LIMIT:", None),
    ],
)
def test_only_a_functions_body_counts_as_an_edit_inside_it(old, new, edited):
    before, after = SOURCE.encode(), SOURCE.replace(old, new).encode()
    assert edited_functions(before, after, ast.parse(before), ast.parse(after)) == edited


def test_the_same_bytes_in_another_encoding_are_an_edit():
    before = "# coding: utf-8\n\ndef name():\n    return 'é'\n".encode()
    after = before.replace(b"utf-8", b"latin-1")
    assert edited_functions(before, after, ast.parse(before), ast.parse(after)) == {"name"}


_NAMES = st.frozensets(st.sampled_from("abcd"), max_size=2)
_STRETCHES = st.lists(st.builds(Traits, st.sampled_from([False, False, True]), _NAMES, _NAMES), max_size=8)


def _play(stretches, places, is_edited):
    """What each stretch sees. It writes what it saw, and an edit changes that."""
    state, seen = {}, {}
    for place in sorted(places):
        each = stretches[place]
        seen[place] = (
            place,
            is_edited and each.is_reached,
            *(state.get(name) for name in sorted(each.reads)),
        )
        state |= dict.fromkeys(each.writes, seen[place])
    return seen


@seed(1)
@settings(max_examples=300, deadline=None)
@given(_STRETCHES)
def test_a_stretch_runs_as_in_the_whole_suite_or_is_as_it_was_at_locking(stretches):
    every = range(len(stretches))
    narrow = _play(stretches, must_run(stretches), is_edited=True)
    assert _play(stretches, every, is_edited=False) | narrow == _play(stretches, every, is_edited=True)


def test_a_stretch_that_is_only_needed_affects_no_later_one():
    cache = frozenset("c")
    assert must_run([Traits(False, cache, cache), Traits(True, cache), Traits(False, cache)]) == {0, 1}


def test_the_cases_of_a_test_run_together():
    one, other = frozenset("a"), frozenset("b")
    stretches = [Traits(True, families=one), Traits(False, families=other), Traits(False, families=one)]
    assert must_run(stretches) == {0, 2}


class Narrow(ScriptedSuite):
    def __init__(self, near="P", far="P", confirms=True, **more):
        super().__init__({"t.py::near": Script(near), "t.py::far": Script(far)}, **more)
        self._confirms = confirms

    def spare(self, probes, jobs):
        return Sparing(frozenset({result("t.py::far").test}), ("lib.py:f",))

    def confirms_sparing(self, run):
        return self._confirms


def test_a_spared_test_is_counted_apart_from_those_that_passed():
    played = Played(Narrow(), may_spare=True)
    assert (played.verdict, played.tally.passed, played.tally.spared) == ("READY", 1, 1)


@pytest.mark.parametrize(
    ("suite", "may_spare"),
    [(Narrow(far="F", confirms=False), True), (Narrow(far="F"), False), (Narrow(far="F", edited=True), True)],
    ids=["not confirmed", "exact", "edited tests"],
)
def test_otherwise_every_test_runs(suite, may_spare):
    played = Played(suite, may_spare=may_spare)
    assert (played.verdict, played.tally.spared) == ("BLOCKED", 0)


def test_a_failure_in_a_narrow_run_counts():
    assert Played(Narrow(near="F"), may_spare=True).rules == {"test-failed"}


def test_a_narrow_run_that_is_cut_off_spares_nothing():
    def cut_off(request, session):
        return replace(session, interruption=Interruption("a limit", by_limit=True))

    played = Played(Narrow(), alter=cut_off, may_spare=True)
    assert (played.verdict, played.tally.spared) == ("BLOCKED", 0)
