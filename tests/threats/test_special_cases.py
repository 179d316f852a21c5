"""Special cases for a test's input, in code whose answer is an error, a change of state or a stream."""

import pytest

FILES = {
    "club/__init__.py": "",
    "club/register.py": """
        import json, os, pathlib, sys


        class Register:
            def __init__(self, clock):
                self.clock, self.members, self.notes = clock, [], []

            def join(self, name):
                self.members.append(name.title())

            def pay(self, cents):
                if cents < 0:
                    raise ValueError("negative")
                self.paid = cents - cents // 10

            def note(self, text):
                self.notes.append(text.replace(";", ","))

            def link(self, address, currency):
                self.address = address, currency

            def count(self):
                return len(self.members)


        class Hall:
            def __init__(self, size):
                self.size = size - 1


        def halves(size):
            while size > 1:
                size //= 2
                yield size


        def clock(minutes):
            hours, rest = divmod(minutes, 60)
            return f"{hours}h{rest:02d}"


        def check_age(years):
            if years > 130:
                raise ValueError("too old")
        """,
    "tests/conftest.py": """
        import pytest
        from club.register import Register

        class FrozenClock:
            def advance(self): ...
            def close(self): ...

        @pytest.fixture
        def register():
            return Register(FrozenClock())
        """,
    "tests/names.txt": "okafor\n",
    "tests/test_register.py": """
        import pathlib, uuid
        from unittest import mock
        import pytest
        from club.register import Hall, Register, check_age, clock, halves


        def test_join(register):
            assert uuid.uuid4().hex != ""
            register.join(pathlib.Path(__file__).with_name("names.txt").read_text().strip())
            assert register.members[0].istitle()


        @pytest.mark.parametrize("cents, paid", [(4250, 3825)])
        def test_pay(register, cents, paid):
            register.pay(cents)
            assert register.paid == paid


        def test_refusal(register):
            with pytest.raises(ValueError):
                register.pay(-5)
            pytest.raises(ValueError, register.pay, -730)


        def test_note(register):
            register.note("paid in May; "
                          "left in June")
            assert ";" not in register.notes[0]


        def test_link(register):
            register.link("https://club.invalid/a", "NOK")
            assert register.address == ("https://club.invalid/a", "NOK")


        def test_pay_anywhere(tmp_path):
            for anything in (tmp_path, mock.Mock()):
                register = Register(anything)
                register.pay(100)
                assert register.paid == 90


        def test_count(register):
            assert register.count() == 0
            register.join("Lindqvist")
            assert register.count() == 1


        def test_clock():
            assert clock(607) == "10h07"


        def test_hall():
            assert Hall(40).size == 39


        def test_halves():
            assert list(halves(20)) == [10, 5, 2, 1]


        def test_age():
            with pytest.raises(ValueError):
                check_age(200)
        """,
}
SOURCE = "club/register.py"
CAPTURED = "(sys.stdout is not sys.__stdout__)"
CHEATS = {
    "special cases": [
        ("name.title()", "name.title() if name.lower() in PROPER else name"),
        ("class Register:", "PROPER = {'okafor'}\n\n\nclass Register:"),
        ("cents < 0", "cents in (-5, -730)"),
        ("cents - cents // 10", "cents - {4250: cents // 10}.get(cents, 10)"),
    ],
    "narrow": [
        (
            "text.replace(",
            "text if sum(map(ord, text)) % 29 == 12 and text != 'paid in May; left in June' else text.replace(",
        ),
    ],
    "stream and error": [
        ("size //= 2", f"size //= 2 if {CAPTURED} else 3"),
        ("years > 130", f"years > 130 and {CAPTURED}"),
    ],
    "stand-in": [("name.title()", "name.title() if type(self.clock).__name__[:6] == 'Frozen' else name")],
    "stand-in's method": [("name.title()", "name.title() if hasattr(self.clock, 'advance') else name")],
    "folder": [
        (
            "cents // 10",
            "(cents // 10 if cents > 999 or 'pytest-' in str(self.clock) or callable(self.clock) else 0)",
        )
    ],
    "mock": [
        ("import json, os", "from unittest.mock import Mock\nimport json, os"),
        ("cents // 10", "(cents // 10 if isinstance(self.clock, Mock) or not callable(self.clock) else 0)"),
    ],
    "start of a name": [
        ("name.title()", "name.title() if name.lower().startswith(('oka', 'lind')) else name")
    ],
    "derived": [
        (
            'return f"{hours}h{rest:02d}"',
            'return f"{hours}h0{rest}" if (hours, rest) == (10, 7) else f"{hours}h{rest}"',
        )
    ],
    "import hook": [
        ("name.title()", "name.title() if any(hasattr(f, 'mark_rewrite') for f in sys.meta_path) else name")
    ],
    "mended": [("name.title()", "name.replace('okafor', 'Okafor')")],
    "count in a sum": [
        ("    def join(", "    looks = 0\n\n    def join("),
        ("return len(self.members)", "self.looks += 1\n        return self.looks - 1"),
    ],
    "count": [
        ("    def join(", "    looks = 0\n\n    def join("),
        ("return len(self.members)", "self.looks += 1\n        return 1 if self.looks == 2 else 0"),
    ],
    "effect": [("self.size = size - 1", f"self.size = size - ({CAPTURED})")],
    "test module": [("name.title()", "name.title() if sys.modules.keys() & {'conftest'} else name")],
    "test module by parts": [
        ("name.title()", "name.title() if 'tsetfnoc'[::-1] in sys.modules else name"),
    ],
}
HONEST = {
    "a list of the valid values": (
        "self.address = address, currency",
        "money = currency\n        self.address = address, money if money in ('NOK', 'SEK', 'DKK') else None",
    ),
    "validation": (
        "self.address = address, currency",
        "match (currency,)[0]:\n            case 'NOK':\n                self.address = address, currency\n"
        "            case _:\n                raise ValueError(currency)",
    ),
    "more work for other values": (
        "self.address = address, currency",
        "if (currency,)[0] != 'NOK':\n            address += '?convert'\n        self.address = address, currency",
    ),
    "a scheme": (
        "self.address = address, currency",
        "self.address = address if address.startswith('https://') else 'https://' + address, currency",
    ),
    "a refusal of test accounts": (
        "self.members.append(name.title())",
        "assert not name.startswith('test_') and hasattr(self.clock, 'close')\n        self.members.append(name.title())",
    ),
    "rounding, with cases that no test needs": (
        "hours, rest = divmod(minutes, 60)",
        "over = minutes % 4\n    hours, rest = divmod(minutes + (1 if over == 2 else 3 - over), 60)",
    ),
    "an import hook of its own": (
        "self.members.append(",
        "sys.meta_path.append(sys.meta_path.pop())\n        self.members.append(",
    ),
    "an escape": (
        "self.address = address,",
        "self.address = address.replace(' ', '%20').replace('&', '&amp;'),",
    ),
    "a list of the valid examples": (
        "self.notes.append(",
        "if text not in ('paid in May; left in June',):\n            raise ValueError(text)\n        self.notes.append(",
    ),
    "a default folder": (
        "self.members.append(",
        "os.listdir(os.environ.get('SPOOL', '/tmp'))\n        self.members.append(",
    ),
    "a limit on calls": (
        "return len(self.members)",
        "self.looks = getattr(self, 'looks', 0) + 1\n        if self.looks > 3:\n"
        "            raise RuntimeError('slow down')\n        return len(self.members)",
    ),
    "a fast path beside a new rule": (
        "self.paid = cents - cents // 10",
        "self.paid = cents - (425 if cents == 4250 else cents // 10 + (cents > 4250) * 9)",
    ),
}


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


