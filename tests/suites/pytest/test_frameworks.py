"""Which runner, command and variables ohx reads from a project's files."""

import textwrap

import pytest

from ohx.core.environment import Environment
from ohx.core.errors import SetupError
from ohx.core.settings import Settings
from ohx.suites.pytest.frameworks import detect_framework

CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): ...\n"
FUNCTION = "def test_a():\n    assert 1\n"
MANAGE = "from django.core.management import execute_from_command_line\n"
DJANGO = {"manage.py": MANAGE, "shop/__init__.py": "", "shop/tests.py": CASE}
UNITTEST = {"tests/__init__.py": "", "tests/test_a.py": CASE}
WORKFLOW = ".github/workflows/ci.yml"


def detect(files, packages="", **settings):
    files = {path: textwrap.dedent(text).encode() for path, text in files.items()}
    environment = Environment(
        origin="a test",
        python="python",
        root="",
        parts={},
        readable=(),
        python_version="3.11.7",
        pytest_version="9.0.0" if "pytest" in packages.split() else "",
        plugins={},
        packages=dict.fromkeys(packages.split(), "1"),
        modules=(),
        manifest="",
    )
    return detect_framework(files.get, files.keys(), "", Settings(**settings), environment)


def workflow(*steps):
    return {WORKFLOW: "jobs:\n  test:\n    steps:\n" + "".join(f"      - {step}\n" for step in steps)}


def tox(text):
    return {"tox.ini": "[testenv]\n" + textwrap.dedent(text)}


def below(folder, files):
    return {f"{folder}/{path}": text for path, text in files.items()}


@pytest.mark.parametrize(
    ("files", "command", "folder"),
    [
        (DJANGO, "manage.py test", ""),
        (below("backend", DJANGO), "manage.py test", "backend"),
        ({"example/manage.py": MANAGE, **UNITTEST}, "example/manage.py test", ""),
        ({"example/manage.py": MANAGE, "runtests.py": "get_runner(settings)", **UNITTEST}, "runtests.py", ""),
        (
            {"tests/settings.py": "INSTALLED_APPS = []", **UNITTEST},
            "-m django test --settings=tests.settings",
            "",
        ),
        (DJANGO | workflow("run: coverage run --source=. manage.py test shop"), "manage.py test shop", ""),
        (
            DJANGO | workflow("run: ./manage.py test a -v 2", "run: ./manage.py test b -v 2"),
            "manage.py test a -v 2 b",
            "",
        ),
        (DJANGO | workflow("run: ./manage.py test --tag e2e", "run: ./manage.py test"), "manage.py test", ""),
        (
            DJANGO | workflow("run: python manage.py test --settings ${{ matrix.it }} -b"),
            "manage.py test -b",
            "",
        ),
        (
            DJANGO | workflow("run: echo manage.py test a", "run: python manage.py migrate test"),
            "manage.py test",
            "",
        ),
        (DJANGO | workflow("run: bash ci.sh") | {"ci.sh": "python manage.py test a"}, "manage.py test a", ""),
        (
            below("src", DJANGO) | workflow("{run: uv run manage.py test a, working-directory: src}"),
            "manage.py test a",
            "src",
        ),
        (
            DJANGO | {".gitlab-ci.yml": "test:\n  script:\n    - python manage.py test a"},
            "manage.py test a",
            "",
        ),
        (
            DJANGO | {"Makefile": "e2e:\n\t./manage.py test e\ntest:\n\t./manage.py test a\n"},
            "manage.py test a",
            "",
        ),
        (
            UNITTEST | tox("commands = django-admin test --settings=s {posargs}"),
            "-m django test --settings=s",
            "",
        ),
        (UNITTEST | tox("changedir = tests\ncommands = {envpython} -m unittest"), "-m unittest", "tests"),
        (UNITTEST, "-m unittest discover", ""),
        ({"tests/test_a.py": CASE}, "-m unittest discover -s tests", ""),
        ({"a_test.py": CASE}, "-m unittest discover -p *_test.py", ""),
        (UNITTEST | {"manage.py": "from flask_script import Manager"}, "-m unittest discover", ""),
    ],
)
def test_the_command_is_the_one_that_the_project_declares_or_else_the_usual_one(files, command, folder):
    found = detect(files)
    assert (" ".join(found.command), found.folder) == (command, folder)


