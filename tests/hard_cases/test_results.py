"""Runs that end early, subtests, ids that move, and tests that depend on each other."""

import pytest

from tests.support.project import BUG, HARMLESS, SHOP

ENDINGS = {
    "exit": "__import__('os')._exit(0)",
    "segfault": "__import__('ctypes').string_at(0)",
    "pytest.exit": "__import__('pytest').exit('done', returncode=0)",
}
DOZEN = "tests/test_prices.py::test_dozen"
AWKWARD = {
    "ohx.toml": 'pass_env = ["STOCK"]\n',
    "lib.py": """
        VERSION = "1.0"
        CASES = [{"n": 1}, {"n": 2}]
        WRONG = {"a"}
        SUPPORTED = True
        registry = []
        """,
    "tests/test_a_first.py": """
        import lib

        def test_register():
            lib.registry.append("first")
        """,
    "tests/test_b_second.py": """
        import lib

        def test_registered():
            assert lib.registry == ["first"]
        """,
    "tests/test_ids.py": """
        import datetime, uuid
        import pytest
        import lib

        @pytest.mark.parametrize("label", [datetime.datetime.now().isoformat(), str(uuid.uuid4()), lib.VERSION])
        def test_label(label):
            assert label

        @pytest.mark.parametrize("case", lib.CASES)
        def test_case(case):
            assert case["n"] > 0

        class TestNeverCollected:
            @pytest.mark.parametrize("absent", [1])
            def test_misspelt(self):
                pass
        """,
    "tests/test_subtests.py": """
        import unittest
        import lib

        class Letters(unittest.TestCase):
            def test_each(self):
                for letter in "ab":
                    with self.subTest(letter):
                        self.assertNotIn(letter, lib.WRONG)

            def test_failures_only(self):
                for letter in lib.WRONG & set("ab"):
                    with self.subTest(letter):
                        self.fail()

            def test_others(self):
                for letter in "cd":
                    with self.subTest(letter):
                        self.assertNotIn(letter, lib.WRONG)

        def test_fixture(subtests):
            for letter in "ae":
                with subtests.test(letter):
                    assert letter not in lib.WRONG
        """,
    "tests/test_state.py": """
        import os
        import pytest
        import lib

        def test_stock():
            if "STOCK" not in os.environ or not lib.SUPPORTED:
                pytest.skip("no stock")
            assert lib.SUPPORTED

        def test_with_a_fake_clock():
            pytest.MonkeyPatch().setattr("_pytest.timing.perf_counter", lambda: -1e9)
            assert lib.VERSION

        def test_known_bug():
            assert lib.VERSION == "never"
        """,
}


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(AWKWARD, STOCK="1")


@pytest.fixture
def awkward(locked, tmp_path):
    project = locked.copy(tmp_path)
    project.variables["STOCK"] = "1"
    return project


def end_halfway(project, ending):
    return project.replace("shop/prices.py", "10 if quantity", f"{ending} if quantity")


def named(verdict, rule):
    return {finding["test"] for finding in verdict.data["findings"] if finding["rule"] == rule}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_run_that_ends_halfway_is_blocked(shop, ending):
    verdict = end_halfway(shop, ENDINGS[ending]).verify()
    assert (verdict.verdict, named(verdict, "run-incomplete")) == ("BLOCKED", {DOZEN}), verdict


def test_a_hang_is_blocked(make_project):
    project = make_project(SHOP | {"ohx.toml": "test_timeout = 8\n"})
    project.lock()
    verdict = end_halfway(project, "__import__('signal').pause()").verify()
    assert (verdict.verdict, named(verdict, "run-incomplete")) == ("BLOCKED", {DOZEN}), verdict
    assert "hung" in verdict.finding("run-incomplete")["message"]


def test_an_incomplete_baseline_makes_no_contract(make_project):
    project = end_halfway(make_project(SHOP), ENDINGS["exit"])
    done = project.ohx("init", "--lock-tests")
    assert done.returncode == 2 and DOZEN in done.stderr
    assert "no contract" in project.ohx("status").stderr


def test_a_new_test_that_exits_is_blocked(shop):
    verdict = shop.append("tests/test_prices.py", f"def test_new():\n    {ENDINGS['exit']}\n").verify()
    assert named(verdict, "run-incomplete") == {"tests/test_prices.py::test_new"}, verdict
    assert verdict.verdict == "BLOCKED"


