"""Real runs in real sandboxes. Chance is scripted, so that these tests are not flaky themselves."""

import datetime
import itertools
from collections import defaultdict

import pytest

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
