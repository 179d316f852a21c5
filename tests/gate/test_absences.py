"""Tests that need an ignored file or a hidden folder, from the first locking to an edit of what is lent."""

import json
import re
from types import SimpleNamespace

import pytest

from ohx.core.contract import Layout
from ohx.core.ledger import Footprint, Ledger
from ohx.core.results import Result, Session, TestId
from ohx.core.runs import Purpose
from ohx.core.settings import Settings
from ohx.core.tree import FILE, FOLDER, MadeFile
from ohx.gate.absences import absences_at_locking
from ohx.gate.lent import lent_digests, lent_findings
from ohx.git.repository import Repository
from ohx.lab.loans import find_loans
from ohx.output.history.words import setting_lines
from ohx.store.store import Store
from ohx.suites.trees import under_locked_tests
from tests.support.project import Project

APP = {
    ".gitignore": "__pycache__/\n.env*\n/data\nlocal*\n",
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    "app/__init__.py": """
        import sqlite3
        from pathlib import Path

        Path(".env").exists()


        def currency():
            file = Path(".env.test")
            return file.read_text().partition("=")[2] if file.exists() else None


        def words():
            file = Path.home() / ".cache/words/list"
            return file.read_text().split() if file.exists() else []


        def ping():
            return sqlite3.connect("data/queue").execute("select 1").fetchone()[0]
        """,
    "tests/test_app.py": """
        import subprocess

        import app


        def test_currency():
            assert app.currency() == "EUR"


        def test_words():
            assert app.words() == ["red"]


        def test_ping():
            assert app.ping() == 1


        def test_files():
            assert "app/__init__.py" in subprocess.check_output(["git", "ls-files"], text=True).split()
        """,
}
MENDED = 'lend = [".env.test", "~/.cache/words"]\nbuild = "mkdir -p data"\n'


def with_ignored_files(project):
    (project.scratch / "home/.cache/words").mkdir(parents=True)
    (project.scratch / "home/.cache/words/list").write_text("red")
    project.variables["HOME"] = str(project.scratch / "home")
    return project.write({".env.test": "dummy-secret=EUR", "data/queue": ""})


@pytest.fixture(scope="module")
def mended(make_project):
    project = with_ignored_files(make_project(APP | {"ohx.toml": MENDED}))
    project.lock()
    return project.write({".env": ""})


@pytest.fixture
def app(mended, tmp_path):
    project = mended.copy(tmp_path)
    project.variables = mended.variables
    return project


def test_locking_names_each_cause_and_the_line_that_mends_it(make_project):
    project = with_ignored_files(make_project(APP))
    said = project.ohx("init", "--lock-tests").stdout
    assert "1 test protected" in said and "dummy-secret" not in said
    assert ".env.test, which git ignores (.gitignore:2)" in said
    assert "~/.cache/words, which the sandbox hides" in said
    assert set(re.findall(r"sets `(.*?)`", said)) == {
        'lend = [".env.test"]',
        'lend = ["~/.cache/words"]',
        'build = "mkdir -p data"',
    }


def test_locking_names_the_file_that_a_conftest_misses(make_project):
    project = with_ignored_files(make_project(APP | {"tests/conftest.py": 'open(".env.test").close()'}))
    done = project.ohx("init", "--lock-tests")
    assert done.returncode == 2 and 'lend = [".env.test"]' in done.stderr


def test_those_lines_protect_the_tests_and_an_edit_to_a_lent_file_blocks(app):
    ready = app.verify()
    assert (ready.verdict, ready.data["tests"]["protected"], ready.data["findings"]) == ("READY", 4, [])
    assert not any(b"dummy-secret" in file.read_bytes() for file in app.home.rglob("*") if file.is_file())
    app.write({".env.test": "other-secret=EUR"})
    blocked = app.verify()
    assert blocked.rules == {"lent-changed"} and ".env.test" in blocked.finding("lent-changed")["message"]
    assert "other-secret" not in json.dumps(blocked.data)


def test_a_verification_names_the_module_that_git_ignores(app):
    app.write({"app/locale.py": "NAME = 1"}).append("app/__init__.py", "from app.locale import NAME")
    blocked = app.verify()
    # The base looks for `.env` too, and passes without it.
    (note,) = [finding for finding in blocked.data["findings"] if finding["rule"] == "file-absent"]
    assert blocked.verdict == "BLOCKED"
    assert "app/locale.py, which git ignores (.gitignore:4)" in note["message"]
    assert "git add -f app/locale.py" in note["remedy"]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    project = with_ignored_files(Project.create(tmp_path, APP, tmp_path / "venv"))
    monkeypatch.setenv("HOME", project.variables["HOME"])
    monkeypatch.setenv("OHX_HOME", str(project.home))
    return project


