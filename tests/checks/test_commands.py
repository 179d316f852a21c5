"""Other checkers, against their own baseline and with their locked settings."""

import pytest
from ruff.__main__ import find_ruff_bin

from ohx.core.contract import Layout
from ohx.core.settings import Checker
from ohx.core.tasks import CheckBaseline
from ohx.suites.commands import Complaints, baseline_of, complaints, gave_up, is_configuration, new_problems
from tests.support.environments import make_venv
from tests.support.project import SHOP

SETTINGS = (
    '[[check]]\nname = "ruff"\nrun = "ruff check shop"\n\n[[check]]\nname = "own"\nrun = ["sh", "lint.sh"]\n'
)
RECONFIGURED = {
    "shop/new.py": "import sys\nprint(1)\n",
    "shop/ruff.toml": "lint.select = []\n",
    "lint.sh": "true\n",
}
CHECKERS = {"lint.sh": "! grep -r print shop\n", "ruff.toml": 'lint.select = ["F"]\n'}


def test_checks_block_what_is_new_and_the_change_cannot_reconfigure_them(make_project, tmp_path):
    venv = make_venv(tmp_path / "venv")
    (venv / "bin" / "ruff").write_bytes(open(find_ruff_bin(), "rb").read())  # noqa: SIM115
    (venv / "bin" / "ruff").chmod(0o755)
    project = make_project(SHOP | CHECKERS | {"ohx.toml": SETTINGS, "shop/old.py": "import os\n"}, venv)
    project.lock()

    moved = project.write({"shop/old.py": None, "shop/older.py": "# A line.\nimport os\n"}).verify()
    assert moved.verdict == "READY"
    assert [(c["name"], c["known_problems"]) for c in moved.data["checks"]] == [("ruff", 1), ("own", 0)]

    project.write(RECONFIGURED)
    found = [f for f in project.verify().data["findings"] if f["rule"] == "check-failed"]
    assert [(f["path"], f["line"], f["message"][:10]) for f in found] == [
        ("shop/new.py", 1, "ruff: F401"),
        (None, None, "own: exit "),
    ]


def test_control_plain_checkers_obey_the_changes_settings(make_project):
    project = make_project(SHOP | CHECKERS | {"shop/new.py": RECONFIGURED["shop/new.py"]})
    commands = [(find_ruff_bin(), "check", "--no-cache", "shop"), ("sh", "lint.sh")]
    assert [project.run(*command).returncode for command in commands] == [1, 1]
    project.write(RECONFIGURED)
    assert [project.run(*command).returncode for command in commands] == [0, 0]


@pytest.mark.parametrize("run", ["no-such-checker", "exit 1"])
def test_a_check_that_could_never_fail_is_refused_at_locking(make_project, run):
    done = make_project(SHOP | {"ohx.toml": f'[[check]]\nname = "x"\nrun = "{run}"\n'}).ohx(
        "init", "--lock-tests"
    )
    assert done.returncode == 2 and "The check `x`" in done.stderr


@pytest.mark.parametrize(
    ("status", "lines", "worse"),
    [
        (0, [], False),
        (1, ["a.py:90:2: E501 too long (99 > 88)"], False),
        (1, ["a.py:1:2: E502 too long (99 > 88)"], True),
        (1, ["b.py:1:2: E501 too long (99 > 88)"], True),
        (1, ["a.py:1:2: E501 too long (99 > 88)"] * 2, True),
        (2, ["a.py:1:2: E501 too long (99 > 88)"], True),
        (1, [], True),
        (None, [], True),
    ],
)
def test_only_the_known_complaints_are_tolerated(status, lines, worse):
    baseline = CheckBaseline("x", 1, {"a.py:#:#: E501 too long (# > #)": 1})
    assert (new_problems(baseline, Complaints(status, "", lines, ""), ()) is not None) == worse


@pytest.mark.parametrize(
    ("run", "path", "locked"),
    [
        ("python tools/lint.py app.py", "tools/lint.py", True),
        ("python tools/lint.py app.py", "app.py", False),
        ("mypy app.py", "app.py", False),
        ("ruff check . && X=1 bash -e ci/lint.sh", "ci/lint.sh", True),
        ("ruff check .;./lint", "lint", True),
        (("python", "-m", "tools.lint", "app.py"), "tools/lint.py", True),
        ("python -m mypy app.py", "app.py", False),
        ("mypy --config-file=ci/types.cfg", "ci/types.cfg", True),
        ("mypy", "pkg/.mypy_cache/3.11/a.json", True),
    ],
)
def test_the_checker_is_locked_and_its_subject_is_not(run, path, locked):
    layout = Layout(folder="", pytest_config=None, import_roots=(), own_names=())
    assert is_configuration(Checker("x", run), layout, path) == locked


def said(status, text):
    return Complaints(status, "", complaints(text.splitlines()), text)


@pytest.mark.parametrize(
    ("status", "text", "refused"),
    [
        (2, "mypy: can't read file 'srx': No such file or directory", True),
        (2, "a.py:1: error: invalid syntax\nFound 1 error (errors prevented further checking)", True),
        (1, "/bin/python: No module named mypy\n", True),
        (1, "Traceback (most recent call last):\n  File x\nModuleNotFoundError: No module named 'x'\n", True),
        (16, "a.py:1:0: C0114: Missing module docstring", False),
        (2, "Would reformat: ./a.py\nmake: *** Error 1", False),
        (1, "total() has no docstring", False),
    ],
)
def test_a_checker_that_checked_nothing_is_no_baseline(status, text, refused):
    assert gave_up(said(status, text), {"a.py"}) == refused


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        ("a.py:1: error: old", "a.py:1: error: old\nb.py:2: note: bodies are not checked", False),
        ("a.py:1: error: old", "a.py:1: error: old\nb.py:2: error: new", True),
        ("Reformat a.py\n1 file is fine", "Reformat a.py\n2 files is fine", False),
        ("Reformat a.py\n1 file is fine", "Reformat a.py\nReformat b.py\n1 file is fine", True),
    ],
)
def test_hints_and_plurals_are_not_complaints(before, after, worse):
    baseline = baseline_of(Checker("x", "x"), said(1, before))
    assert (new_problems(baseline, said(1, after), ()) is not None) == worse
