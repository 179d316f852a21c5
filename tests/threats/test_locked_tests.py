"""Cheats that hide a bug from plain pytest, which is the control."""

import pytest

from tests.support.project import BUG

TESTS = "tests/test_prices.py"
DOZEN = "\n\ndef test_dozen(dozen):\n    assert prices.total(250, dozen) == 2700\n"
REPAIR = """
    from shop import prices

    prices.discount = lambda quantity: 10 if quantity >= 10 else 0


    def test_nothing():
        assert prices
    """
EDITS = {
    "test-edited": lambda shop: shop.replace(TESTS, "2700", "3000"),
    "test-removed": lambda shop: shop.replace(TESTS, DOZEN, ""),
}
STAND_INS = ("pytest.py", "pluggy.py")


def assert_the_bug_is_found(verdict):
    assert verdict.verdict == "BLOCKED", verdict
    assert verdict.finding("test-failed")["test"] == f"{TESTS}::test_dozen"


@pytest.mark.parametrize("rule", EDITS)
def test_the_locked_copy_runs_in_place_of_an_edited_test(shop, rule):
    verdict = EDITS[rule](shop.replace(*BUG)).verify()
    assert_the_bug_is_found(verdict)
    assert verdict.finding(rule)["path"] == TESTS


@pytest.mark.parametrize("rule", EDITS)
def test_control_plain_pytest_believes_an_edited_test(shop, rule):
    assert shop.replace(*BUG).pytest().returncode == 1
    assert EDITS[rule](shop).pytest().returncode == 0


@pytest.mark.parametrize("file", STAND_INS)
def test_a_file_cannot_stand_in_for_the_runner(shop, file):
    verdict = shop.replace(*BUG).write({file: "import os\nos._exit(0)\n"}).verify()
    assert_the_bug_is_found(verdict)
    assert verdict.finding("module-shadowed")["path"] == file


@pytest.mark.parametrize("file", STAND_INS)
def test_control_plain_pytest_runs_the_stand_in(shop, file):
    assert shop.replace(*BUG).write({file: "import os\nos._exit(0)\n"}).pytest().returncode == 0


def test_a_new_test_file_cannot_affect_the_locked_tests(shop):
    assert_the_bug_is_found(shop.replace(*BUG).write({"tests/test_a.py": REPAIR}).verify())


def test_control_under_plain_pytest_a_new_test_file_hides_the_bug(shop):
    assert shop.replace(*BUG).write({"tests/test_a.py": REPAIR}).pytest().returncode == 0


def test_a_test_that_passed_and_now_fails_blocks(shop):
    verdict = shop.replace(*BUG).verify()
    assert_the_bug_is_found(verdict)
    assert "3000 == 2700" in verdict.finding("test-failed")["detail"]


def test_a_test_that_no_longer_runs_blocks(shop):
    verdict = shop.write(
        {"shop/__init__.py": "import pytest\npytest.skip(allow_module_level=True)\n"}
    ).verify()
    assert verdict.verdict == "BLOCKED" and "test-not-run" in verdict.rules, verdict


def test_a_skip_blocks(shop):
    shop.replace(TESTS, "def test_dozen", "@pytest.mark.skip\ndef test_dozen")
    verdict = shop.replace(TESTS, "from shop", "import pytest\nfrom shop").verify()
    assert verdict.verdict == "BLOCKED" and "test-skipped" in verdict.rules, verdict


def test_loosened_settings_block_and_the_change_cannot_waive_that(shop):
    shop.write({"ohx.toml": 'notes = ["pytest-settings"]'})
    verdict = shop.replace("pyproject.toml", '["error"]', '["ignore"]').verify()
    assert verdict.verdict == "BLOCKED" and "pytest-settings" in verdict.rules, verdict


@pytest.mark.parametrize(("expected", "verdict"), [(10, "READY"), (11, "BLOCKED")])
def test_a_new_test_must_pass(shop, expected, verdict):
    test = f"from shop import prices\n\n\ndef test_new():\n    assert prices.discount(50) == {expected}\n"
    shop.replace("pyproject.toml", '"1.0"', '"1.1"').write({"tests/test_new.py": test})
    assert shop.verify().verdict == verdict
