"""Chance is scripted here, so that these tests are not flaky themselves."""

import itertools

import pytest

from ohx.core.results import Result, Run
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.gate.runs import Runs
from ohx.gate.verify import verify
from ohx.lab import retry as repeats

TEST = Result("test_a.py::test_a", "test_a.py", "failed")


def runner(alone, whole=None, test=TEST):
    """Plays its scripts in a loop: P passes, F fails, and - gives no result."""
    scripts = {True: itertools.cycle(alone), False: itertools.cycle(whole or alone)}

    def one(selection):
        outcome = {"P": "passed", "F": "failed", "-": "unfinished"}[next(scripts[bool(selection.tests)])]
        return Run((Result(test.id, test.file, outcome),))

    return lambda selections: [one(selection) for selection in selections]


@pytest.mark.parametrize(
    ("candidate", "locked", "expected"),
    [
        pytest.param(["FP"], ["PF"], "flaky", id="as flaky as before"),
        pytest.param(["FFFPP"], ["PF"], "flaky", id="a run of bad luck"),
        pytest.param(["P"], ["PPPPPPPPPF"], "flaky", id="rarely flaky"),
        pytest.param(["F"], ["P"], "broken", id="broken"),
        pytest.param(["F"], ["PF"], "broken", id="flaky before, broken now"),
        pytest.param(["PF"], ["P"], "intermittent", id="made flaky"),
        pytest.param(["PFFFFFFFFF", "P"], ["PPPPPPPPPF"], "intermittent", id="made much worse"),
        pytest.param(["P---------", "P"], ["PPPPPPPPPF"], "intermittent", id="made to crash"),
        pytest.param(["PF", "F"], ["PF"], "intermittent", id="broken among the others"),
        pytest.param(["PF"], ["P-"], "intermittent", id="no result is no excuse"),
        pytest.param(["F"], ["F"], "fails-when-locked", id="outdated"),
        pytest.param(["F"], ["F", "P"], "broken", id="needs the others"),
    ],
)
def test_diagnosis(candidate, locked, expected):
    assert repeats.diagnose([TEST], runner(*candidate), runner(*locked)) == {TEST.id: expected}


def test_a_test_that_trips_over_its_own_leftovers_is_not_flaky():
    def once_in_each_tree(selections):
        return runner("P" + "F" * len(selections))(selections)

    assert repeats.diagnose([TEST], runner("PF"), once_in_each_tree) == {TEST.id: "intermittent"}


def test_a_sibling_does_not_answer_for_a_subtest():
    failed, sibling = (Result(f"{TEST.id} / subtest[{n}]", TEST.file, "failed") for n in (1, 2))
    both = runner("PF", test=sibling)
    assert repeats.diagnose([failed], both, both) == {failed.id: "broken"}


@pytest.mark.parametrize(("then", "expected"), [("failed", "fails-when-locked"), ("passed", "broken")])
def test_many_failures_are_checked_on_the_locked_commit(then, expected):
    failed = [Result(f"t.py::test_{n}", "t.py", "failed") for n in range(repeats.MAX_REPEATED + 1)]
    control = Run(tuple(Result(test.id, test.file, then) for test in failed))
    assert set(repeats.diagnose(failed, runner("F"), lambda _: [control]).values()) == {expected}


FILES = {
    "ohx.toml": 'pass_env = ["LUCK"]\n',
    "lib.py": "ANSWER = 42\n",
    "test_luck.py": """
        import os, pathlib
        import lib

        def test_luck(subtests):
            with subtests.test("toss"):
                assert os.environ.get("LUCK") != "bad"
            assert lib.ANSWER == 42

        def test_steady():
            assert lib.ANSWER

        def test_fails_at_first():
            tried = pathlib.Path("tried")
            before = tried.exists()
            tried.touch()
            assert before
        """,
}


@pytest.fixture(scope="module")
def locked(make_project):
    project = make_project(FILES)
    return project, project.lock()


@pytest.fixture
def verify_with_luck(locked, tmp_path, monkeypatch):
    """Real runs in real sandboxes, of which every second one on each side is unlucky."""
    project = locked[0].copy(tmp_path)
    monkeypatch.setenv("OHX_HOME", str(project.home))
    monkeypatch.setattr(repeats, "MOST_ROUNDS", 2)
    monkeypatch.setattr(repeats, "MOST_WHOLE_RUNS", 2)

    def tossing(run):
        luck = itertools.cycle(["bad", "good"])

        def tossed(*arguments, **options):
            monkeypatch.setenv("LUCK", next(luck))
            return run(*arguments, **options)

        return tossed

    for side in ("locked", "control"):
        monkeypatch.setattr(Runs, side, tossing(getattr(Runs, side)))

    def verify_source(source):
        project.write({"lib.py": source})
        report = verify(Context(project.root), Target(), Options(jobs=1), lambda *_: None)
        return report.verdict, {(finding.rule, finding.test) for finding in report.findings}

    return verify_source


def test_a_failure_at_locking_is_repeated(locked):
    unprotected = [(entry["test"], entry["reason"]) for entry in locked[1]["unprotected"]]
    assert unprotected == [("test_luck.py::test_fails_at_first", "flaky")]


def test_a_flaky_test_is_named_and_excused(verify_with_luck):
    expected = {("test-flaky", "test_luck.py::test_luck / subtest[toss]")}
    assert verify_with_luck("ANSWER = 6 * 7\n") == ("READY", expected)


def test_a_flaky_subtest_does_not_excuse_the_rest_of_its_test(verify_with_luck):
    verdict, findings = verify_with_luck("ANSWER = 41\n")
    assert verdict == "BLOCKED" and ("test-failed", "test_luck.py::test_luck") in findings
