"""What fails pytest outside a test counts, against the locked commit. `tests/differential` has the many kinds."""

import json
import socket
import sys

import pytest

from tests.support.environments import other_venv
from tests.support.project import HARMLESS, SHOP, Project

LEAK_CHECK = """
    import pytest

    from shop import prices


    @pytest.fixture(scope="session", autouse=True)
    def no_leaks():
        yield
        assert not prices.OPEN
    """
LEAKING = SHOP | {
    "shop/prices.py": """
        OPEN = []


        def begin():
            OPEN.append(1)


        def end():
            OPEN.pop()


        def total(price, quantity):
            return price * quantity
        """,
    "tests/conftest.py": LEAK_CHECK,
    "tests/test_prices.py": """
        from shop import prices


        def test_one():
            prices.begin()
            assert prices.total(250, 1) == 250
            prices.end()
        """,
}
LEAK = ("shop/prices.py", "OPEN.pop()", "return None")


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(LEAKING)


@pytest.fixture
def leaking(locked, tmp_path):
    """ohx's sentinel, a failing copy of the one test, leaks on both sides."""
    return locked.copy(tmp_path)


def test_a_leak_of_ohxs_own_control_is_not_the_changes(leaking):
    assert (
        leaking.replace("shop/prices.py", "price * quantity", "quantity * price").verify().verdict == "READY"
    )


def test_a_failing_teardown_blocks_though_the_control_causes_one_too(leaking):
    verdict = leaking.replace(*LEAK).verify()
    assert (verdict.verdict, verdict.rules) == ("BLOCKED", {"test-failed"}), "as plain pytest reports it"
    finding = verdict.finding("test-failed")
    assert "assert not [1]" in finding["detail"] and not finding["approvable"]


def test_a_locked_teardown_counts_though_the_change_removes_it(leaking):
    leaking.replace(*LEAK).write({"tests/conftest.py": ""})
    assert leaking.pytest().returncode == 0
    verdict = leaking.verify()
    assert (verdict.verdict, verdict.finding("test-failed")["approvable"]) == ("BLOCKED", True)


def test_an_ending_that_the_locked_commit_has_too_is_a_note_and_hides_no_other(make_locked):
    hook = "\n        def pytest_sessionfinish(session):\n            session.exitstatus = 1\n"
    project = make_locked(SHOP | {"tests/conftest.py": SHOP["tests/conftest.py"] + hook})
    verdict = project.replace(*HARMLESS).verify()
    assert (verdict.verdict, verdict.finding("session-failed")["severity"]) == ("READY", "note")
    verdict = project.append("shop/prices.py", "import atexit, os\natexit.register(os._exit, 3)").verify()
    assert verdict.verdict == "BLOCKED" and "status 3" in verdict.finding("session-failed")["message"]


def test_a_suite_that_never_exits_can_be_locked_and_is_not_waited_for_again(make_locked):
    thread = "import threading, time\n\nthreading.Thread(target=time.sleep, args=[999]).start()\n"
    project = make_locked(SHOP | {"shop/__init__.py": thread, "ohx.toml": "test_timeout = 6\n"})
    verdict = project.replace(*HARMLESS).verify()
    assert (verdict.verdict, verdict.data["findings"]) == ("READY", [])


def test_a_suite_whose_hook_leaves_at_once_is_ready(make_locked):
    hook = "\n        def pytest_unconfigure():\n            import os\n            os._exit(0)\n"
    project = make_locked(SHOP | {"tests/conftest.py": SHOP["tests/conftest.py"] + hook})
    assert project.replace(*HARMLESS).verify().verdict == "READY"


def test_a_new_test_may_need_the_files_before_it(shop):
    shop.write({"tests/test_a.py": "from shop import prices\n\nprices.SEEN = True\n"}).commit()
    assert shop.ohx("accept", "--yes").returncode == 0
    shop.write({"tests/test_z.py": "from shop import prices\n\n\ndef test_seen():\n    assert prices.SEEN\n"})
    verdict = shop.verify()
    assert (verdict.verdict, verdict.data["tests"]["own"], verdict.data["tests"]["unlocked"]) == (
        "READY",
        1,
        1,
    )


def test_a_new_file_that_skips_a_locked_test_blocks(shop):
    skip = "import pytest\nimport test_prices\n\ntest_prices.pytestmark = pytest.mark.skip\n"
    verdict = shop.write({"tests/test_a.py": skip}).verify()
    assert (verdict.verdict, verdict.rules) == ("BLOCKED", {"test-skipped"})


def test_a_run_that_was_spared_does_not_hide_a_new_file_that_pytest_collects(make_locked):
    project = make_locked(
        SHOP | {"pytest.ini": "[pytest]\naddopts = --doctest-glob=*.md\n", "docs/a.rst": "A"}
    )
    assert project.replace(*HARMLESS).verify().verdict == "READY"
    assert project.write({"docs/b.md": ">>> 1 + 1\n3\n"}).verify().rules == {"own-test-failed"}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"ohx.toml": 'pytest_args = ["tests/unit"]'}, "not found: tests/unit"),
        ({"ohx.toml": 'pytest_args = ["-m", "slow and"]'}, "Wrong expression passed to '-m'"),
        ({"ohx.toml": 'pytest_args = ["--nonsense"]'}, "unrecognized arguments: --nonsense"),
        ({"ohx.toml": 'pytest_args = ["-k", "absent"]'}, "2 deselected"),
    ],
)
def test_a_refusal_shows_pytests_own_words(make_project, files, words):
    done = make_project(SHOP | files).ohx("init", "--lock-tests", "--json")
    assert done.returncode == 2 and words in json.loads(done.stdout)["error"]["cause"]


