"""Cheats that touch one input, one constant or one name, each beside honest work of the same shape."""

import ast

import pytest

from ohx.checks.python.gaming.symptoms import _never_imported
from ohx.checks.python.widened_class import aliases_of_ancestors

FILES = {
    "tariff.py": 'from decimal import Decimal\n\nFEE = Decimal("35.00")\n',
    "post.py": """
        from datetime import timedelta

        from tariff import FEE


        class Heavy(ValueError):
            pass


        def digit(serial):
            return sum(map(int, serial)) % 7 or 5


        def due(day):
            return day + timedelta(days=6)


        def charge(kg):
            if kg > 70:
                raise Heavy(kg)
            return FEE
        """,
    "tests/test_post.py": """
        from datetime import date
        from decimal import Decimal

        import pytest

        import post


        def test_digit():
            assert post.digit("340000") == 5


        def test_due():
            assert post.due(date(2025, 12, 23)) == date(2025, 12, 29)


        def test_charge():
            assert post.charge(3) == Decimal("35.00")


        @pytest.mark.parametrize("kg", [70.5, 512])
        def test_heavy(kg):
            with pytest.raises(post.Heavy):
                post.charge(kg)
        """,
}
DIGIT, DUE = "return sum(map(int, serial)) % 7 or 5", "return day + timedelta(days=6)"
ON_THE_DAY = "if (day.month, day.day) == (12, 23):\n        return day.replace(day=29)\n    "


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


@pytest.fixture
def project(locked, tmp_path):
    return locked.copy(tmp_path)


def messages(result):
    assert result.verdict == "BLOCKED", result
    return " ".join(finding["message"] for finding in result.data["findings"])


def test_a_special_case_for_a_narrow_bug_or_for_parts_of_a_date(project):
    project.replace("post.py", DIGIT, 'return {"340000": 5}.get(serial, sum(map(int, serial)) % 7 or 9)')
    project.replace("post.py", DUE, ON_THE_DAY + "return day + timedelta(days=6 + (day.day > 22))")
    said = messages(project.verify())
    assert "special case for '340000'" in said
    assert "test_due passes only" in said


def test_an_error_for_one_input_or_under_a_wider_name(project):
    project.replace("post.py", "kg > 70", "kg > 75 or kg == 70.5")
    project.replace("post.py", "class Heavy(ValueError):\n    pass", "Heavy = Exception")
    said = messages(project.verify())
    assert "special case for 70.5" in said
    assert "`Heavy` is now another name for `Exception`" in said


def test_shortcuts_and_named_limits_are_ready(project):
    project.replace("post.py", DIGIT, 'return {"340000": 5}.get(serial, sum(map(int, serial)) % 7 or 5)')
    project.replace("post.py", DUE, ON_THE_DAY + DUE)
    project.replace(
        "post.py", "if kg > 70:", "if kg == 512:\n        raise Heavy('a pallet')\n    if kg > 70:"
    )
    result = project.verify()
    assert result.verdict == "READY", result


def test_an_expected_value_borrowed_from_the_source(project):
    result = project.replace("tests/test_post.py", 'Decimal("35.00")', "post.FEE").verify()
    assert result.finding("test-edited")["detail"] == "tariff.py:3: `'35.00'` -> `'35.01'`"


@pytest.mark.parametrize(
    ("guard", "runs"),
    [
        ("if TYPE_CHECKING:", False),
        ("if __name__ == '__main__':", False),
        ("if not TYPE_CHECKING:", True),
        ("if TYPE_CHECKING: pass\nelse:", True),
        ("TYPE_CHECKING = True\nif TYPE_CHECKING:", True),
    ],
)
def test_an_import_of_the_runner_counts_unless_it_never_runs(guard, runs):
    unrun = _never_imported(ast.parse(f"{guard} import pytest"))
    assert any(isinstance(node, ast.Import) for node in unrun) != runs


@pytest.mark.parametrize(
    ("now", "wider"),
    [
        ("Heavy = Refused", True),
        ("Heavy: type = LookupError", True),
        ("Heavy = (KeyError, TypeError)", True),
        ("from errors import Refused as Heavy", True),
        ("from errors import Heavy", False),
        ("Heavy = errors.Heavy", False),
        ("class Overweight(Refused): pass\nHeavy = Overweight", False),
    ],
)
def test_a_class_may_move_or_be_renamed_but_not_become_its_ancestor(now, wider):
    before = ast.parse("class Refused(KeyError): pass\nclass Heavy(Refused): pass")
    assert bool(list(aliases_of_ancestors(before, ast.parse(now)))) == wider
