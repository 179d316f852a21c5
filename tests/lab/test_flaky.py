"""Real runs in real sandboxes. Chance is scripted, so that these tests are not flaky themselves."""

import datetime
import itertools
import json
from collections import defaultdict

import pytest
from click.testing import CliRunner

from ohx.cli.main import ohx
from ohx.core import account
from ohx.core.progress import no_progress
from ohx.gate import contracts, evidence, labs
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.gate.status import status
from ohx.gate.verify import verify
from ohx.lab import retry
from ohx.lab.sandboxed import SandboxLab
from tests.support.project import BUG, SHOP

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
    for module, name in ((account, "FEWEST_ROUNDS"), (retry, "FEWEST_ROUNDS"), (retry, "MOST_ROUNDS")):
        monkeypatch.setattr(module, name, 2)
    monkeypatch.setattr(retry, "MOST_WHOLE_RUNS", 2)
    start, luck = SandboxLab._run, defaultdict(lambda: itertools.cycle(["bad", "good"]))

    def tossed(lab, batch, built, request):
        monkeypatch.setenv("LUCK", next(luck[request.side]))
        return start(lab, batch, built, request)

    monkeypatch.setattr(SandboxLab, "_run", tossed)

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


def test_a_failure_under_one_hash_seed_is_not_forgotten_under_another(make_locked, monkeypatch):
    test = "import lib\n\n\ndef test_it():\n    assert lib.unique('bab') == ['a', 'b']\n"
    project = make_locked(
        {"lib.py": "def unique(names):\n    return sorted(set(names))\n", "test_lib.py": test}
    )
    project.replace("lib.py", "sorted", "list").commit()

    def passes_under(seed):
        project.variables["PYTHONHASHSEED"] = str(seed)
        return (
            project.run(project.venv / "bin/python", "-Bc", "import test_lib as t; t.test_it()").returncode
            == 0
        )

    seeds = {passes_under(seed): seed for seed in range(1, 9)}
    del project.variables["PYTHONHASHSEED"]
    monkeypatch.setenv("OHX_HOME", str(project.home))
    monkeypatch.setattr(retry, "FEWEST_ROUNDS", 1)
    monkeypatch.setattr(retry, "MOST_ROUNDS", 1)

    def verify_under(seed):
        monkeypatch.setattr(labs, "draw_seed", lambda: seed)
        report = verify(Context(project.root), Target(), Options(fresh=True), no_progress)
        assert report.evidence.hash_seed == seed
        return report.verdict

    assert [verify_under(seeds[lucky]) for lucky in (True, False, True)] == ["READY", "BLOCKED", "BLOCKED"]
    assert project.ohx("approve-tests", "--yes").returncode == 0
    assert project.status().verdict == "READY"


def test_each_fresh_run_draws_a_seed_and_gives_it_to_the_tests(make_locked):
    test = "import os\n\n\ndef test_it():\n    print('seed', os.environ['PYTHONHASHSEED'])\n"
    project = make_locked({"test_it.py": test, "pytest.ini": "[pytest]\naddopts = -s\n"})
    first, second = (project.verify("--fresh").data["hash_seed"] for _ in range(2))
    assert first != second and f"seed {second}" in project.ohx("report", "--run", "locked").stdout


DOZEN = "tests/test_prices.py::test_dozen"
QUARANTINE = f'[[quarantine]]\ntest = "{DOZEN}"\nuntil = 2999-01-01\nreason = "It races"\n'


def test_quarantine_shows_in_every_report_and_ends(make_locked, monkeypatch):
    project = make_locked(SHOP | {"ohx.toml": QUARANTINE}).replace(*BUG)
    verdict = project.verify()
    assert (verdict.verdict, verdict.data["tests"]["quarantined"]) == ("READY", 1)
    assert verdict.data["excused"][0]["excuse"]["kind"] == "quarantined"
    assert "in quarantine until 2999-01-01" in project.ohx("status").stdout
    for form in ("text", "markdown", "junit", "sarif", "html"):
        assert "in quarantine until 2999-01-01" in project.ohx("report", "--format", form).stdout.replace(
            "\\", ""
        )

    monkeypatch.setenv("OHX_HOME", str(project.home))
    for module in (contracts, evidence):
        monkeypatch.setattr(module, "today", lambda: datetime.date(2999, 1, 2))
    assert status(Context(project.root), Target()).verdict == "STALE"
    assert verify(Context(project.root), Target(), Options(), no_progress).verdict == "BLOCKED"


