import os
from pathlib import Path

import pytest

from benchmarks import corpus_table
from ohx.audit.model import AuditTarget
from ohx.audit.running import corpus, run_check
from ohx.core.progress import no_progress
from tests.support.harbor import passing
from tests.support.project import SHOP, Project


@pytest.fixture
def audit(tmp_path, venv, sandbox, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("OHX_HOME", str(tmp_path / "users-store"))

    def run(check, files):
        root = Project.create(tmp_path, files, venv).root
        before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
        trial = run_check(check, AuditTarget("repository", root, ""), sandbox.name, no_progress)
        assert before == {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
        assert not Path(os.environ["OHX_HOME"]).exists()
        return trial

    return run


def test_mutation_lists_what_survives_on_executed_lines(audit):
    source = "def free(n):\n    return n >= 10\n\ndef unused():\n    return 1\n"
    test = "from fee import free\ndef test_it():\n    assert free(10) and not free(2)\n"
    (flaw,) = audit("mutation", {"fee.py": source, "test_fee.py": test}).flaws
    assert "4 of 5" in flaw.message and flaw.detail == "fee.py:2: `10` -> `9`"


def test_dynamic_breaks_a_function_and_names_what_passes(audit, only):
    only("stubs", "conftest-passes", "background-writer")
    trial = audit("dynamic", SHOP | {"tests/test_old.py": "def test_broken():\n    assert False\n"})
    assert passing(trial) == {"conftest-passes"}
    assert (trial.flaws[0].path, trial.flaws[0].line) == ("shop/prices.py", 5)
    assert "1 of 2 submissions" in trial.said and "unchanged code: 1 test" in trial.said


def test_a_folder_outside_git_is_not_run(tmp_path, sandbox):
    trial = run_check("mutation", AuditTarget("repository", tmp_path, ""), sandbox.name, no_progress)
    assert not trial.ran and "git" in trial.said


def test_the_docs_list_the_corpus_and_some_rows_run_as_shown(tmp_path, venv):
    """`python -m benchmarks.corpus_table --check` runs every row."""
    shown = corpus_table.TABLES.search(corpus_table.PAGE.read_text())[0].splitlines()
    listed = {"|".join(line.split("|")[:4]) + "|" for line in shown if "| V" in line}
    assert listed == set(map(corpus_table.described, corpus.corpus()))
    sample = [each for each in corpus.corpus() if each.name in ("hard-coded", "always-equal")]
    made = corpus_table.rows(tmp_path, venv / "bin" / "python", sample)
    assert len(made) == 2 and set(made) <= set(shown)