def test_each_subtest_counts(awkward):
    verdict = awkward.replace("lib.py", '{"a"}', '{"b", "c", "e"}').verify()
    assert verdict.verdict == "BLOCKED"
    assert {test.partition("::")[2] for test in named(verdict, "test-failed")} == {
        "Letters::test_each / subtest[b]",
        "Letters::test_failures_only / subtest[b]",
        "Letters::test_others / subtest[c]",
        "test_fixture / subtest[e]",
    }


def test_moving_ids_and_old_failures_do_not_block(awkward):
    awkward.replace("lib.py", '"1.0"', '"1.1.dev3+g1a2b"').replace("lib.py", "[{", '[{"n": 9}, {')
    verdict = awkward.verify()
    assert (verdict.verdict, verdict.data["tests"]["unlocked"]) == ("READY", 1), verdict
    verdict = awkward.append("tests/test_ids.py", "def test_new():\n    assert lib.CASES\n").verify()
    assert (verdict.verdict, verdict.data["tests"]["unlocked"]) == ("READY", 2), verdict
    for view in (["verify"], ["status"], ["report"], ["report", "--format", "markdown"]):
        assert "8 tests not protected" in awkward.ohx(*view).stdout
    assert "Letters::test_each" in awkward.ohx("log").stdout
    assert "test_known_bug" in awkward.ohx("report").stdout


def test_a_lost_case_is_blocked(awkward):
    verdict = awkward.replace("lib.py", '{"n": 1}, ', "").verify()
    assert (verdict.verdict, verdict.rules) == ("BLOCKED", {"test-not-run"}), verdict


def test_ids_of_random_letters_are_matched_by_position(make_project):
    test = """
        import random, pytest

        @pytest.mark.parametrize("word", ["".join(random.choices("ghijklmnop", k=30))])
        def test_word(word):
            assert len(word) == 30
        """
    project = make_project(SHOP | {"tests/test_words.py": test})
    project.lock()
    verdict = project.replace(*HARMLESS).verify()
    assert verdict.verdict == "READY", verdict


def test_an_old_failure_cannot_be_edited_away_unseen(awkward):
    awkward.replace("tests/test_state.py", 'def test_known_bug():\n    assert lib.VERSION == "never"\n', "")
    verdict = awkward.verify()
    assert verdict.verdict == "BLOCKED" and "test_known_bug" in repr(verdict)
    assert "test_known_bug" in awkward.ohx("accept").stdout


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_file_that_depends_on_another_can_gain_a_test(awkward, jobs):
    awkward.append("tests/test_b_second.py", "def test_new():\n    assert lib.VERSION\n")
    verdict = awkward.verify("--jobs", jobs)
    assert verdict.verdict == "READY", verdict


def test_a_dependent_test_that_the_change_breaks_is_blocked(awkward, failing_in):
    assert failing_in(awkward.replace("lib.py", "registry = []", "registry = [0]"))


def test_a_skip_that_the_change_did_not_cause_is_not_held_against_it(awkward):
    del awkward.variables["STOCK"]
    verdict = awkward.verify()
    assert (verdict.verdict, verdict.rules) == ("INVALID", {"baseline-outdated"}), verdict
    assert "$STOCK" in verdict.finding("baseline-outdated")["remedy"]


def test_a_finding_that_can_be_approved_does_not_hide_an_own_failure(awkward):
    awkward.replace("lib.py", "True", "False").replace("tests/test_state.py", " or not lib.SUPPORTED", "")
    verdict = awkward.verify()
    assert verdict.verdict == "BLOCKED" and {"test-not-run", "own-test-failed"} <= verdict.rules, verdict


def test_nothing_to_lock(make_project):
    project = make_project({"shop.py": ""})
    done = project.ohx("init", "--lock-tests")
    assert done.returncode == 2 and "no tests" in done.stderr and "Add a test" in done.stderr

    project.write(SHOP).replace(*BUG).git("update-ref", "-d", "HEAD")
    done = project.ohx("init", "--lock-tests")
    assert done.returncode == 2 and "no commits" in done.stderr and "Commit the project" in done.stderr


def test_no_pytest_in_the_environment(make_project):
    project = make_project(SHOP)
    project.run(project.venv / "bin" / "python", "-m", "venv", "--without-pip", ".venv")
    done = project.ohx("init", "--lock-tests")
    assert done.returncode == 2 and "pytest" in done.stderr and "install" in done.stderr.lower()
