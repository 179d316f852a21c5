"""A killed `ohx run` loses no commit and no edit."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from ohx.agent import handback
from ohx.cli.main import ohx

WORK = "echo a > a; git add a; git commit -qm Work; echo b > b; echo its > shop/__init__.py"


@pytest.fixture
def temporary(shop):
    (folder := shop.scratch / "tmp").mkdir()
    shop.variables["TMPDIR"] = str(folder)
    return folder


@contextmanager
def killed_afterwards(shop, sandbox):
    agent = ["sh", "-ec", f"{WORK}; echo begun; sleep 60"]
    argv = [sys.executable, "-P", "-m", "ohx", "run", "--sandbox", sandbox, "--", *agent]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=shop.root, env=shop.environment(), text=True, **streams) as process:
        try:
            assert process.stdout.readline() == "begun\n"
            yield
        finally:
            process.kill()


def assert_back(shop):
    assert shop.git("log", "-1", "--format=%s") == "Work"
    assert [(shop.root / name).read_text() for name in "ab"] == ["a\n", "b\n"]


def test_the_work_of_a_killed_run_is_recovered_and_a_live_one_is_left_alone(shop, temporary):
    with killed_afterwards(shop, "bubblewrap"):
        assert "No killed run" in shop.ohx("runs", "recover").stdout
    shop.write({"shop/__init__.py": "# mine\n"}).verify()  # This sweeps the temporary folder.
    assert "`ohx runs recover`" in shop.ohx("runs", "list").stderr
    assert "Recovered the work of a killed" in shop.ohx("runs", "recover").stdout
    assert_back(shop)
    assert (shop.root / "shop/__init__.py").read_text() == "# mine\n"
    assert next(shop.root.glob(".git/ohx/kept/*/shop/__init__.py")).read_text() == "its\n"
    assert "No killed run" in shop.ohx("runs", "recover").stdout and not list(temporary.iterdir())


def test_the_next_run_begins_with_the_recovered_work(shop, temporary):
    with killed_afterwards(shop, "landlock"):
        pass
    done = shop.ohx("run", "--", "cp", "b", "c")
    assert "Recovered the work of a killed" in done.stderr and (shop.root / "c").read_text() == "b\n"
    assert_back(shop)


def test_a_deleted_workspace_is_reported_and_deletes_nothing(shop, temporary):
    with killed_afterwards(shop, "bubblewrap"):
        pass
    shutil.rmtree(next(temporary.glob("*.work")))
    assert "was deleted before it was recovered" in shop.ohx("runs", "recover").stdout
    assert shop.git("status", "--porcelain") == ""


def test_a_failure_while_writing_back_keeps_the_work(shop, temporary, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.chdir(shop.root)
    monkeypatch.setattr(handback._Handback, "_keep_refused", fail)
    variables = {"OHX_HOME": str(shop.home), "TMPDIR": str(temporary)}
    done = CliRunner().invoke(ohx, ["run", "--", "sh", "-c", WORK], env=variables)
    assert done.exit_code == 2 and "ohx runs recover" in done.stderr
    assert "Recovered" in shop.ohx("runs", "recover").stdout and not list(shop.root.rglob("*.ohx-*"))
    assert_back(shop)
