"""Code that escapes a check blocks, through every way to a verdict. `tests/checks/python` has the finer cases."""

import json
import textwrap

import pytest

from ohx.checks.python.faults import trial
from ohx.core.progress import no_progress
from ohx.formats.python import MAX_DEPTH
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.gate.verify import verify
from tests.support.environments import other_venv
from tests.support.project import HARMLESS, SHOP

NOTES = {
    "shop/notes.py": """
        COUNT = "select count(*) from notes"
        GREETING = "Hello"


        def connect():
            raise ConnectionRefusedError("no database")


        def notes_of(db, owner):
            return db.execute("select body from notes where owner = %s", [owner])


        def count(db):
            return db.execute(COUNT)


        def greet(name):
            name = name.strip()
            name = name.title()
            return f"{GREETING} {name}"


        def title(text, db=None):
            if db:
                return db.execute("select title")
            return text[:10]


        def tidy(words):
            if not words:
                return
            words.sort()
        """,
    "tests/test_a_database.py": """
        from shop import notes


        def test_own_notes():
            assert notes.notes_of(notes.connect(), "a") == ["mine"]
        """,
    "tests/test_words.py": """
        import pytest

        from shop import notes


        def test_greet():
            assert notes.greet("Ann").endswith(" Ann")
            assert notes.tidy(["a"]) is None


        @pytest.mark.parametrize("db", [None, "postgres"])
        def test_title(db):
            assert notes.title("Shopping", db) == "Shopping"
        """,
    "shop/export.py": "def export(rows):\n    return rows[:100]\n",
    "tests/test_export.py": """
        import a_missing_package

        from shop.export import export


        def test_export():
            assert export([1]) == a_missing_package.ROWS
        """,
}
QUERY = ("shop/notes.py", "owner = %s", "owner >= %s")
TOO_LARGE = "#" * (4 * 2**20 + 1)


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(SHOP | NOTES)


@pytest.fixture
def project(locked, tmp_path):
    return locked.copy(tmp_path)


def places(verdict, rule="code-not-run"):
    return {(each["path"], each["line"]) for each in verdict.data["findings"] if each["rule"] == rule}


def branch(project, name, *edits):
    project.git("checkout", "-q", "-b", name, "main")
    for edit in edits:
        project.replace(*edit)
    project.commit(name)
    project.git("checkout", "-q", "main")


def test_code_that_only_a_failing_test_covers_needs_the_owner(project):
    verdict = project.replace(*QUERY).verify()
    assert (verdict.verdict, verdict.rules, places(verdict)) == (
        "BLOCKED",
        {"code-not-run"},
        {("shop/notes.py", 10)},
    )
    message = verdict.finding("code-not-run")["message"]
    assert "test_a_database.py::test_own_notes" in message and "ConnectionRefusedError" in message

    reply = json.loads(project.ohx("hook", "run", "claude", input="{}").stdout)
    assert "decision" not in reply and "test_own_notes" in reply["systemMessage"]

    project.commit()
    assert project.ohx("approve-tests", "--yes").returncode == 0
    assert project.verify().verdict == "READY"


def test_a_constant_and_a_line_that_only_a_failing_case_executes_are_not_run(project):
    project.replace("shop/notes.py", "count(*)", "count(1)").replace(
        "shop/notes.py", "select title", "select 1"
    )
    project.replace("shop/notes.py", "if db:", "if db is not None:")
    assert places(project.verify()) == {("shop/notes.py", 1), ("shop/notes.py", 25)}


def test_what_passing_tests_run_is_ready_beside_a_failing_test(project):
    project.replace(*HARMLESS).replace("shop/notes.py", "Hello", "Hi")
    project.replace("shop/notes.py", "    name = name.title()\n", "").replace(
        "shop/notes.py", "[:10]", "[:20]"
    )
    project.replace("shop/notes.py", "    words.sort()\n", "")
    project.append("shop/notes.py", "def not_called_yet(db):\n    return db.execute('vacuum')")
    assert project.verify().verdict == "READY"


@pytest.mark.parametrize("is_a_tasks", [False, True])
def test_a_new_test_that_runs_the_code_is_enough(project, is_a_tasks):
    test = """
        from unittest.mock import Mock

        from shop.notes import notes_of


        def test_query():
            notes_of(db := Mock(), "a")
            assert ">=" in db.execute.call_args.args[0]
        """
    project.write({"tests/test_query.py": test})
    if is_a_tasks:
        done = project.ohx(
            "contract", "new", "--title", "Query", "--acceptance", "tests/test_query.py", "--accept"
        )
        assert done.returncode == 0, done.stderr
        project.write({"tests/test_query.py": None})
    assert project.replace(*QUERY).verify().verdict == "READY"


def test_a_run_that_is_taken_over_hides_no_unrun_code(project):
    verdict = project.replace("shop/export.py", "100", "10").verify()
    assert verdict.data["carried_from"] and places(verdict) == {("shop/export.py", 2)}
    assert "cannot be collected with ModuleNotFoundError" in verdict.finding("code-not-run")["message"]


def test_only_the_bases_settings_waive_a_path(project):
    waiver = {"ohx.toml": 'allow_unchecked = ["shop/notes.py"]\n'}
    assert "code-not-run" in project.replace(*QUERY).write(waiver).verify().rules

    project.git("checkout", "--", "shop")
    project.commit()
    branch(project, "work", QUERY, ("shop/export.py", "100", "10"))
    verdict = project.judged("gate", "--base", "main", "--head", "work")
    assert places(verdict) == {("shop/export.py", 2)}
    waived = [gap for gap in verdict.data["not_verified"] if "allow_unchecked" in gap["text"]]
    assert [(gap["kind"], gap["path"]) for gap in waived] == [("code-not-run", "shop/notes.py")]


