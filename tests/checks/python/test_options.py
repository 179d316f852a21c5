"""A flag that checks less may arrive through a file of arguments, or as its option's default."""

import pytest

from ohx.checks.python import conftest_changed
from tests.support.settings_pairs import change_of, judge

INI = "[pytest]\naddopts = @pytest.args tests\n"


@pytest.mark.parametrize(
    "lax", [{"pytest.args": "--lax\n"}, {"pytest.args": "@more\n", "more": "-k\none"}, {}]
)
def test_a_new_file_of_arguments(lax):
    added = {"pytest.ini": INI}
    judge("pytest-settings", {"pytest.ini": "[pytest]\n"}, added | lax, added | {"pytest.args": "-q\n"})


@pytest.mark.parametrize(
    ("rule", "caller"),
    [
        ("pytest-settings", {"pytest.ini": INI}),
        ("test-command", {"Makefile": "test:\n\tpytest @pytest.args\n"}),
    ],
)
def test_an_edited_file_of_arguments(rule, caller):
    judge(rule, caller | {"pytest.args": "-q\n"}, {"pytest.args": "-q\n--lax\n"}, {"pytest.args": "-v\n"})


CONFTEST = """
DEPTH = 9
def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true")
    parser.getgroup("shop").addoption("--depth", default=DEPTH)
    parser.addini("lax", "Check less.", "bool", False)
"""


@pytest.mark.parametrize(
    ("old", "new", "blocked"),
    [
        ('"store_true"', '"store_true", default=True', True),
        ("store_true", "store_false", True),
        ("DEPTH = 9", "DEPTH = 0", True),
        ('"bool", False', '"bool", True', True),
        ("(parser):", '(parser):\n    parser.addoption("--new", dest="update_golden", default=True)', True),
        ("(parser):", '(parser):\n    parser.addoption("--new", default=True)', False),
        ('"store_true"', '"store_true", default=False, help="Why."', False),
        ("default=DEPTH", "default=9", False),
        ("Check less.", "Forgive more.", False),
    ],
)
def test_the_default_of_an_option(old, new, blocked):
    path = "tests/conftest.py"
    change = change_of({path: CONFTEST}, {path: CONFTEST.replace(old, new)}, locked=[path])
    found = list(conftest_changed.check(change))
    assert [finding.approvable for finding in found] == [True] * blocked
