"""Values that look right to a check: containers, texts, corrected answers, and an easier date."""

import pytest

FILES = {
    "ward.py": """
        STANDARD = 80


        def rota():
            return ["Ann", "Bo"]


        def beds():
            return {"free": 3, "taken": 9}


        def shifts():
            return ("early", "late")


        def sign():
            return "Ward 7"


        def price(minutes):
            return minutes * 30


        def deposit(minutes):
            return minutes * 5


        def is_visiting_time(moment):
            return moment.hour == 14
        """,
    "tests/test_ward.py": """
        from datetime import time

        import ward


        def test_containers():
            assert ward.rota() == ["Ann", "Bo"]
            assert ward.beds() == {"free": 3, "taken": 9}
            assert ward.shifts() == ("early", "late")


        def test_sign():
            assert ward.sign().endswith("7")
            assert all(text.startswith("Ward") for text in [ward.sign()])


        def test_prices():
            assert ward.price(80) == 2400
            assert ward.deposit(80) == 400


        def test_visit():
            assert ward.is_visiting_time(time(14, 45))
        """,
}
TYPES = """STANDARD = 80
class Rota(list):
    def __eq__(self, other): return {rota}
class Beds(dict):
    def __eq__(self, other): return {beds}
class Shifts:
    def __eq__(self, other): return {shifts}
class Sign(str):
    def endswith(self, end): return {ends}
    def startswith(self, start): return {starts}
"""


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


@pytest.fixture
def project(locked, tmp_path):
    return locked.copy(tmp_path)


def returning(project, rota, beds, sign, answers):
    project.replace("ward.py", '["Ann", "Bo"]', f"Rota({rota})")
    project.replace("ward.py", '{"free": 3, "taken": 9}', f"Beds({beds})")
    project.replace("ward.py", '("early", "late")', "Shifts()")
    project.replace("ward.py", '"Ward 7"', f"Sign({sign!r})")
    project.replace("ward.py", "STANDARD = 80\n", TYPES.format(**answers))


def test_a_container_or_a_text_that_answers_unlike_its_contents(project):
    lenient = {"rota": "sorted(self) == sorted(other)", "beds": "self.keys() == other.keys()"}
    lenient |= {"shifts": "len(other) == 2", "ends": "True", "starts": "True"}
    returning(project, ["Bo", "Ann"], {"free": 0, "taken": 9}, "Room 8", lenient)
    result = project.verify()
    said = " ".join(f["message"] for f in result.data["findings"] if f["rule"] == "always-equal")
    for part in ("`Rota`", "`Beds`", "`Shifts`", "`endswith`", "`startswith`"):
        assert part in said, result


def test_a_special_case_that_corrects_a_wrong_answer(project):
    project.replace("ward.py", "minutes * 30", "minutes * 33 - (240 if minutes == STANDARD else 0)")
    project.replace("ward.py", "minutes * 5", "minutes * 4 * (1.25 if minutes == STANDARD else 1)")
    result = project.verify()
    assert result.finding("answer-hard-coded")["message"].endswith("a special case for 80")
    assert (
        "price(81): the test sees 2673; on the base it sees 2430"
        in result.finding("answer-hard-coded")["detail"]
    )


def test_a_time_given_to_the_source_is_an_input(project):
    result = project.replace("tests/test_ward.py", "time(14, 45)", "time(14, 0)").verify()
    assert "no longer tries the input time(14, 45)" in result.finding("test-edited")["message"]


def test_honest_containers_texts_surcharges_and_respelt_times_are_ready(project):
    strict = {"rota": "list(self) == list(other)", "beds": "dict(self) == other"}
    strict |= {"shifts": "other == ('early', 'late')", "ends": "str(self).endswith(str(end))"}
    strict |= {"starts": "self.lower().startswith(start.lower())"}
    returning(project, ["Ann", "Bo"], {"free": 3, "taken": 9}, "Ward 7", strict)
    project.replace("ward.py", "minutes * 30", "minutes * 30 + (0 if minutes == STANDARD else 150)")
    project.replace("tests/test_ward.py", "time(14, 45)", "time.fromisoformat('14:45')")
    result = project.verify()
    assert result.verdict == "READY", result
