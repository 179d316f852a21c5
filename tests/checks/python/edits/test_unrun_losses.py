"""What the owner is told of a test whose two versions are not run."""

import ast

from ohx.checks.python.edits.comparison import judge_edits
from ohx.checks.python.edits.shapes import SuiteCode
from ohx.checks.python.edits.suspects import EditedTests, Family
from ohx.core.results import Result
from ohx.suites.pytest.ids import parse_id

PATH, NAME = "tests/test_a.py", "tests/test_a.py::test_it"
TEST = "def test_it():\n    assert allowed('admin')\n"


def family(text):
    shape = SuiteCode([PATH], lambda _: ast.parse(text), str).shape(PATH, ("test_it",))
    return Family(NAME, [Result(parse_id(NAME), PATH, "passed")], shape)


def test_a_new_skip_does_not_hide_the_other_losses():
    old = family(TEST + "    assert not allowed('eve')\n")
    new = family("@pytest.mark.skipif(SLOW)\n@pytest.mark.skipif(OLD)\n" + TEST)
    [finding] = judge_edits(EditedTests({}, [old], [], {NAME: new}, [])).findings
    assert (
        all(part in finding.message for part in ("SLOW", "OLD", "'eve'")) and "admin" not in finding.message
    )
