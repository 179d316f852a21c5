"""What `lock` and `source` ask for is locked, and no file drops out unnoticed."""

import pytest

FILES = {
    ".gitignore": "__pycache__/\n",
    "ohx.toml": 'lock = ["golden/*.txt", "/answers/**/*.txt", "missing"]\nsource = ["data"]\n',
    "total.sh": "echo 6\n",
    "answers/total.txt": "6\n",
    "golden/total.txt": "6\n",
    "golden/old/total.txt": "6\n",
    "data/rates.txt": "1\n",
    "tests/data/total.txt": "6\n",
    "tests/test_total.py": """
        import subprocess

        import pytest


        @pytest.mark.parametrize("folder", ["answers", "golden/old", "tests/data"])
        def test_total(folder):
            assert subprocess.run(f"sh total.sh | cmp - {folder}/total.txt", shell=True).returncode == 0
        """,
}
BUG = {"total.sh": "echo 5\n"} | {
    f"{each}/total.txt": "5\n" for each in ("answers", "golden/old", "tests/data")
}


@pytest.fixture(scope="module")
def locking(make_project):
    project = make_project(FILES)
    return project, project.lock()


def failing(result):
    return {f["test"].partition("[")[2][:-1] for f in result.data["findings"] if f["rule"] == "test-failed"}


def test_patterns_read_as_in_gitignore_and_doubts_are_named(locking, tmp_path):
    assert locking[1]["locked"] == ["answers/total.txt", "golden/total.txt", "tests/test_total.py"]
    result = locking[0].copy(tmp_path).write(BUG).verify()
    assert failing(result) == {"answers"}
    notes = " ".join(f["message"] for f in result.data["findings"] if f["rule"] == "lock-pattern")
    assert all(name in notes for name in ("`missing`", "golden/old/total.txt", "tests/data/total.txt"))


def test_the_gate_keeps_a_file_in_doubt_locked(locking, tmp_path):
    project = locking[0].copy(tmp_path)
    project.git("switch", "-qc", "work")
    project.write(BUG).commit()
    assert project.pytest().returncode == 0, "the control: plain pytest passes"
    project.git("switch", "-q", "main")
    result = project.judged("gate", "--base", "main", "--head", "work")
    assert failing(result) == {"answers", "golden/old", "tests/data"}


def test_locking_names_a_pattern_that_matches_nothing(locking):
    assert any("`missing`" in warning for warning in locking[1]["warnings"])


def test_accept_shows_each_file_that_is_no_longer_locked(locking, tmp_path):
    project = locking[0].copy(tmp_path).replace("ohx.toml", "golden/*.txt", "golden/old/*.txt")
    shown = project.ohx("accept", "--yes").stdout
    assert "golden/total.txt is no longer locked" in shown
    assert "answers/total.txt is no longer locked" not in shown
    assert "`missing`" in shown
