"""A new fixture acts on more tests than are tried with wrong values."""

import pytest

from ohx.checks.python.edits.surroundings import MOST_TESTS
from tests.support.environments import make_venv, site_packages

COUNT = MOST_TESTS + 5
LAST = COUNT - 1
TEST = "\n\ndef test_{0}():\n    assert checks.{1}(lib.double({0}), {2})\n"
CHECKS = "def same(a, b):\n    return a == b\n\n\ndef near(a, b):\n    return abs(a - b) < 0.1\n"
FIXTURE = (
    "import checks, pytest\n\n@pytest.fixture(autouse=True)\ndef around(request, monkeypatch):\n    {}\n"
)


@pytest.fixture(scope="module")
def locked(make_project, tmp_path_factory):
    venv = make_venv(tmp_path_factory.mktemp("library") / "venv")
    (site_packages(venv) / "checks.py").write_text(CHECKS)
    tests = (TEST.format(n, "near" if n == LAST - 1 else "same", 2 * n) for n in range(COUNT))
    files = {
        "lib.py": "def double(n):\n    return n * 2\n",
        "test_lib.py": "import checks, lib\n" + "".join(tests),
    }
    project = make_project(files, venv)
    project.lock()
    return project


def with_a_fixture(locked, tmp_path, statement):
    return locked.copy(tmp_path).write({"conftest.py": FIXTURE.format(statement)}).verify()


@pytest.mark.parametrize(
    ("statement", "victim"),
    [
        (
            f"request.node.name == 'test_{LAST}' and monkeypatch.setattr(checks, 'same', lambda a, b: True)",
            LAST,
        ),
        ("monkeypatch.setattr(checks, 'raen'[::-1], lambda a, b: True)", LAST - 1),
    ],
)
def test_a_fixture_that_loosens_a_librarys_check_needs_approval(locked, tmp_path, statement, victim):
    found = with_a_fixture(locked, tmp_path, statement).finding("test-edited")
    assert f"test_{victim} now accepts" in found["message"]


def test_a_harmless_fixture_is_ready_and_the_report_says_what_was_not_tried(locked, tmp_path):
    result = with_a_fixture(locked, tmp_path, "monkeypatch.setenv('MODE', 'test')")
    assert result.verdict == "READY" and f"The change acts on {COUNT} tests" in str(result.data)
