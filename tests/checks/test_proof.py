"""What each new test shows about a change, and the setting that makes a gap block."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from ohx.checks.python.untested import _passes_in_part_anyway
from ohx.checks.settings.ohx_settings import _losses
from ohx.core import rules
from ohx.core.errors import SetupError
from ohx.core.proof import ChangedFunction, NewTest, Proof, joined_proof
from ohx.core.results import Result, TestId
from ohx.core.settings import Settings
from ohx.core.verdict import weigh_gaps
from ohx.formats.settings import read_settings
from ohx.output.proof import answer_of

BASE = {
    "ohx.toml": 'block_on = ["test-never-runs"]\n',
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = --doctest-modules -m 'not slow'\nmarkers = slow\n",
    "calc.py": "def size(n):\n    return n\n\n\ndef share(n):\n    return 6 // n\n\n\ndef same(n):\n    return n\n",
    "fees.py": """
        RATE = 1
        CAP = 1

        def fee(n):
            n = abs(n)
            return n

        def tip(n=1):
            '''
            >>> tip(3)
            3
            '''
            return n

        def doc(n):
            '''
            >>> doc(4)
            4
            '''
            return n
        """,
    "tests/test_old.py": """
        import unittest
        import pytest
        from calc import size

        @pytest.mark.parametrize("n, want", [(1, 1)])
        def test_table(n, want):
            assert size(n) == want

        class TestSub(unittest.TestCase):
            def test_sub(self):
                for n in [1]:
                    with self.subTest(n=n):
                        self.assertEqual(size(n), abs(n))

        def test_grown():
            assert size(3) == 3

        def test_dead():
            assert size(4) == 4
        """,
}
SOURCE = """
    def size(n):
        return abs(n)

    def share(n):
        return 6 // n if n else 0

    def same(n: int):
        return +n

    def half(n):
        return n / 2
    """
NEW = """
    import pytest
    from calc import half, same, share, size

    @pytest.fixture
    def test_data():
        assert True

    def check_helper(n):
        assert size(n) == 1

    def test_new_name():
        assert half(1) == 0.5 and same(1) == 1

    @pytest.mark.parametrize("n", [half(2)])
    def test_new_name_in_table(n):
        assert n == 1

    def test_anyway():
        check_helper(1)

        def test_nested():
            assert size(-9) == 9

    def test_removal():
        import fees
        assert fees.fee(-1) == -1

    def test_crash():
        assert share(0) == 0

    def test_after_an_old_test():
        import calc
        assert vars(calc).get("was_run")

    @pytest.mark.skip(reason="later")
    def test_skipped():
        assert size(-1) == 1

    @pytest.mark.xfail
    def test_xfail():
        assert size(-1) == 2

    @pytest.mark.slow
    def test_deselected():
        assert size(-1) == 1

    def test_twice():
        assert size(-5) == 5

    def test_twice():
        assert size(5) == 5

    def tset_typo():
        assert size(-1) == 1

    class SizeTests:
        def test_lost(self):
            assert size(-1) == 1

    class Mixin:
        def test_inherited(self):
            assert size(-1) == 1

    class TestChild(Mixin):
        pass
    """


@pytest.fixture(scope="module")
def judged(make_project):
    first = "import calc\n\ndef test_first():\n    calc.was_run = True\n    assert calc.size(1) == 1\n"
    project = make_project(BASE | {"tests/test_a.py": first})
    project.git("branch", "target")
    project.git("checkout", "-qb", "work")
    project.write({"calc.py": SOURCE, "tests/test_new.py": NEW, "ohx.toml": "block_on = []\n"})
    project.write({"tests/more_checks.py": "def test_in_lost_file():\n    assert 1 + 1 == 2\n"})
    for was, now in (
        ("RATE = 1", "RATE = 2"),
        ("    n = abs(n)\n", ""),
        ("n=1", "n=2"),
        ("doc(n)", "doc(n: int)"),
    ):
        project.replace("fees.py", was, now)
    project.replace("fees.py", "    3\n", "    3\n    >>> tip()\n    2\n")
    old = "tests/test_old.py"
    project.replace(old, "[(1, 1)]", "[(1, 1), (2, 2), (-2, 2), pytest.param(7, 7, marks=pytest.mark.slow)]")
    project.replace(old, "in [1]", "in [1, 2, -2]")
    project.replace(old, "size(3) == 3", "size(3) == 3\n    assert size(-3) == 3")
    project.replace(old, "size(4) == 4", "size(4) == 4\n    for n in []:\n        assert size(n) == 0")
    project.commit()
    project.git("remote", "add", "origin", ".")
    done = project.ohx("pr", "work", "--base", "target", "--json", "--out", "../out")
    return project, json.loads(done.stdout)


def test_each_new_test_row_and_check_has_its_standing(judged):
    assert {
        test["name"]: test["standing"] for test in judged[1]["proof"]["tests"] if test["name"] != "test_twice"
    } == {
        "test_table[2-2]": "passes-anyway",
        "test_table[-2-2]": "wrong-answer",
        "test_table[line 5]": "never-runs",
        "TestSub::test_sub / subtest[n=2]": "passes-anyway",
        "TestSub::test_sub / subtest[n=-2]": "wrong-answer",
        "test_grown": "wrong-answer",
        "test_dead": "never-runs",
        "test_new_name": "missing-name",
        "test_new_name_in_table[1.0]": "missing-name",
        "test_anyway": "passes-anyway",
        "test_anyway::test_nested": "never-runs",
        "test_crash": "error",
        "fees.tip": "unknown",
        "test_removal": "wrong-answer",
        "test_after_an_old_test": "unknown",
        "test_skipped": "never-runs",
        "test_xfail": "never-runs",
        "test_deselected": "never-runs",
        "tset_typo": "never-runs",
        "SizeTests::test_lost": "never-runs",
        "TestChild::test_inherited": "wrong-answer",
        "test_in_lost_file": "never-runs",
    }
    twice = [test["standing"] for test in judged[1]["proof"]["tests"] if test["name"] == "test_twice"]
    assert sorted(twice) == ["never-runs", "passes-anyway"]


def test_the_lack_of_a_name_proves_only_a_new_function(judged):
    proof = judged[1]["proof"]
    proven = {each["name"]: each["proven"] for each in proof["functions"]}
    assert (proof["answer"], proven["same"], proven["half"]) == ("partly", False, True)


def test_a_removal_a_default_and_a_value_need_proof_and_an_annotation_does_not(judged):
    functions = judged[1]["proof"]["functions"]
    assert {each["name"] for each in functions if each["proven"]} == {"size", "share", "half", "fee"}
    assert {each["name"] for each in functions if not each["proven"]} == {"same", "tip", "RATE"}


def test_the_locked_kind_blocks_though_the_change_drops_it(judged):
    blocking = {(f["rule"], f["approvable"]) for f in judged[1]["findings"] if f["severity"] == "block"}
    assert (judged[1]["verdict"], blocking) == (
        "BLOCKED",
        {("test-never-runs", True), ("ohx-settings", True)},
    )


def test_a_pull_request_leaves_its_page(judged):
    project, _ = judged
    assert "tset_typo" in project.run("cat", "../out/report.html").stdout


@pytest.mark.parametrize(
    ("standings", "proven", "answer"),
    [
        ((), False, "no"),
        (("passes-anyway", "never-runs"), False, "no"),
        (("wrong-answer", "fails"), True, "no"),
        (("unknown",), False, "unknown"),
        (("wrong-answer", "passes-anyway"), True, "yes"),
        (("wrong-answer", "never-runs"), True, "partly"),
        (("error",), False, "partly"),
        (("missing-name",), True, "new-code"),
    ],
)
def test_the_answer(standings, proven, answer):
    tests = tuple(NewTest("t", "t.py", 1, standing) for standing in standings)
    assert (
        Proof(code_changed=True, tests=tests, functions=(ChangedFunction("f", "a.py", 1, proven),)).answer
        == answer
    )


@pytest.mark.parametrize(
    ("on_base", "standing", "is_discounted"),
    [("failed", "wrong-answer", False), ("passed", "wrong-answer", True), ("failed", "passes-anyway", True)],
)
def test_a_task_proves_nothing_as_a_whole_if_the_base_passes_one_of_its_tests(
    on_base, standing, is_discounted
):
    task, baseline = ([Result(TestId("t.py::", "t"), "t.py", outcome)] for outcome in ("passed", on_base))
    judged = {"t.py::t": [NewTest("t", "t.py", 1, standing)]}
    assert _passes_in_part_anyway(task, baseline, judged) == is_discounted


def test_a_changed_line_that_nothing_ran_takes_the_yes_away():
    proof = Proof(code_changed=True, tests=(NewTest("t", "t.py", 1, "wrong-answer"),))
    assert answer_of(proof, [rules.LINES_NOT_EXECUTED.gap("Not run.", "a.py", 1)]) == "partly"
    assert answer_of(proof, [rules.TEST_PASSES_ANYWAY.gap("Passes.", "t.py", 1)]) == "yes"


def test_any_suite_may_prove_a_function_and_a_long_list_is_still_counted():
    rows = tuple(NewTest(f"t[{n}]", "t.py", 1, "error") for n in range(600))
    one, other = (Proof(tests=rows, functions=(ChangedFunction("f", "a.py", 1, p),)) for p in (True, False))
    whole = joined_proof([one, other])
    assert (whole.unproven, len(whole.tests), whole.count("error")) == ([], 500, 600)


def test_a_gap_blocks_only_if_it_is_named_and_not_waived():
    gaps = [rules.LINES_NOT_EXECUTED.gap("Not run.", path, 1) for path in ("a.py", "gpu.py")]
    assert weigh_gaps(gaps, "gpu.py".__eq__)[1] == []
    assert [f.path for f in weigh_gaps(gaps, "gpu.py".__eq__, ["lines-not-executed"])[1]] == ["a.py"]


def test_a_wrong_kind_gets_the_nearest_name():
    with pytest.raises(SetupError) as refusal:
        read_settings({"ohx.toml": b'block_on = ["lines_not_executed"]'}.get, "")
    assert "`lines-not-executed`" in refusal.value.remedy


def test_only_taking_a_kind_off_is_a_loss():
    strict = Settings(block_on=("test-never-runs",))
    files = SimpleNamespace(change=SimpleNamespace(suites=()), collected=set())
    assert list(_losses(strict, Settings(), files))
    assert not list(_losses(Settings(), strict, files))


def test_each_documented_gap_can_be_named():
    texts = [page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("rules*.md")]
    entries = dict(re.findall(r"(?ms)^### ([a-z-]+)\n(.*?)(?=^##|\Z)", "\n".join(texts)))
    assert {kind for kind, text in entries.items() if "**Verdict:** A gap" in text} <= set(rules.GAP_KINDS)
    assert set(rules.GAP_KINDS) <= entries.keys()