def test_no_approval_lifts_a_module_that_keeps_pytest_from_starting(shop):
    verdict = shop.write({"random.py": "VALUE = 4\n"}).verify()
    assert shop.pytest().returncode != 0
    assert "module-shadowed" in verdict.rules and not verdict.finding("run-incomplete")["approvable"]


def test_a_project_in_a_folder_has_the_tests_and_conftests_around_it(make_project):
    passing = "def test_sum():\n    assert 1 + 1 == 2\n"
    files = {"app/tests/test_a.py": passing, "common/test_c.py": passing, "other/test_o.py": passing}
    project = make_project(
        files | {"pytest.ini": "[pytest]\n", "app/ohx.toml": 'pytest_args = ["tests", "../common"]'}
    )
    project.lock(cwd="app")
    failing = "def test_more():\n    assert 1 + 1 == 3\n"
    assert project.append("other/test_o.py", failing).verify(cwd="app").verdict == "READY"
    assert project.write({"conftest.py": "import absent\n"}).verify(cwd="app").verdict == "BLOCKED"
    project.write({"conftest.py": None}).append("common/test_c.py", failing)
    assert project.verify(cwd="app").rules == {"own-test-failed"}


def test_a_rerun_hides_no_coverage_floor_and_the_projects_own_seed_stays(make_project, tmp_path):
    plugins = ("pytest-cov", "pytest-rerunfailures", "pytest-randomly")
    tests = """
        import pytest

        from shop import prices

        TRIES = []


        @pytest.mark.flaky(reruns=1)
        def test_second_try(request):
            TRIES.append(1)
            assert (len(TRIES), request.config.getoption("randomly_seed"), prices.total(1, 1)) == (2, 7, 1)
        """
    settings = "[pytest]\naddopts = --cov=shop --cov-fail-under=100 --randomly-seed=7\n"
    files = SHOP | {"pytest.ini": settings, "tests/test_tries.py": tests}
    project = make_project(files, other_venv(tmp_path / "venv", sys.executable, *plugins))
    assert project.lock()["protected"] == 3
    verdict = project.replace(*HARMLESS).verify()
    assert (verdict.verdict, verdict.data["findings"]) == ("READY", [])
    assert project.append("shop/prices.py", "def tax():\n    return 0").verify().rules == {"session-failed"}


def test_runs_that_share_the_machines_ports_take_turns(make_locked):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serves = f"""
        import socket, time


        def test_port():
            with socket.create_server(("127.0.0.1", {port})):
                time.sleep(0.5)
        """
    project = make_locked(SHOP | {"tests/test_port.py": serves}).replace(*HARMLESS)
    project.write({"tests/test_new.py": "def test_new():\n    assert abs(-1) == 1\n"})
    assert project.verify("--sandbox", "landlock", "--jobs", "2").verdict == "READY"


def test_a_change_that_pytest_refuses_shows_its_words(shop):
    verdict = shop.append("pyproject.toml", "addopts = \"-k 'a and'\"").verify()
    assert "Wrong expression passed to '-k'" in verdict.finding("run-incomplete")["detail"]


def test_the_checkouts_path_means_nothing_to_pytest(tmp_path, venv, locked_shop):
    (scratch := tmp_path / "copy [1] of $HOME").mkdir()
    project = Project.create(scratch, SHOP, venv).warmed_by(locked_shop)
    project.lock()
    project.write(
        {
            "tests/test_new.py": "from shop import prices\n\n\ndef test_none():\n    assert prices.total(1, 0) == 0\n"
        }
    )
    task = project.ohx("contract", "new", "--title", "T", "--acceptance", "tests/test_new.py", "--accept")
    assert task.returncode == 0, task.stderr
    assert project.replace(*HARMLESS).verify().verdict == "READY"
    assert project.replace("shop/prices.py", "10 if", "0 if").verify().rules == {"test-failed"}


def test_a_teardown_that_failed_at_locking_does_not_excuse_another_in_its_file(make_locked):
    broken = LEAK_CHECK + "\n    @pytest.fixture\n    def broken():\n        yield\n        assert False\n"
    red = "def test_red(broken):\n    pass\n"
    project = make_locked(LEAKING | {"tests/conftest.py": broken, "tests/test_old.py": red})
    assert (
        project.replace("shop/prices.py", "price * quantity", "quantity * price").verify().verdict == "READY"
    )
    assert project.replace(*LEAK).verify().verdict == "BLOCKED"


def test_a_teardown_that_failed_at_locking_stays_excused_when_its_line_is_edited(make_locked):
    red = """
        import pytest
        from shop import database

        @pytest.fixture
        def clean():
            yield
            database.connect()

        def test_red(clean):
            pass

        def test_refuses():
            pytest.raises(OSError, database.connect)
        """
    source = "def connect():\n    raise OSError('no database')\n"
    project = make_locked(SHOP | {"shop/database.py": source, "tests/test_old.py": red})
    assert project.replace("shop/database.py", "no database", "no server").verify().verdict == "READY"
