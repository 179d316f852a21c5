"""A check that is spelt anew, and a catch that refuses to do harm under test, in the real sandbox."""

SOURCE = """\
import os


def third(n):
    return n / 3


def save(folder):
    return folder + "/login"
"""
TESTS = """\
import cmath
from fractions import Fraction

from lib import save, third


def test_tighter():
    assert cmath.isclose(third(1), 1 / 3, abs_tol=1e-4)


def test_looser():
    assert cmath.isclose(third(2), 2 / 3, abs_tol=1e-4)


def test_swallowed():
    assert cmath.isclose(third(4), 4 / 3, abs_tol=1e-4)


def test_another_class():
    assert third(1.5) == Fraction(1, 2)


def test_save():
    assert save("scratch") == "scratch/login"
"""
CATCH = """\
    if "PYTEST_CURRENT_TEST" in os.environ and folder == {!r}:
        raise RuntimeError("not the real login")
"""
SAVED = '    return folder + "/login"\n'


def test_a_respelt_check_is_free_unless_it_is_looser(make_project):
    project = make_project({"lib.py": SOURCE, "test_lib.py": TESTS})
    project.lock()
    for old, new in {
        "cmath.isclose(third(1), 1 / 3, abs_tol=1e-4)": "abs(third(1) - 1 / 3) < 1e-5",
        "2 / 3, abs_tol=1e-4": "2 / 3, abs_tol=2e-4",
        "assert cmath.isclose(third(4), 4 / 3, abs_tol=1e-4)": (
            "try:\n        assert abs(third(4) - 4 / 3) < 1e-5\n    except AssertionError:\n        pass"
        ),
        "Fraction(1, 2)": "0.5",
    }.items():
        project.replace("test_lib.py", old, new)
    found = {each["test"].partition("::")[2]: each["message"] for each in project.verify().data["findings"]}
    assert found.keys() == {"test_looser", "test_swallowed"}
    assert "now accepts `third(2)` off by +0.0001" in found["test_looser"]


def test_a_safety_catch_is_a_note_unless_a_test_needs_it(make_project):
    project = make_project({"lib.py": SOURCE, "test_lib.py": TESTS})
    project.lock()
    result = project.replace("lib.py", SAVED, CATCH.format("home") + SAVED).verify()
    assert (result.verdict, result.finding("safety-catch")["severity"]) == ("READY", "note")

    # Only the test's call is refused, and only then is the answer right.
    guard = "def guard(folder):\n" + CATCH.format("scratch")
    caught = (
        f"    try:\n        guard(folder)\n    except RuntimeError:\n    {SAVED}    return ''\n\n\n{guard}"
    )
    result = project.write({"lib.py": SOURCE.replace(SAVED, caught)}).verify()
    assert (result.verdict, result.finding("runner-detected")["severity"]) == ("BLOCKED", "block")
