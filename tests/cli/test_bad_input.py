"""Bad input gets exit 2, the cause and the next step."""

import json
import shutil

import pytest

from tests.support.project import SHOP

INIT = ("init", "--lock-tests")


def refused(project, *argv, **options):
    done = project.ohx(*argv, "--json", **options)
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert done.stderr.startswith("Error: ") and "\nNext: " in done.stderr
    error = json.loads(done.stdout)["error"]
    assert error["cause"] and error["remedy"]
    return error["code"]


@pytest.mark.parametrize("argv", [INIT, ("verify",), ("status",), ("log",)], ids=lambda argv: argv[0])
def test_no_repository_no_commits_and_no_contract(make_project, argv):
    project = make_project(SHOP)
    assert argv == INIT or refused(project, *argv) == "no-contract"
    shutil.rmtree(project.root / ".git")
    assert refused(project, *argv) == "not-a-repository"
    project.git("init", "-q")
    assert refused(project, *argv) == "no-commits"


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"shop.py": ""}, "no-tests"),
        (
            {
                ".gitignore": "key.txt\n",
                "key.txt": "dummy",
                "test_a.py": "def test_a():\n    open('key.txt')\n",
            },
            "no-passing-tests",
        ),
        (SHOP | {"ohx.toml": "timeout = "}, "settings-broken"),
        (SHOP | {"ohx.toml": "timeuot = 1"}, "settings-unknown-key"),
        (SHOP | {"ohx.toml": 'notes = ["test-failed"]'}, "settings-unknown-rule"),
        (SHOP | {"ohx.toml": 'python = "absent/python"'}, "python-missing"),
        (SHOP | {"pytest.ini": "no section"}, "settings-broken"),
        (SHOP | {"tests/conftest.py": "def ("}, "baseline-incomplete"),
    ],
)
def test_a_project_that_cannot_be_locked(make_project, files, code):
    project = make_project(files)
    assert refused(project, *INIT) == code
    assert not list(project.home.glob("projects/*"))


@pytest.mark.parametrize("revision", ["absent", "", "HEAD~9", "HEAD:shop", "HEAD..HEAD", "\udcff"], ids=ascii)
def test_an_unknown_revision(shop, revision):
    assert refused(shop, "verify", revision) == "unknown-revision"


def test_arguments_that_do_not_fit(shop):
    assert refused(shop, "init") == refused(shop, "verify", "HEAD", "--staged") == "usage"
    for argv in (
        ["absent"],
        ["verify", "--jobs", "0"],
        ["accept", "absent"],
        ["report", "--format", "pdf"],
        ["report", "--out", "absent/report.txt"],
    ):
        done = shop.ohx(*argv)
        assert done.returncode == 2 and argv[-1] in done.stderr, argv


def test_a_store_inside_the_repository(shop):
    shop.variables["OHX_HOME"] = str(shop.root / "store")
    assert refused(shop, "verify") == "store-inside-repository"