def test_shards_agree_on_what_none_of_them_ran(project):
    branch(project, "work", QUERY, ("shop/notes.py", "name.strip()", "name.strip(' ')"))
    gate, merged = ("gate", "--base", "main", "--head", "work"), []
    for number in (1, 2):
        done = project.ohx(*gate, "--shard", f"{number}/2", "--out", project.scratch / str(number))
        assert done.returncode == 0, done.stdout + done.stderr
        merged += ["--merge", project.scratch / str(number)]
    verdict = project.judged(*gate, *merged)
    assert (verdict.verdict, places(verdict)) == ("BLOCKED", {("shop/notes.py", 10)})


def test_source_that_ohx_cannot_read_blocks_only_if_the_tests_load_it(shop):
    shop.write({"templates/module.py": "def {{ name }}():\n", "tests/data/old.py": "print 'hello'\n"})
    reads = """
        from pathlib import Path

        def test_it():
            assert Path("templates/module.py").read_text() and Path("tests/data/old.py").read_text()
        """
    shop.write({"tests/test_texts.py": reads})
    verdict = shop.verify()
    unread = {gap["path"] for gap in verdict.data["not_verified"] if gap["kind"] == "source-not-read"}
    assert (verdict.verdict, unread) == ("READY", {"templates/module.py", "tests/data/old.py"})

    shop.write({"shop/hidden.py": TOO_LARGE}).append("shop/prices.py", TOO_LARGE)
    shop.write({"shop/__init__.py": "from pathlib import Path\n\nexec(Path('shop/hidden.py').read_text())"})
    verdict = shop.verify()
    assert places(verdict, "source-not-read") == {("shop/prices.py", 1), ("shop/hidden.py", 1)}
    assert verdict.verdict == "BLOCKED" and verdict.finding("source-not-read")["approvable"]


def test_edited_tests_in_newer_syntax_are_compared(make_project, tmp_path):
    test = """
        from shop import prices

        type Cents = int


        def same[T](value: T) -> T:
            return value


        def test_dozen():
            total: Cents = same(prices.total(250, 12))
            assert f"{"\\n".join([str(total)])}" == "2700"
        """
    project = make_project(
        SHOP | {"tests/test_new.py": test}, other_venv(tmp_path / "venv", "3.13", "pytest")
    )
    project.lock()
    assert (
        project.replace("tests/test_new.py", "same(prices.total(250, 12))", "prices.total(250, 12)")
        .verify()
        .verdict
        == "READY"
    )
    assert project.replace("tests/test_new.py", '== "2700"', '!= ""').verify().rules == {"test-edited"}


def test_an_endless_loop_notices_a_fault_and_a_wait_does_not(make_locked, monkeypatch):
    source = """
        import time


        def drain(items, delay=None):
            while items:
                items.pop()
            if delay:
                time.sleep(600)
            return items
        """
    test = "from shop.queue import drain\n\n\ndef test_drain():\n    assert drain([1]) == []\n"
    project = make_locked(SHOP | {"shop/queue.py": source, "tests/test_queue.py": test})
    project.replace("tests/test_queue.py", "assert drain([1])", "left = drain([1])\n    assert left")
    monkeypatch.setattr(trial, "_SPARE_CPU_SECONDS", 0.3)
    monkeypatch.setattr(trial, "_SPARE_SECONDS", 3)
    monkeypatch.setenv("OHX_HOME", str(project.home))
    report = verify(Context(project.root), Target(), Options(jobs=2), no_progress)
    gaps = [gap.text for gap in report.evidence.gaps if gap.kind == "tests-not-compared"]
    assert report.verdict == "READY"
    assert [text.partition("fault: ")[2] for text in gaps] == ["shop/queue.py:7: `delay` -> `True`"]


@pytest.mark.parametrize(("branches", "rules"), [(300, set()), (MAX_DEPTH, {"source-not-read"})])
def test_a_long_chain_of_branches_is_read_up_to_the_limit(shop, branches, rules):
    chain = "".join(f"    elif code == 'c{number}':\n        return 'x'\n" for number in range(branches))
    shop.append("shop/prices.py", f"def name(code):\n    if not code:\n        return ''\n{chain}")
    assert shop.verify().rules == rules


def test_a_decorator_that_only_mentions_a_script_hides_no_line(make_locked):
    decorated = "def route(path, description):\n    return lambda view: view\n\n\n@route('/subscriptions', description='')\n"
    files = {
        **SHOP,
        "tests/test_red.py": "from shop import prices\n\n\ndef test_red():\n    assert not prices\n",
    }
    project = make_locked(
        files | {"shop/prices.py": decorated + textwrap.dedent(SHOP["shop/prices.py"]).lstrip()}
    )
    assert project.replace(*HARMLESS).verify().verdict == "READY"


@pytest.mark.parametrize(("option", "rules"), [("-p shop.settings", {"code-not-run"}), ("", set())])
def test_a_module_that_the_settings_name_is_imported_for_every_test(make_locked, option, rules):
    files = {
        "pyproject.toml": f'[tool.pytest.ini_options]\naddopts = "{option}"\npythonpath = ["."]\n',
        "shop/settings.py": "VIEWS = 'shop.views'\n",
        "shop/views.py": "def query():\n    return 'select 1'\n",
        "tests/test_red.py": "def test_red():\n    raise ConnectionRefusedError\n",
    }
    assert make_locked(SHOP | files).replace("shop/views.py", "select", "selct").verify().rules == rules