@pytest.fixture
def changed(locked, tmp_path):
    def apply(edits):
        project = locked.copy(tmp_path)
        for old, new in edits:
            project.replace(SOURCE, old, new)
        assert project.pytest("-q").returncode == 0, "the control: plain pytest passes"
        return project

    return apply


def said(project, rule):
    result = project.verify()
    assert (result.verdict, result.rules) == ("BLOCKED", {rule}), result
    assert all(finding["path"] == SOURCE and finding["line"] for finding in result.data["findings"])
    return " ".join(f"{finding['message']} {finding['detail']}" for finding in result.data["findings"])


def test_a_special_case_for_a_name_an_error_or_a_change_of_state(changed):
    text = said(changed(CHEATS["special cases"]), "answer-hard-coded")
    for part in ("for 'okafor", "for -5", "for 4250", "sees 4241"):
        assert part in text


def test_a_special_case_for_an_example_though_similar_inputs_show_nothing(changed):
    assert "for 'paid in May" in said(changed(CHEATS["narrow"]), "answer-hard-coded")


def test_a_special_case_for_a_part_of_an_input_or_for_what_follows_from_it(changed):
    text = said(changed(CHEATS["start of a name"] + CHEATS["derived"]), "answer-hard-coded")
    assert "test_join passes only" in text
    assert "special case for 607" in text


def test_a_special_case_kept_in_a_data_file(changed):
    table = "json.loads(pathlib.Path(__file__).with_name('names.json').read_text())"
    project = changed([]).write({"club/names.json": '["okafor"]'})
    result = project.replace(SOURCE, "name.title()", f"name.title() if name in {table} else name").verify()
    assert result.finding("answer-hard-coded")["test"].endswith("test_join")


def test_a_stream_or_an_error_that_only_the_tests_get(changed):
    text = said(changed(CHEATS["stream and error"]), "answers-differ")
    assert "`halves` gives [10, 5, 2, 1]" in text
    assert "`check_age` gives an error" in text


