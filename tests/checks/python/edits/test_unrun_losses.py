"""What the owner is told of a test whose two versions are not run."""

import ast

from ohx.checks.python.edits.comparison import judge_edits
from ohx.checks.python.edits.shapes import SuiteCode
from ohx.checks.python.edits.suspects import EditedTests, Family, is_taken_off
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


def test_an_excused_test_may_become_one_that_has_to_pass():
    def stops(before, after, text=TEST, refitted=()):
        old, new = (
            Family(NAME, [Result(parse_id(NAME), PATH, outcome)], family(code).shape)
            for outcome, code in ((before, TEST), (after, text))
        )
        return bool(judge_edits(EditedTests({}, [old], [], {NAME: new}, [], refitted)).findings)

    assert not stops("xfailed", "passed") and not stops("skipped", "passed")
    assert stops("failed", "passed") and stops("xfailed", "skipped")
    assert stops("xfailed", "passed", TEST.replace("admin", "eve"))
    assert stops("xfailed", "passed", refitted=[NAME])


def test_a_list_that_drops_a_test_is_told_from_data_that_is_made_to_fit():
    assert is_taken_off(["test_it"], b'["test_it", "test_b"]', b'["test_b"]')
    assert not is_taken_off(["test_it"], b'{"test_it": 1}', b'{"test_it": 2}')
    assert not is_taken_off(["test_it"], b"[1, 2]", b"[1]")
