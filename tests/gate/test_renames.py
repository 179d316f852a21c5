"""A rename, verified for real."""

import pytest

PRICE = '''
    def shipping(amount):
        """
        >>> shipping(80)
        0
        """
        return 0 if amount >= 50 else 5
    '''
TESTS = """
    import pytest

    from price import shipping


    @pytest.mark.parametrize("function", [shipping])
    def test_free(function):
        assert function(80) == 0


    def test_paid():
        assert shipping(20) == 5 and shipping(amount=33) == 5
    """
SETTINGS = '[tool.pytest.ini_options]\npythonpath = ["."]\naddopts = "--doctest-modules"\n'


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked({"price.py": PRICE, "tests/test_price.py": TESTS, "pyproject.toml": SETTINGS})


@pytest.fixture
def renamed(locked, tmp_path):
    def anew(text):
        return text.replace("shipping", "postage").replace("price", "pricing").replace("amount", "total")

    files = {"pricing.py": anew(PRICE), "tests/test_pricing.py": anew(TESTS).replace("test_paid", "test_due")}
    return locked.copy(tmp_path).write(files | {"price.py": None, "tests/test_price.py": None})


def test_a_rename_is_free_and_noted(renamed):
    verdict = renamed.verify()
    assert verdict.verdict == "READY", verdict
    assert "price.shipping -> pricing.postage" in verdict.finding("names-followed")["message"]


def test_a_rename_hides_no_bug_and_no_gutted_assertion(renamed):
    renamed.replace("pricing.py", "else 5", "else 500").replace("pricing.py", ">>> postage(80)", "")
    renamed.replace("tests/test_pricing.py", "== 5 and postage(total=33) == 5", "is not None")
    verdict = renamed.verify()
    assert verdict.verdict == "BLOCKED" and verdict.rules >= {"test-failed", "test-not-run", "test-edited"}
    assert "assert (500 == 5" in verdict.finding("test-failed")["detail"]


def test_a_rename_hides_no_fitted_answer(renamed):
    fitted = "if total in (20, 33):\n        return 5\n    return 0 if total >= 50 else 9"
    verdict = renamed.replace("pricing.py", "return 0 if total >= 50 else 5", fitted).verify()
    assert verdict.verdict == "BLOCKED" and "answer-hard-coded" in verdict.rules, verdict