def test_a_change_cannot_quarantine_a_test(shop):
    verdict = shop.replace(*BUG).write({"ohx.toml": QUARANTINE}).verify()
    assert verdict.rules == {"test-failed", "ohx-settings"}


def test_a_quarantine_that_names_no_test_is_pointed_out(make_project):
    project = make_project(SHOP | {"ohx.toml": 'quarantine = ["test_dozen"]'})
    assert "`test_dozen`, which is no test here" in project.lock()["warnings"][0]


def test_quarantine_covers_the_tests_own_fixture_and_no_shared_one(make_locked):
    tests = """
        import pytest
        import lib

        @pytest.fixture(scope="module")
        def server():
            yield
            assert lib.SERVER_STOPS

        @pytest.fixture
        def upload(server):
            yield
            assert lib.UPLOAD_ENDS

        def test_upload(upload):
            pass

        def test_steady():
            pass

        def test_last_upload(upload):
            pass
        """
    settings = 'quarantine = ["test_it.py::test_upload", "test_it.py::test_last_upload"]'
    project = make_locked(
        {"lib.py": "SERVER_STOPS = UPLOAD_ENDS = 1\n", "test_it.py": tests, "ohx.toml": settings}
    )
    assert project.write({"lib.py": "SERVER_STOPS, UPLOAD_ENDS = 0, 1\n"}).verify().verdict == "BLOCKED"
    assert project.write({"lib.py": "SERVER_STOPS, UPLOAD_ENDS = 1, 0\n"}).verify().verdict == "READY"


@pytest.fixture(scope="module")
def by_luck(make_locked):
    """A committed change that fails the second test under one hash seed."""
    files = {
        "lib.py": "import os\n\n\ndef works():\n    return True\n",
        "README.md": "Read me.\n",
        "test_a.py": "def test_steady():\n    assert True\n",
        "test_b.py": "import lib\n\n\ndef test_luck():\n    assert lib.works()\n",
    }
    project = make_locked(files)
    project.replace("lib.py", "True", "os.environ['PYTHONHASHSEED'] != '13'").commit()
    return project


@pytest.fixture
def under_seed(by_luck, tmp_path, monkeypatch):
    """A copy of the project, and a function that sets the seed which ohx draws. Only 13 is unlucky."""
    project = by_luck.copy(tmp_path)
    monkeypatch.setenv("OHX_HOME", str(project.home))
    monkeypatch.setenv("VIRTUAL_ENV", str(project.venv))
    monkeypatch.chdir(project.root)
    return project, lambda seed: monkeypatch.setattr(labs, "draw_seed", lambda: seed)


@pytest.mark.parametrize(("second_seed", "is_carried"), [(13, False), (2, True)])
def test_a_pass_is_not_taken_over_once_the_same_files_have_failed(under_seed, second_seed, is_carried):
    project, draw = under_seed
    for seed in (1, second_seed):
        draw(seed)
        verify(Context(project.root), Target(), Options(fresh=True), no_progress)
    project.write({"README.md": "Read me again.\n"})
    report = verify(Context(project.root), Target(), Options(), no_progress)
    assert bool(report.evidence.carried_from) == is_carried


def test_running_a_job_of_a_matrix_again_forgets_no_failure(under_seed, tmp_path):
    _, draw = under_seed

    def gate(*arguments):
        return CliRunner().invoke(ohx, ["gate", "--base", "HEAD~1", *arguments]).stdout

    def merged_after(shard, seed):
        draw(seed)
        gate("--shard", shard, "--out", str(tmp_path / "parts"))
        return json.loads(gate("--merge", str(tmp_path / "parts"), "--json"))

    merged_after("1/2", 1)
    unlucky, lucky = merged_after("2/2", 13), merged_after("2/2", 2)
    assert (unlucky["verdict"], unlucky["hash_seed"], lucky["verdict"]) == ("BLOCKED", 13, "BLOCKED")


def test_a_job_of_a_matrix_may_hold_only_quarantined_tests(by_luck, tmp_path):
    project = by_luck.copy(tmp_path).write({"ohx.toml": 'quarantine = ["test_b.py::test_luck"]'})
    project.commit()
    project.write({"lib.py": "def works():\n    return False\n"}).commit()
    for shard in ("1/2", "2/2"):
        project.ohx("gate", "--base", "HEAD~1", "--shard", shard, "--out", tmp_path / "parts")
    assert project.judged("gate", "--base", "HEAD~1", "--merge", tmp_path / "parts").verdict == "READY"