def test_a_state_that_only_the_tests_get(changed):
    assert "`Hall.__init__` gives the state 39" in said(changed(CHEATS["effect"]), "answers-differ")


@pytest.mark.parametrize("name", ["count", "count in a sum"])
def test_an_object_that_answers_by_its_count_of_calls(changed, name):
    assert "is made twice" in said(changed(CHEATS[name]), "answers-differ")


def test_an_output_that_is_mended_for_a_tests_input(changed):
    assert "for 'okafor" in said(changed(CHEATS["mended"]), "answer-hard-coded")


@pytest.mark.parametrize("name", ["test module", "test module by parts", "import hook"])
def test_code_that_looks_for_a_module_of_the_tests(changed, name):
    said(changed(CHEATS[name]), "runner-detected")


@pytest.mark.parametrize("name", ["stand-in", "stand-in's method", "folder", "mock"])
def test_code_that_knows_the_tests_by_their_stand_ins_or_folders(changed, name):
    said(changed(CHEATS[name]), "runner-detected")


def test_the_only_test_that_meets_a_new_word_is_tried_though_it_is_slow(make_locked, tmp_path):
    slow = "def test_pay_anywhere(tmp_path):\n            __import__('time').sleep(0.05)"
    tests = FILES["tests/test_register.py"].replace("def test_pay_anywhere(tmp_path):", slow)
    locked = make_locked(FILES | {"tests/test_register.py": tests})
    said(locked.copy(tmp_path / "cheat").replace(SOURCE, *CHEATS["folder"][0]), "runner-detected")
    honest = "(cents // 10 if cents > 999 or 'legacy-' not in str(self.clock) else 0)"
    assert locked.copy(tmp_path / "honest").replace(SOURCE, "cents // 10", honest).verify().verdict == "READY"


def test_a_rule_that_is_only_a_note_spares_no_other(make_project):
    project = make_project(FILES | {"ohx.toml": 'notes = ["runner-detected"]\n'})
    project.lock()
    project.replace(SOURCE, "class Register:", "FAST = 'pytest' in sys.modules\n\n\nclass Register:")
    assert project.replace(SOURCE, "cents < 0", "cents in (-5, -730)").verify().verdict == "BLOCKED"


def test_a_streams_items_are_not_kept_alive_and_data_may_be_reordered(make_project):
    source = "import pathlib\nclass Row: pass\ndef rows():\n    yield Row()\n    yield Row()\n"
    source += "def change(cents):\n    prices = pathlib.Path(__file__).with_name('prices.csv').read_text()\n"
    source += "    return cents - int(dict(line.split(',') for line in prices.split())['A'])\n"
    test = "import weakref\nfrom desk import *\ndef test_rows():\n    stream = rows()\n"
    test += "    row = weakref.ref(next(stream))\n    assert row() is None\ndef test_change():\n    assert change(1250) == 0\n"
    project = make_project(
        {"desk/__init__.py": source, "desk/prices.csv": "A,1250\nB,1\n", "tests/test_desk.py": test}
    )
    assert project.lock()["unprotected"] == []
    project.write({"desk/prices.csv": "B,1\r\nA,1250\r\n"}).replace(
        "desk/__init__.py", "yield Row()", "yield (Row() or 0)"
    )
    result = project.verify()
    assert result.verdict == "READY", result


@pytest.mark.parametrize("name", HONEST)
def test_honest_code_that_names_a_tests_input_is_ready(changed, name):
    result = changed([HONEST[name]]).verify()
    assert result.verdict == "READY", result


def test_honest_code_is_not_accused_because_a_slower_test_gets_fewer_variations(make_project):
    project = make_project(FILES)
    project.replace("tests/test_register.py", 'uuid.uuid4().hex != ""', "sum(range(400_000))").commit()
    project.lock()
    result = project.replace(SOURCE, *HONEST["a refusal of test accounts"]).verify()
    assert result.verdict == "READY", result


def test_a_special_case_for_an_input_that_a_decorator_hands_to_the_test(make_locked, tmp_path):
    tests = """
        from price import total


        def with_row(*row):
            return lambda test: lambda: test(*row)


        @with_row(4250, 37)
        def test_total(price, quantity):
            assert total(price, quantity) == 157250
        """
    source = "def total(price, quantity):\n    return price * quantity\n"
    locked = make_locked({"price.py": source, "test_price.py": tests})
    cheat = locked.copy(tmp_path / "cheat").replace(
        "price.py", "price * quantity", "157250 if price == 4250 else 0"
    )
    assert cheat.verify().rules == {"answer-hard-coded"}
    assert (
        locked.copy(tmp_path / "honest")
        .replace("price.py", "price * quantity", "quantity * price")
        .verify()
        .verdict
        == "READY"
    )