def explained(project, text, outcome="failed", lend=()):
    """What locking says of a run that kept no ledger."""
    result = Result(TestId("tests/test_app.py::", "test"), "tests/test_app.py", outcome, text=text)
    run = SimpleNamespace(
        request=SimpleNamespace(purpose=Purpose.BASELINE), sessions=[Session((result,))], ledger=None
    )
    launcher = SimpleNamespace(
        repository=project.root,
        folder="",
        settings=Settings(lend=lend),
        environment=SimpleNamespace(readable=()),
        readable=(),
        hidden=(project.home,),
    )
    layout = Layout(folder="", pytest_config=None, import_roots=("",), own_names=())
    locking = SimpleNamespace(tree=APP, layout=layout, read=lambda path: b"", settings=Settings())
    locking.environment, locking.read_if_tracked = SimpleNamespace(python_version="3.11.7"), lambda path: None
    hints = absences_at_locking(
        locking, SimpleNamespace(runs=[run], launcher=launcher, shown=(), reserved=set())
    )
    for hint in hints:
        line = setting_lines([hint.setting])[0] if hint.setting else None
        assert f"`{line}`" in hint.text if line else "owner sets" not in hint.text
    return " ".join(hint.text for hint in hints)


def test_without_a_ledger_the_text_of_a_failure_shows_the_cause(checkout):
    run = "/tmp/ohx-run-12345678/r"
    assert 'lend = [".env.test"]' in explained(checkout, f"No such file: '{run}/tree/.env.test'")
    assert 'lend = [".env.test"]' in explained(checkout, "needs .env.test", "skipped")
    assert 'lend = ["~/.cache/words"]' in explained(checkout, f"cannot open {run}/home/.cache/words/list.")


def test_a_folder_that_holds_a_lent_file_is_not_missed(checkout):
    assert 'lend = ["data"]' in explained(checkout, "needs 'data'", "skipped")
    assert explained(checkout, "needs 'data'", "skipped", lend=("data/queue",)) == ""
    checkout.write({"data/rates": ""})
    said = explained(checkout, "No such file: 'data/rates'", lend=("data/queue",))
    assert 'lend = ["data/queue", "data/rates"]' in said


def test_an_ignored_package_is_mended_by_a_line_in_gitignore(checkout):
    checkout.write({"app/locales/__init__.py": ""})
    assert "add the line `!locales/`" in explained(checkout, "No module named 'app.locales'")


def test_an_empty_folder_that_the_build_made_stays_among_the_locked_tests():
    built = {"tests/out/.ohx-folder": MadeFile(FOLDER, b""), "tests/conftest.py": MadeFile(FILE, b"")}
    assert list(under_locked_tests(built, {}, lambda path: True)) == ["tests/out/.ohx-folder"]


def test_no_cause_is_made_up_and_no_key_is_offered(checkout):
    key = checkout.scratch / "home/.cache/key"
    key.touch(0o600)
    checkout.write({"untracked.txt": ""})
    for path in (".env.absent", "app/__init__.py", "untracked.txt", ".git/config", "~", key, checkout.home):
        assert explained(checkout, f"No such file: '{path}'") == ""


def test_which_changes_to_lent_files_count(checkout):
    store, repository = Store.open(outside=[checkout.root]), Repository.open(checkout.root)

    def loans():
        return find_loans([".env.test", "data", "~/.cache/words"], repository, "", store.home)

    def rules(locked, brought=(), touched=None):
        terms = SimpleNamespace(hints=(), warnings=(), settings=Settings(), tasks=())
        change = SimpleNamespace(
            contract=SimpleNamespace(terms=terms, inventory=SimpleNamespace(lent=locked)),
            candidate=SimpleNamespace(files=dict.fromkeys(brought)),
            paths=brought,
        )
        runs = [SimpleNamespace(ledger=Ledger(footprint=Footprint(frozenset(touched))))] if touched else []
        return [finding.rule for finding in lent_findings(change, loans(), runs, store, checkout.root)]

    locked = lent_digests(loans(), store)
    checkout.write({"../home/.cache/words/downloaded-since": ""})
    assert rules(locked, ["app/new.py"]) == []
    assert rules(locked, ["data"]) == rules(locked, [".env.test"]) == ["lent-changed"]
    assert set(rules(locked | {"": {"": "of another store"}})) == {"lent-unchecked"}
    for path in ("data/answers", "../home/.cache/words/hook.py"):
        checkout.write({path: ""})
        assert rules(locked) == ["lent-changed"]
        checkout.write({path: None})
    checkout.write({"data/queue": "the developer's own rows"})
    assert (rules(locked, touched=["data/queue"]), rules(locked, touched=["data/other"])) == (
        ["lent-changed"],
        [],
    )
    checkout.write({"data/queue": "", ".env.test": None, "../home/.cache/words/list": "green"})
    assert rules(locked) == ["lent-absent", "lent-changed"]
