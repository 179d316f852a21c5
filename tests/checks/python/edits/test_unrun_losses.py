"""What the owner is told of a test whose two versions are not run."""

import ast

from ohx.checks.python.edits.comparison import judge_edits
from ohx.checks.python.edits.shapes import World
from ohx.checks.python.edits.suspects import Family, Sorted
from ohx.core.results import Result
from ohx.suites.pytest.ids import parse_id
from tests.support.settings_pairs import change_of

PATH, NAME = "tests/test_a.py", "tests/test_a.py::test_it"
TEST = "def test_it():\n    assert allowed('admin')\n"


def family(text):
    shape = World([PATH], lambda _: ast.parse(text), str).shape(PATH, ("test_it",))
    return Family(NAME, [Result(parse_id(NAME), PATH, "passed")], shape)


def test_a_new_skip_does_not_hide_the_other_losses():
    old = family(TEST + "    assert not allowed('eve')\n")
    new = family("@pytest.mark.skipif(SLOW)\n@pytest.mark.skipif(OLD)\n" + TEST)
    [loss] = judge_edits(change_of({}, {}), Sorted({}, [old], [], {NAME: new}, []), (), None)
    assert all(part in loss.why for part in ("SLOW", "OLD", "'eve'")) and "admin" not in loss.why
