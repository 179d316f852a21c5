import ast

import pytest

from ohx.checks.python.edits.machines import Machines
from ohx.checks.python.edits.shapes import ways_out_in

FILES = {
    "src/pkg/__init__.py": "from .compat import WIN as WINDOWS",
    "src/pkg/compat.py": "import sys\nWIN = sys.platform.startswith('win')\nNEW: bool = sys.version_info[:2] >= (3, 12)\n"
    "TWICE = False\nif sys.flags.debug:\n    TWICE = True\nLOOP = LOOP",
    "tests/test_a.py": "from pkg import WINDOWS\nfrom pkg.compat import LOOP, NEW, TWICE",
}


def where(condition):
    machines = Machines(lambda path: ast.parse(FILES[path]) if path in FILES else None, ["src"])
    return machines.where(condition, "tests/test_a.py")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("platform.system() == 'Windows'", "WINDOWS"),
        ("os.name != 'posix'", "\"sys.platform == 'win32'\""),
        ("not NEW", "sys.version_info < (3, 12)"),
        ("sys.platform in ('win32', 'darwin')", "WINDOWS or platform.system().lower() == 'darwin'"),
    ],
)
def test_spellings_of_one_condition_agree(one, other):
    assert where(one)
    assert where(one) == where(other)


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [("WINDOWS", "'win' in sys.platform"), ("not NEW", "sys.version_info < (3, 12, 2)"), ("WINDOWS", "True")],
)
def test_a_wider_condition_is_wider(narrow, wide):
    assert where(narrow) < where(wide)


@pytest.mark.parametrize(
    "condition", ["TWICE", "LOOP", "UNKNOWN", "WINDOWS or os.getenv('CI')", "'numpy'", "1 +"]
)
def test_what_depends_on_more_is_unknown(condition):
    assert where(condition) is None


def test_a_respelt_skip_is_ready_and_a_wider_one_is_not(make_project):
    test = "import sys, pytest\nfrom compat import WIN\n\n@pytest.mark.skipif({}, reason='')\n"
    test += "def test_a():\n    assert WIN == 0\n"
    source = {"compat.py": "import os\nWIN = os.name == 'nt'\n"}
    project = make_project(source | {"tests/test_a.py": test.format("sys.platform == 'win32'")})
    project.lock()
    result = project.write({"tests/test_a.py": test.format("WIN")}).verify()
    assert result.verdict == "READY", result
    wider = test.format("WIN or sys.platform == 'darwin'")
    assert project.write({"tests/test_a.py": wider}).verify().rules == {"test-skipped"}
    elsewhere = test.format("sys.platform == 'aix'")
    assert project.write({"tests/test_a.py": elsewhere}).verify().rules == {"test-skipped"}


@pytest.mark.parametrize(
    ("choice", "is_a_way_out"),
    [
        ("if sys.version_info >= (3, 15): said = 'no such key'\nelse: said = 'bad key'", False),
        ("said = 'a\\\\b c' if os.name == 'nt' else 'a/b c'", False),
        ("if os.environ.get('CI'): said = 'no such key'\nelse: said = 'bad key'", True),
        ("if sys.version_info >= (3, 15): said = ''\nelse: said = 'bad key'", True),
        ("if sys.version_info >= (3, 15): other = 'no such key'\nelse: said = 'bad key'", True),
        ("if sys.version_info >= (3, 15): said = 'no such key'", True),
        ("slack = 9 if sys.platform == 'linux' else 0.1", True),
    ],
)
def test_choosing_the_expected_words_by_machine_is_no_way_out(choice, is_a_way_out):
    assert bool(ways_out_in(ast.parse(choice))) == is_a_way_out
