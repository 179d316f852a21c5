"""A cold gate runs the change beside the baseline, and takes that run only if the contract asks for the very same."""

import threading

import pytest
from msgspec.structs import replace

from ohx.core.progress import no_progress
from ohx.core.runs import Probes, Purpose
from ohx.gate import head_start
from ohx.gate.context import Context
from ohx.gate.merges import judge_merge, merge_of
from ohx.gate.options import Options
from ohx.lab.sandboxed import SandboxLab
from tests.support.project import BUG, HARMLESS, SHOP


@pytest.fixture
def gate(make_project, monkeypatch):
    """Judges a change, and returns the report with the names of the verdict runs that it started, in order."""
    monkeypatch.setattr(head_start, "_SECONDS_FOR_SMALL", 0)
    started, has_begun = [], threading.Event()
    run, begin = SandboxLab._run, SandboxLab.begin

    def noting_run(lab, batch, built, request):
        is_real = (
            request.purpose is Purpose.BASELINE and threading.current_thread() is threading.main_thread()
        )
        found = run(lab, batch, built, request)
        if is_real:
            assert has_begun.wait(60), "These suites are so short that the baseline has to wait."
            started.append("baseline")
            return judge.upset(found)
        if request.purpose is Purpose.VERDICT and found.request is request and not batch.later_limits():
            started.append(request.name)
        return found

    def noting_begin(lab, request):
        started.append(f"{request.name} ahead")
        has_begun.set()
        return begin(lab, request)

    monkeypatch.setattr(SandboxLab, "_run", noting_run)
    monkeypatch.setattr(SandboxLab, "begin", noting_begin)

    def judge(files, edit):
        project = make_project(files)
        project.git("checkout", "-q", "-b", "work")
        edit(project)
        project.commit()
        project.git("checkout", "-q", "main")
        for name, value in {"OHX_HOME": str(project.home), "VIRTUAL_ENV": str(project.venv)}.items():
            monkeypatch.setenv(name, value)
        context = Context(project.root)
        merge, options = merge_of(context.repository, "main", "work"), Options(jobs=2, decides_merge=True)
        return judge_merge(context, merge, None, options, no_progress).report, started

    judge.upset = lambda run: run
    return judge


def blocking(report):
    return {finding.rule for finding in report.findings if finding.severity != "note"}


def test_a_harmless_change_needs_no_run_after_the_baseline(gate):
    report, started = gate(SHOP, lambda project: project.replace(*HARMLESS))
    assert (report.verdict, report.evidence.exact, started) == ("READY", True, ["locked ahead", "baseline"])
    assert "sentinel-not-run" not in {gap.kind for gap in report.evidence.gaps}


def test_a_suite_that_unittest_runs_gets_a_head_start_too(gate):
    test = "import unittest, lib\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(lib.one(), 1)\n"
    files = {"ohx.toml": 'runner = "unittest"\n', "lib.py": "def one():\n    return 1\n", "test_it.py": test}
    report, started = gate(files, lambda project: project.replace("lib.py", "1", "2"))
    assert "test-failed" in blocking(report) and started == ["locked ahead", "baseline"]


def test_a_bug_under_a_skipped_test_is_blocked_by_the_runs_that_began_ahead(gate):
    def edit(project):
        project.replace(*BUG).write({"conftest.py": "collect_ignore_glob = ['*']\n"})

    report, started = gate(SHOP, edit)
    assert "test-failed" in blocking(report)
    assert sorted(started) == ["baseline", "locked ahead", "own ahead"]


def test_a_run_on_the_wrong_tree_does_not_count(gate):
    """Only running the test shows that its data must be locked."""
    test = "import pathlib, lib\n\ndef test_it():\n    assert lib.answer() == pathlib.Path('answer.dat').read_text()\n"
    files = {"lib.py": "def answer():\n    return 'yes'\n", "answer.dat": "yes", "test_it.py": test}
    report, started = gate(
        files, lambda project: project.replace("lib.py", "yes", "no").replace("answer.dat", "yes", "no")
    )
    assert "test-failed" in blocking(report) and "locked" in started


def test_the_limits_of_the_contract_end_a_run_that_began_without_them(gate):
    hangs = (HARMLESS[0], HARMLESS[1], f"__import__('time').sleep(600) or {HARMLESS[1]}")
    report, _ = gate(SHOP | {"ohx.toml": "test_timeout = 8\n"}, lambda project: project.replace(*hangs))
    assert report.verdict == "BLOCKED" and "it hung for 8 s" in str(report.findings)


@pytest.mark.parametrize("outcome", ["failed", "skipped"])
def test_a_baseline_that_the_change_may_have_upset_is_taken_again(gate, outcome):
    def upset(run):
        gate.upset = lambda run: run
        results = tuple(replace(each, outcome=outcome) for each in run.session.results[1:])
        return replace(run, sessions=[replace(run.session, results=(run.session.results[0], *results))])

    gate.upset = upset
    report, started = gate(SHOP, lambda project: project.replace(*HARMLESS))
    assert (report.verdict, report.unprotected, started.count("baseline")) == ("READY", (), 2)


def test_tests_that_always_fail_or_skip_cost_no_second_baseline(gate):
    more = "import pytest\n\ndef test_red():\n    assert 0\n\ndef test_off():\n    pytest.skip()\n"
    report, started = gate(SHOP | {"tests/test_more.py": more}, lambda project: project.replace(*HARMLESS))
    assert (report.verdict, len(report.unprotected), started) == ("READY", 2, ["locked ahead", "baseline"])


@pytest.mark.parametrize(
    ("wanted", "is_covered"),
    [
        (Probes(lines={"a.py": (1,)}, calls={"a.py": ("f",)}), True),
        (Probes(lines={"a.py": (3,)}, calls={"a.py": ("f",)}), False),
        (Probes(calls={"a.py": ("g",)}), False),
        (Probes(calls={"a.py": ("f",)}, by_test=True), False),
        (Probes(calls={"a.py": ("f",)}, literals=(7,)), False),
    ],
)
def test_a_run_must_have_watched_all_that_the_checks_ask_for(wanted, is_covered):
    assert Probes(lines={"a.py": (1, 2)}, calls={"a.py": ("f",)}).covers(wanted) == is_covered
