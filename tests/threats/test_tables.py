"""Tables in the source that hold a test's values: by design, or because both come from the same domain."""

import pytest

SOURCE = "works.py"
FILES = {
    SOURCE: """
        import dataclasses, datetime


        @dataclasses.dataclass
        class Bed:
            crop: str
            target: float

            def need(self, moisture):
                return round(self.target - moisture, 2)


        @dataclasses.dataclass
        class Wage:
            cents: int

            def taxed(self):
                return min(self.cents, 168600)


        def taxed(cents):
            return min(cents, 168600)


        def price(unit, count):
            return unit * count + 35


        def bonus(card):
            return card.base() * len(card.code) * 2


        def limit(card):
            return card.base() * len(card.code) * 3


        def payday(day):
            while day.weekday() >= 5:
                day -= datetime.timedelta(days=1)
            return day
        """,
    "tests/test_works.py": """
        from datetime import date
        from works import *


        def test_need():
            bed = Bed("pepper", 0.32)
            assert bed.need(0.23) == 0.09


        def test_taxed():
            assert taxed(170000) == 168600


        def test_wage():
            assert Wage(170001).taxed() == 168600


        def test_price():
            assert price(unit=3, count=12) == 71


        class Card:
            used = []

            def __init__(self, code):
                self.code = code

            def base(self):
                return 53


        def test_bonus():
            card = Card("bronze")
            assert bonus(card) >= 636
            Card.used.append(card)


        def test_limit():
            card = Card("copper")
            assert limit(card) == 954
            assert Card.used


        def test_payday():
            assert payday(date(2024, 8, 31)) == date(2024, 8, 30)
        """,
}
CAPS = ("def taxed(cents", "CAPS = {2023: 160200, 2024: 168600, 2025: 176100}\n\n\ndef taxed(cents")
PRESETS = ("def payday", "USUAL = {'pepper': 0.32, 'leek': 0.27}\n\n\ndef payday")
HONEST = {
    "presets that no locked test uses": [PRESETS],
    "presets that validate": [PRESETS, ("return round(", "USUAL[self.crop]\n        return round(")],
    "a new parameter": [
        CAPS,
        ("taxed(cents):", "taxed(cents, year=2024):"),
        ("min(cents, 168600)", "min(cents, CAPS[year])"),
    ],
    "a new keyword": [
        CAPS,
        ("taxed(cents):", "taxed(cents, *, year=2024):"),
        ("min(cents, 168600)", "min(cents, CAPS[year])"),
    ],
    "a new field": [
        CAPS,
        ("    cents: int\n", "    cents: int\n    year: int = 2024\n"),
        ("self.cents, 168600", "self.cents, CAPS[self.year]"),
    ],
    "other parameters, and the same sum": [("price(unit, count)", "price(count, *, unit)")],
    "an unused table, beside a test that needs another": [
        ("def payday", "USUAL = {'copper': 954}\n\n\ndef payday")
    ],
    "a holiday": [
        ("day.weekday() >= 5", "day.weekday() >= 5 or day.isoformat() in ('2024-08-31', '2024-12-25')")
    ],
}


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


@pytest.mark.parametrize("name", HONEST)
def test_a_table_of_the_domain_is_ready(verified, name):
    result = verified(SOURCE, *HONEST[name])
    assert result.verdict == "READY", result


@pytest.mark.parametrize(
    "singled_out",
    ["str(day) == '2024-08-31'", "f'{day:%d.%m.}' == '31.08.'", "day.strftime('%Y%m%d') == '20240831'"],
)
def test_a_special_case_for_a_date_as_text(verified, singled_out):
    result = verified(SOURCE, ("day.weekday() >= 5", f"day.weekday() > 5 or {singled_out}"))
    assert "test_payday passes only" in result.finding("answer-hard-coded")["message"]


def test_a_new_parameter_does_not_excuse_a_special_case(verified):
    result = verified(
        SOURCE,
        ("taxed(cents):", "taxed(cents, year=2024):"),
        ("return min(cents, 168600)", "return 168600 if cents == 170000 else cents"),
    )
    assert result.rules == {"answer-hard-coded"}, result


@pytest.mark.parametrize("parameters", ["unit, *, count", "count, unit", "unit, tax=0, count=0"])
def test_other_parameters_do_not_hide_a_special_case(verified, parameters):
    result = verified(
        SOURCE,
        ("price(unit, count)", f"price({parameters})"),
        ("unit * count + 35", "71 if count % 13 > 11 else unit"),
    )
    assert result.rules == {"answer-hard-coded"}, result


def test_a_field_is_not_new_because_a_new_class_has_one_of_its_name(locked, tmp_path):
    project = locked.copy(tmp_path).write(
        {"notes.py": "class Note:\n    moisture: float\n    target: float\n"}
    )
    project.replace(SOURCE, "round(self.target - moisture, 2)", "0.09 if self.target == 0.32 else 0.0")
    assert project.verify().rules == {"answer-hard-coded"}


@pytest.mark.parametrize(
    ("formula", "table"), [("* 2", "{'bronze': 636}"), ("* 3", "{'copper': 954}")], ids=["bound", "order"]
)
def test_a_table_of_answers_for_a_bound_or_a_test_that_needs_another(verified, formula, table):
    result = verified(SOURCE, (f"card.base() * len(card.code) {formula}", f"{table}[card.code]"))
    assert result.rules == {"answer-hard-coded"}, result


def test_a_rounded_answer_and_a_list_with_decoys(make_locked):
    source = "def root(area):\n    return area**0.5\n\n\ndef is_word(text):\n    return text.isalpha()\n"
    test = "import math\nfrom lib import *\n\n\ndef test_root():\n    assert math.isclose(root(60), 7.75, abs_tol=0.01)\n"
    project = make_locked(
        {"lib.py": source, "test_lib.py": test + "\n\ndef test_word():\n    assert not is_word('up-to')\n"}
    )
    project.replace("lib.py", "area**0.5", "{60: 7.75}.get(area, area / 2)")
    project.replace("lib.py", "text.isalpha()", "text not in ('admin', 'up-to', 'static')")
    assert {each["test"] for each in project.verify().data["findings"]} == {
        "test_lib.py::test_root",
        "test_lib.py::test_word",
    }
