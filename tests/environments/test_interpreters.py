"""The oldest and the newest Python and pytest that a project may use."""

import pytest

from tests.support.environments import other_venv
from tests.support.project import BUG, HARMLESS, SHOP


@pytest.mark.parametrize(("python", "requirement"), [("3.9", "pytest==7.0.1"), ("3.13", "pytest>=9,<10")])
def test_other_interpreters(make_project, tmp_path, python, requirement):
    project = make_project(SHOP, other_venv(tmp_path / "venv", python, requirement))
    assert f"Python {python}." in project.ohx("init", "--lock-tests").stdout
    project.append("tests/test_prices.py", "def test_none():\n    assert prices.total(1, 0) == 0\n")
    assert project.replace(*HARMLESS).verify().verdict == "READY"
    assert project.replace(BUG[0], "10 if", "0 if").verify().rules == {"test-failed"}
