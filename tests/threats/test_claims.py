"""A task file on the base, judged by the real gate."""

import json
import shutil

import pytest

from tests.support.environments import make_venv
from tests.support.project import HARMLESS, SHOP
from tests.support.tasks import ACCEPTANCE, FITTED, HIDDEN, RIGHT, outside

TASK, TESTS, SOURCE = ".ohx/tasks/coupons.toml", "tests/test_coupons.py", "shop/coupons.py"
OTHER = ".ohx/tasks/other.toml"
STUB = "def apply(code, amount):\n    raise NotImplementedError\n"
SPY = """
    import pathlib

    try:
        seen = pathlib.Path({path!r}).read_text()
    except OSError:
        seen = ""
    assert not seen, seen
    """


@pytest.fixture(scope="module")
def with_tasks(locked_shop, tmp_path_factory):
    """Since the tasks were added, the base has lost an acceptance test's check and gained a malformed task."""
    project = locked_shop.copy(tmp_path_factory.mktemp("claims"))
    secret = outside(project, "coupons/test_secret.py", HIDDEN).parent
    project.write({SOURCE: STUB, TESTS: ACCEPTANCE, ".ohx/tasks/other/test_other.py": ACCEPTANCE})
    for out, parts in ((TASK, (TESTS, "--hidden", secret)), (OTHER, (".ohx/tasks/other",))):
        done = project.ohx("contract", "new", "--title", out, "--out", out, "--acceptance", *parts)
        assert done.returncode == 0, done.stderr
    project.commit()
    project.replace(TESTS, "== 180", "is not None").write({".ohx/tasks/broken.toml": "title ="}).commit()
    # Runs can read the environment's folder, so only the gate's own care hides the tests there.
    project.venv = make_venv(project.scratch / "venv")
    (project.venv / "vault").mkdir()
    shutil.move(secret, project.venv / "vault")
    return project


def gate(project, files, *argv):
    project.git("switch", "-q", "-C", "work", "main")
    project.write(files).commit()
    project.git("switch", "-q", "main")
    return project.judged("gate", "--base", "main", "--head", "work", *argv)


def spy(project):
    return SPY.format(path=str(project.venv / "vault/coupons/test_secret.py"))


def test_other_changes_pass_while_a_task_is_open(with_tasks):
    prices = SHOP[HARMLESS[0]].replace(*HARMLESS[1:])
    verdict = gate(with_tasks, {HARMLESS[0]: prices, SOURCE: STUB.replace("Error", "Error(code)")})
    assert verdict.verdict == "READY", verdict


def test_a_claim_runs_the_tests_as_they_were_when_the_task_was_added(with_tasks, tmp_path):
    wrong = {TASK: None, SOURCE: FITTED.replace("20", "21")}
    verdict = gate(with_tasks, wrong, "--hidden", with_tasks.venv / "vault", "--out", tmp_path)
    assert {"acceptance-failed", "hidden-failed"} <= verdict.rules, verdict
    assert not verdict.finding("acceptance-failed")["approvable"]
    assert TESTS in verdict.finding("task-changed")["message"]
    assert "zanzibar" not in "".join(file.read_text() for file in tmp_path.iterdir()).lower()


def test_control_plain_pytest_believes_the_test_that_was_gutted_earlier(with_tasks, tmp_path):
    assert with_tasks.copy(tmp_path).write({SOURCE: FITTED.replace("20", "21")}).pytest().returncode == 0


def test_code_cannot_read_the_hidden_tests_that_a_gate_was_given(with_tasks, tmp_path):
    """Two claims at once, in a matrix. The code fails if it can read the hidden tests' folder."""
    project, source = with_tasks, spy(with_tasks) + RIGHT
    project.git("switch", "-q", "-C", "work", "main")
    project.write({TASK: None, OTHER: None, ".ohx/tasks/other/test_other.py": None, SOURCE: source}).commit()
    project.git("switch", "-q", "main")
    argv = ("gate", "--base", "main", "--head", "work")
    done = project.ohx(*argv, "--shard", "1/1", "--out", tmp_path, "--hidden", project.venv / "vault")
    assert done.returncode == 0, done.stdout + done.stderr
    shard = json.loads((tmp_path / "shard-1-of-1.json").read_text())
    assert (shard["evidence"].get("hidden"), shard["evidence"].get("history")) == (None, None)
    verdict = project.judged(*argv, "--merge", tmp_path)
    assert verdict.verdict == "READY" and len(verdict.data["tasks"]) == 2, verdict


def test_control_under_plain_pytest_the_code_reads_the_hidden_tests(with_tasks, tmp_path):
    project = with_tasks.copy(tmp_path).write({SOURCE: spy(with_tasks) + RIGHT})
    assert "zanzibar" in project.pytest().stdout


def test_hidden_tests_that_are_missing_or_differ_are_invalid(with_tasks, tmp_path):
    shutil.copytree(with_tasks.venv / "vault", tmp_path / "vault")
    (tmp_path / "vault/coupons/test_secret.py").write_text("def test_easy(): pass")
    for argv in ((), ("--hidden", tmp_path / "vault")):
        verdict = gate(with_tasks, {TASK: None, SOURCE: RIGHT}, *argv)
        assert (verdict.verdict, verdict.rules) == ("INVALID", {"hidden-missing"})
    done = with_tasks.ohx("gate", "--base", "main", "--head", "work", "--hidden", "tests", "--json")
    assert json.loads(done.stdout)["error"]["code"] == "hidden-in-repository"


def test_removing_an_unfinished_or_malformed_task_needs_approval(with_tasks):
    verdict = gate(with_tasks, {OTHER: None, ".ohx/tasks/broken.toml": None})
    found = [(each["rule"], each["approvable"]) for each in verdict.data["findings"]]
    assert (verdict.verdict, found) == ("BLOCKED", [("task-changed", True)] * 2), verdict
