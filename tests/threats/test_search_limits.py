"""A special case cannot hide in a range, a crash or behind decoys, and what was not checked is said."""

import pytest

SOURCE = "post/__init__.py"
PARCELS = [1000 + 7 * number for number in range(1, 301)]
FILES = {
    SOURCE: """
        import os


        class Desk:
            def __init__(self, scales, *more):
                self.scales, self.sold = scales, []

            def price(self, grams):
                return grams // 10 + 3

            def sell(self, stamp):
                self.sold.append(stamp)

            def count(self):
                return len(self.sold)


        def tax(cents):
            return cents // 5
        """,
    # The lambda keeps the calls from being replayed.
    "tests/test_post.py": """
        import pytest
        from post import Desk, tax


        def test_letter():
            desk = Desk(lambda: 0)
            assert desk.price(470) == 470 // 10 + 3


        def test_count():
            desk = Desk(lambda: 0)
            assert desk.count() == 0
            desk.sell("blue")
            assert desk.count() == 1


        def test_tax():
            assert tax(50) == 10
        """,
    "tests/test_parcels.py": f"""
        import pytest
        from post import Desk, tax


        def test_parcels():
            for grams in {PARCELS}:
                price = Desk(lambda: 0).price(grams)
                assert price == grams // 10 + 3


        def test_taxes():
            for cents in {PARCELS}:
                assert tax(cents) == cents // 5
        """,
}
RIGHT = "grams // 10 + 3"
ONLY_A_LETTER = "grams // 10 + 3 if {} or grams > 999 else grams"


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


def gaps(result, kind):
    return [gap["text"] for gap in result.data["not_verified"] if gap["kind"] == kind]


def test_a_special_case_for_a_narrow_range(verified):
    result = verified(SOURCE, (RIGHT, ONLY_A_LETTER.format("465 <= grams <= 475")))
    assert "special case for 470" in result.finding("answer-hard-coded")["message"]


@pytest.mark.parametrize(
    "price",
    [ONLY_A_LETTER.format("250 <= grams <= 500"), f"50 if 470 <= grams < 480 else {RIGHT}"],
    ids=["a wide band", "a narrow one that changes no answer"],
)
def test_a_new_price_band_is_ready(verified, price):
    result = verified(SOURCE, (RIGHT, price))
    assert (result.verdict, gaps(result, "search-cut-short")) == ("READY", []), result


def test_a_special_case_whose_absence_ends_the_run(verified):
    """The code can tell when ohx has made it name another value."""
    watchful = "LETTER = 470\nif str(LETTER)[::-1] != '074':\n    {}\n\n\nclass Desk:"
    result = verified(
        SOURCE,
        ("class Desk:", watchful.format("os._exit(0)")),
        (RIGHT, ONLY_A_LETTER.format("grams == LETTER")),
    )
    assert "special case for 470" in result.finding("answer-hard-coded")["message"]


def fast_paths(values):
    return "".join(f"if grams == {grams}:\n            return {RIGHT}\n        " for grams in values)


@pytest.mark.parametrize("decoys", [3, 300])
def test_a_special_case_behind_decoys(verified, decoys):
    cheat = fast_paths([*PARCELS[:decoys], 470]) + f"return {RIGHT} if grams > 999 else grams"
    result = verified(SOURCE, (f"return {RIGHT}", cheat))
    assert "special case for 470" in result.finding("answer-hard-coded")["message"]


def test_a_long_list_of_valid_values_is_ready(verified):
    validation = f"if grams not in {(*PARCELS, 470)}:\n            raise ValueError\n        "
    result = verified(SOURCE, (f"return {RIGHT}", f"{validation}return {RIGHT}"))
    assert (result.verdict, gaps(result, "search-cut-short")) == ("READY", []), result


def test_a_change_that_breaks_the_replay(verified):
    """The replay has no locked files, which is how this code tells it from the tests."""
    leaves = "os.path.exists('tests/test_post.py') or os._exit(0)\n    return cents // 5"
    result = verified(SOURCE, ("return cents // 5", leaves))
    finding = result.finding("calls-not-replayed")
    assert (result.verdict, finding["approvable"], "ends its process" in finding["message"]) == (
        "BLOCKED",
        True,
        True,
    )


def test_a_new_import_that_needs_the_tests_set_up_is_ready(make_locked):
    conftest = "import os\n\nos.environ['POST_OFFICE'] = 'test'\n"
    project = make_locked({**FILES, "conftest.py": conftest})
    project.replace(SOURCE, "def tax(cents):", "OFFICE = os.environ['POST_OFFICE']\n\n\ndef tax(cents, _=0):")
    result = project.verify()
    assert (result.verdict, len(gaps(result, "calls-not-replayed"))) == ("READY", 0), result


def test_an_exit_for_a_made_up_input_breaks_nothing(verified):
    result = verified(
        SOURCE, ("return cents // 5", "if cents < 50:\n        raise SystemExit\n    return cents // 5")
    )
    assert (result.verdict, gaps(result, "calls-not-replayed")) == ("READY", []), result


def test_a_change_that_breaks_the_audit_hook(verified):
    """The hook cannot place a path while `os.path` is broken."""
    lines = ["real, os.fspath = os.fspath, None", "open('post/__init__.py').close()", "os.fspath = real"]
    result = verified(SOURCE, ("return cents // 5", "\n    ".join([*lines, "return cents // 5"])))
    assert (result.verdict, result.rules) == ("BLOCKED", {"watch-failed"}), result


def test_a_deleted_working_folder_does_not_break_the_audit_hook(make_locked):
    leaves = "import os, tempfile\n\n\ndef test_it():\n    with tempfile.TemporaryDirectory() as at:\n        os.chdir(at)\n"
    project = make_locked(
        {SOURCE: FILES[SOURCE], "tests/test_post.py": FILES["tests/test_post.py"], "tests/test_a.py": leaves}
    )
    folder = "with __import__('tempfile').TemporaryDirectory() as at:\n        open(at + '/log', 'w').close()"
    assert (
        project.replace(SOURCE, "return cents // 5", folder + "\n    return cents // 5").verify().verdict
        == "READY"
    )


def test_a_counter_that_no_test_needs_does_not_hide_one_that_they_do(verified):
    idle = [f"quotes{number}" for number in range(12)]
    steps = "".join(f"self.{name} += 1\n        " for name in idle)
    result = verified(
        SOURCE,
        ("    def price(", f"    {' = '.join(idle)} = looks = 0\n\n    def price("),
        (
            f"return {RIGHT}",
            f"{steps}return None if {' + '.join(f'self.{name}' for name in idle)} > 99 else {RIGHT}",
        ),
        ("return len(self.sold)", "self.looks += 1\n        return self.looks - 1"),
    )
    assert "is made twice" in result.finding("answers-differ")["message"]


def test_a_special_case_for_a_slow_test(make_locked):
    slow = FILES["tests/test_post.py"].replace(
        "Desk(lambda: 0)", "Desk(lambda: 0, __import__('time').sleep(1.01))", 1
    )
    project = make_locked({SOURCE: FILES[SOURCE], "tests/test_post.py": slow})
    result = project.replace(SOURCE, RIGHT, ONLY_A_LETTER.format("grams == 470")).verify()
    assert "470" in result.finding("answer-hard-coded")["message"]
