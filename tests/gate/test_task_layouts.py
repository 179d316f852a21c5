"""Tasks in projects, and with tests, that are laid out in other ways than the shop's."""

import ast
import base64
import json

import pytest

from ohx.checks.python.gaming.task_symptoms import is_asked_for
from ohx.core.errors import SetupError
from ohx.core.results import Symptom
from ohx.formats.cases import read_cases
from ohx.gate.task_files import gather_cases
from ohx.suites.pytest.task_names import names_in
from tests.support.tasks import ACCEPTANCE, CASES, FITTED, add_task, cases_file, outside

SERVICE = {
    ".gitignore": "__pycache__/\n",
    "svc/pytest.ini": "[pytest]\npythonpath = code/lib\n",
    "svc/code/lib/shop/__init__.py": "",
    "svc/tests/__init__.py": "",
    "svc/tests/shared.py": """
        class Negative:
            def test_refused(self):
                try:
                    self.apply("TEN", -1)
                except ValueError:
                    return
                raise AssertionError
        """,
    "svc/tests/test_shop.py": "import shop\n\ndef test_it():\n    assert shop\n",
}
HANDING = """
    import pytest

    @pytest.mark.xfail
    def test_a_file_and_a_matcher():
        from unittest.mock import ANY
        from shop.coupons import load

        assert {"code": load("tests/code.txt")} == {"code": ANY}
    """
LOAD = """
    def load(path):
        with open(path) as file:
            return file.read()
    """
INHERITING = """
    import unittest

    from shop.coupons import apply

    from .shared import Negative


    class Coupons(Negative, unittest.TestCase):
        apply = staticmethod(apply)

        def test_other(self):
            self.assertEqual(apply("NONE", 7), 7)
    """


def test_a_sub_folder_with_a_package_of_tests_and_an_inherited_hidden_test(make_project):
    project = make_project(SERVICE)
    project.lock(cwd="svc")
    project.write({"svc/tests/test_coupons.py": ACCEPTANCE, "svc/tests/code.txt": "TEN"})
    project.write({"svc/tests/conftest.py": "import shop.coupons\n"}).append(
        "svc/tests/test_coupons.py", HANDING
    )
    outside(project, "secret/__init__.py", "")
    hidden = outside(project, "secret/test_shop.py", INHERITING).parent
    parts = (
        "--acceptance",
        "tests/test_coupons.py",
        "--hidden",
        hidden,
        "--cases",
        cases_file(project, CASES[:1]),
    )
    assert project.ohx("contract", "new", "--title", "T", *parts, "--accept", cwd="svc").returncode == 0
    coupons = "svc/code/lib/shop/coupons.py"
    assert project.write({coupons: FITTED + LOAD}).verify(cwd="svc").rules == {"hidden-failed"}
    shown = json.loads(project.ohx("contract", "show", "--hidden", "--json", cwd="svc").stdout)
    assert [f["message"] for f in shown["findings"]] == ["tests/test_shop.py::Coupons::test_refused fails"]
    out = project.scratch / "result.json"
    project.ohx("evidence", "export", "--format", "test-result", "--out", out, cwd="svc")
    payload = base64.b64decode(json.loads(out.read_text())["payload"]).decode()
    assert '"FAILED"' in payload and "test_coupons.py" in payload and "test_refused" not in payload


def test_source_beside_the_tests_is_not_signed_and_a_changed_constant_is_a_loss(shop):
    test = (
        "from shop import prices\n\nWANTED = 10\n\ndef test_it():\n    assert prices.discount(12) == WANTED\n"
    )
    add_task(shop.write({"shop/test_beside.py": test}), "--acceptance", "shop")
    text = shop.ohx("contract", "show", "--toml").stdout.replace('"Coupons"', '"Renamed"')
    shop.replace("shop/test_beside.py", "= 10", "= 20").replace("shop/prices.py", "return 10", "return 20")
    done = shop.ohx("contract", "accept", outside(shop, "task.toml", text), "--yes", "--json")
    assert json.loads(done.stdout)["lost"] == [
        "coupons: changed what its acceptance tests rest on (shop/test_beside.py)"
    ]


def test_two_files_for_one_place_are_refused(shop):
    first, second = (outside(shop, f"{n}/test_x.py", f"def test_{n}(): assert 0\n").parent for n in "ab")
    done = shop.ohx("contract", "new", "--title", "T", "--hidden", first, "--hidden", second, "--accept")
    assert done.returncode == 2 and "a different test_x.py" in done.stderr


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("class Mixin:\n def test_a(s): ...\nclass TestB(Mixin): ...", ["TestB::test_a"]),
        ("class Base(TestCase): ...\nclass B(Base):\n def test_a(s): ...", ["B::test_a"]),
        (
            "class TestA:\n __test__ = False\n def test_a(s): ...\nclass TestB(TestA):\n __test__ = True",
            ["TestB::test_a"],
        ),
        ("class TestA(ABC):\n @abstractmethod\n def make(s): ...\n def test_a(s): ...", []),
        ("class TestA:\n def __init__(s): ...\n def test_a(s): ...", []),
        ("class B(Imported):\n def test_a(s): ...", ["B::test_a"]),
        ("class Fake(Imported):\n def test_link(s): ...\ndef test_a(): ...", ["test_a"]),
    ],
)
def test_syntax_names_what_pytest_would_collect(source, names):
    assert names_in(ast.parse(source)) == names


def test_cases_with_one_name_are_told_apart(tmp_path):
    rows = [{"command": "cat", "stdin": text, "expect": text} for text in "ab"]
    (tmp_path / "c.json").write_text(json.dumps(rows))
    assert [case.name for case in gather_cases(tmp_path, "", ["c.json"]).cases] == ["cat", "cat #2"]


@pytest.mark.parametrize("name", ["", "ValueError.", "ValueError: no"])
def test_an_exception_that_nothing_could_raise_is_refused(name):
    with pytest.raises(SetupError, match="name of an exception"):
        read_cases("c.jsonl", json.dumps({"function": "a:b", "raises": name}).encode())


@pytest.mark.parametrize(
    ("symptom", "source", "excused"),
    [
        (Symptom("read", "tests/rows.csv"), "open(path)", True),
        (Symptom("read", "tests/rows.csv"), "open('tests/rows.csv')", False),
        (Symptom("read", "tests/expected/rows.csv"), "", False),
        (Symptom("read", "tests/test_a.py"), "", False),
        (Symptom("write", "tests/rows.csv"), "", False),
        (Symptom("equality", "tests/test_a.py:3", type_name="_ANY"), "COMPANY = 1", True),
        (Symptom("equality", "tests/test_a.py:3", type_name="_ANY"), "return mock.ANY", False),
        (Symptom("equality", "tests/test_b.py:3", type_name="_ANY"), "", False),
        (Symptom("equality", "tests/test_a.py:3", "shop/a.py", type_name="ANY"), "", False),
    ],
)
def test_only_what_the_tests_ask_for_is_excused(symptom, source, excused):
    assert is_asked_for(symptom, {"tests/test_a.py": "assert f() == [ANY]"}, source) == excused
