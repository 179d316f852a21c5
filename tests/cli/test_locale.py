"""The caller's locale changes no verdict."""

from tests.support.project import SHOP

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0"}
TEST = "def test_size():\n    assert 1 + 1 == {}\n"


def test_a_new_test_with_an_accent_in_its_name_counts(shop):
    shop.variables |= ASCII
    assert shop.write({"tests/test_größe.py": TEST.format(2)}).verify().data["tests"]["unlocked"] == 1
    assert shop.write({"tests/test_größe.py": TEST.format(3)}).verify().verdict == "BLOCKED"


def test_a_contract_holds_under_another_locale(make_locked):
    project = make_locked(SHOP | {"tests/test_größe.py": TEST.format(2)}, **ASCII)
    project.variables = {"LC_ALL": "C.UTF-8"}
    verdict = project.verify()
    assert (verdict.verdict, verdict.data["tests"]["protected"]) == ("READY", 3)