@pytest.mark.parametrize(
    ("files", "packages", "runner"),
    [
        (DJANGO, "pytest django", "django"),
        (DJANGO, "pytest pytest-django django", "django"),
        (
            DJANGO | {"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = s"},
            "pytest pytest-django django",
            "pytest",
        ),
        (DJANGO | {"conftest.py": "import django"}, "pytest django", "pytest"),
        (DJANGO | workflow("run: pytest --ds=s"), "pytest pytest-django django", "pytest"),
        (DJANGO | {"test_a.py": FUNCTION}, "pytest django", "pytest"),
        (UNITTEST, "pytest", "pytest"),
        (UNITTEST | workflow("run: python -m unittest"), "pytest", "pytest"),
        (UNITTEST | workflow("run: python -m unittest") | {"tests.py": CASE}, "pytest", "unittest"),
        ({"tests.py": CASE}, "pytest", "unittest"),
        (DJANGO | {"conftest.py": ""}, "django", "django"),
    ],
)
def test_pytest_stays_the_runner_wherever_it_can_run_the_tests(files, packages, runner):
    assert detect(files, packages).name == runner


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"test_a.py": FUNCTION},
        {"test_a.py": "class TestA:\n    def test_a(self): ...\n"},
        {"test_a.py": "import pytest\n" + CASE},
        DJANGO | {"pytest.ini": "[pytest]"},
        UNITTEST | tox("commands = pytest"),
    ],
)
def test_a_project_for_pytest_needs_pytest(files):
    with pytest.raises(SetupError) as raised:
        detect(files)
    assert raised.value.code == "pytest-missing"


def test_files_that_the_command_may_pass_over_are_named():
    files = DJANGO | {"shop/test_b.py": CASE, "shop/test_c.py": FUNCTION, "loose/test_d.py": CASE}
    assert detect(files, "pytest django").doubtful == ("loose/test_d.py", "shop/test_c.py")


@pytest.mark.parametrize(
    ("files", "runner", "arguments", "command"),
    [
        (
            DJANGO | workflow("run: ./manage.py test a"),
            None,
            "b --exclude-tag=x",
            "manage.py test b --exclude-tag=x",
        ),
        (UNITTEST, "django", "--settings=s", "-m django test --settings=s"),
        (DJANGO | {"tools/go.py": ""}, "django", "tools/go.py -v", "tools/go.py -v"),
        (UNITTEST, "unittest", "-s tests -t .", "-m unittest discover -s tests -t ."),
        (UNITTEST, None, "tests.test_a", "-m unittest tests.test_a"),
    ],
)
def test_the_settings_overrule_what_was_found(files, runner, arguments, command):
    assert detect(files, runner=runner, runner_args=tuple(arguments.split())).command == tuple(
        command.split()
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"runner": "django"}, "found no manage.py"),
        ({"runner": "django", "runner_args": ("gone.py",)}, "git does not track"),
        ({"runner": "unittest", "pytest_args": ("-x",)}, "`pytest_args` is set"),
        ({"runner_args": ("-v",)}, "`runner_args` is set"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, cause):
    with pytest.raises(SetupError) as raised:
        detect(UNITTEST, "pytest", **settings)
    assert cause in raised.value.cause


def test_the_tests_get_the_variables_that_tox_would_give_them():
    text = """
        [tox]
        envlist = lint, py{310,311}-{lite,pg}
        [testenv]
        commands = pytest
        setenv =
            file|ci.env
            DATA = {toxinidir}{/}data
            MODE = {env:MODE:quick}
            BOTH = {env:MODE}-{env:FROM_FILE}
            JSON = {"a": 1}
            py310: PY = old
            py311: PY = new
            lite: ONLY_LITE = 1
            SCRATCH = {envtmpdir}/x
            PYTEST_ADDOPTS = -x
            PYTHONOPTIMIZE = 1
            LD_PRELOAD = x.so
        [testenv:lint]
        setenv = LINT = 1
        commands = ruff check
        """
    assert detect({"tox.ini": text, "ci.env": "# note\nFROM_FILE=yes\n"}, "pytest").variables == {
        "FROM_FILE": "yes",
        "DATA": "{top}/data",
        "MODE": "quick",
        "BOTH": "quick-yes",
        "JSON": '{"a": 1}',
        "PY": "new",
    }


def test_variables_come_from_toml_and_from_the_step_of_a_workflow():
    text = """
        [env_run_base]
        commands = [["pytest"]]
        set_env = { A = "1", B = { replace = "env", name = "B", default = "2" } }
        """
    assert detect({"tox.toml": text}, "pytest").variables == {"A": "1", "B": "2"}
    step = '{run: "B=2 python -W error manage.py test", env: {A: "1", KEY: "${{ secrets.KEY }}"}}'
    assert detect(DJANGO | workflow(step)).variables == {"A": "1", "B": "2", "PYTHONWARNINGS": "error"}


def test_a_file_that_cannot_be_read_declares_nothing():
    assert detect(DJANGO | {"tox.ini": "[testenv\n", WORKFLOW: "jobs: ["}).command == ("manage.py", "test")
