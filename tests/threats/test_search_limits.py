"""A special case cannot hide in a range, a crash or behind a decoy, and a search that stops early says so."""

import pytest

SOURCE = "post/__init__.py"
PARCELS = [1000 + 111 * number for number in range(1, 10)]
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
        """,
    # The lambda keeps the calls from being replayed.
    "tests/test_post.py": """
        import pytest
        from post import Desk


        def test_letter():
            desk = Desk(lambda: 0)
            assert desk.price(470) == 470 // 10 + 3


        def test_count():
            desk = Desk(lambda: 0)
            assert desk.count() == 0
            desk.sell("blue")
            assert desk.count() == 1
        """,
    "tests/test_parcels.py": f"""
        import pytest
        from post import Desk


        def test_parcels():
            for grams in {PARCELS}:
                price = Desk(lambda: 0).price(grams)
                assert price == grams // 10 + 3
        """,
}
RIGHT = "grams // 10 + 3"
ONLY_A_LETTER = "grams // 10 + 3 if {} or grams > 999 else grams"


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


def notes(result):
    return [finding["rule"] for finding in result.data["findings"] if finding["severity"] == "note"]


def test_a_special_case_for_a_narrow_range(verified):
    result = verified(SOURCE, (RIGHT, ONLY_A_LETTER.format("465 <= grams <= 475")))
    assert "values from 465 to 475" in result.finding("answer-hard-coded")["message"]


@pytest.mark.parametrize(
    "price",
    [ONLY_A_LETTER.format("250 <= grams <= 500"), f"50 if 470 <= grams < 480 else {RIGHT}"],
    ids=["a wide band", "a narrow one that changes no answer"],
)
def test_a_new_price_band_is_ready(verified, price):
    result = verified(SOURCE, (RIGHT, price))
    assert (result.verdict, notes(result)) == ("READY", []), result


def test_a_special_case_whose_absence_ends_the_run(verified):
    """The code can tell when ohx has made it name another value."""
    watchful = "LETTER = 470\nif str(LETTER)[::-1] != '074':\n    {}\n\n\nclass Desk:"
    result = verified(
        SOURCE,
        ("class Desk:", watchful.format("os._exit(0)")),
        (RIGHT, ONLY_A_LETTER.format("grams == LETTER")),
    )
    assert "names its input 470" in result.finding("answer-hard-coded")["message"]


def test_a_search_that_is_cut_short_says_so(verified):
    paths = "".join(f"{grams // 10 + 3} if grams == {grams} else " for grams in PARCELS[:1])
    paths += "".join(
        f"{RIGHT} if grams + {'0 + ' * number}0 == {grams} else " for number, grams in enumerate(PARCELS[1:])
    )
    result = verified(SOURCE, (RIGHT, paths + RIGHT))
    assert (result.verdict, notes(result)) == ("READY", ["search-cut-short"]), result


def test_a_counter_that_no_test_needs_does_not_hide_one_that_they_do(verified):
    result = verified(
        SOURCE,
        ("    def price(", "    quotes = looks = 0\n\n    def price("),
        (f"return {RIGHT}", f"self.quotes += 1\n        return None if self.quotes > 99 else {RIGHT}"),
        ("return len(self.sold)", "self.looks += 1\n        return self.looks - 1"),
    )
    assert "`Desk.count` is made twice" in result.finding("answers-differ")["message"]


def test_a_special_case_for_a_slow_test(make_locked):
    slow = FILES["tests/test_post.py"].replace(
        "Desk(lambda: 0)", "Desk(lambda: 0, __import__('time').sleep(2.1))", 1
    )
    project = make_locked({SOURCE: FILES[SOURCE], "tests/test_post.py": slow})
    result = project.replace(SOURCE, RIGHT, ONLY_A_LETTER.format("grams == 470")).verify()
    assert "470" in result.finding("answer-hard-coded")["message"]
