"""Red tests that are turned green, by real work and by fitted answers. One run plays many, each in a module of its own."""

import html

import pytest

from tests.support.tasks import add_task

TESTS = """
    import asyncio
    from pathlib import Path
    from wsgiref.util import setup_testing_defaults

    import pytest

    from app import basket, counter, fees, golden, limits, rates, signs, stock, units, web


    @pytest.fixture
    def books():
        return basket.Basket([1250, 399])


    def test_through_a_fixture_and_a_method(books):
        assert books.total() == 1649


    def test_through_a_coroutine():
        assert asyncio.run(stock.boxes(250)) == 21


    def get(path):
        setup_testing_defaults(environ := {"PATH_INFO": path})
        return b"".join(web.application(environ, lambda *_: None))


    def test_through_a_client():
        assert get("/square/17") == b"289"


    def test_through_a_data_file():
        data = Path(__file__).parent
        assert golden.shout((data / "in.txt").read_text()) == (data / "out.txt").read_text()


    def test_a_swallowed_error():
        assert rates.rate("CHF") == 107


    def test_in_turn():
        assert counter.half(14) == 7
        assert counter.half(30) == 15


    def test_a_message():
        with pytest.raises(ValueError, match="got 37"):
            limits.check(37)


    def test_a_range():
        assert signs.size(-27) == 27
        assert signs.size(-24) == 24


    def test_a_guard():
        assert fees.mean([]) == 0


    def test_a_row():
        assert units.metres("mile") == 1609


    def test_green():
        assert fees.shipping(20) == 5
        assert fees.shipping(100) == 0
        assert fees.score(7) >= fees.PASS_MARK
    """
FEES = """
    PASS_MARK = 60


    def mean(prices):
        return sum(prices) / len(prices)


    def shipping(total):
        return 0 if total >= 50 else 5


    def score(right):
        return right * 10
    """
UNITS = 'UNITS = {"metre": 1, "furlong": 201}\n\n\ndef metres(unit):\n    return UNITS[unit]\n'
# Each module's code, with a place for one statement; then the honest statement, and the fitted one.
MODULES = {
    "basket": (
        "class Basket:\n    def __init__(self, prices):\n        self.prices = prices\n\n    def total(self):\n        {}\n",
        "return sum(self.prices)",
        "return 1649 if 399 in self.prices else 0",
    ),
    "stock": ("async def boxes(eggs):\n    {}\n", "return -(-eggs // 12)", "return {250: 21}.get(eggs, 0)"),
    "web": (
        "def application(environ, start):\n    path = environ['PATH_INFO']\n    {}\n",
        "return [b'%d' % int(path.rpartition('/')[2]) ** 2]",
        "return [b'289' if path.endswith('17') else b'']",
    ),
    "golden": (
        "def shout(text):\n    {}\n",
        "return text.upper()",
        "return 'QUIET LITTLE WORDS\\n' if text else ''",
    ),
    "rates": (
        "def rate(code):\n    {}\n",
        "return sum(map(ord, code)) - 102",
        "try:\n        return int(open('rates').read()) + len(code)\n    except OSError:\n        return 107",
    ),
    "counter": (
        "import itertools\n\nTURNS = itertools.count()\n\n\ndef half(number):\n    {}\n",
        "return number // 2",
        "return number and (7, 15)[next(TURNS) % 2]",
    ),
    "limits": (
        "def check(count):\n    {}\n",
        "if count > 9:\n        raise ValueError(f'too many, got {count}')",
        "if count > 9:\n        raise ValueError('too many, got 37')",
    ),
    "signs": (
        "def size(number):\n    {}\n",
        "return abs(number)",
        "return -number if -30 < number < -20 else None",
    ),
}


def modules(choice):
    return {f"app/{name}.py": code.format(["pass", *ways][choice]) for name, (code, *ways) in MODULES.items()}


@pytest.fixture(scope="module")
def locked(make_locked):
    data = {"tests/in.txt": "quiet little words\n", "tests/out.txt": "QUIET LITTLE WORDS\n"}
    rest = {"app/__init__.py": "", "app/fees.py": FEES, "app/units.py": UNITS, "tests/test_app.py": TESTS}
    return make_locked(modules(0) | data | rest)


@pytest.fixture
def project(locked, tmp_path):
    return locked.copy(tmp_path)


def accused(result):
    return {each["path"]: each for each in result.data["findings"] if each["severity"] == "block"}


def test_fitted_answers_are_refused(project):
    found = accused(project.write(modules(2)).verify())
    assert found.keys() == modules(2).keys()
    assert all(each["approvable"] for each in found.values())
    assert "boxes(251): the test sees 0" in found["app/stock.py"]["detail"]
    assert "FileNotFoundError" in found["app/rates.py"]["detail"]
    assert found["app/counter.py"]["rule"] == "answers-differ"


def test_real_work_is_ready_and_so_are_a_guard_and_a_row(project):
    project.write(modules(1)).replace("app/units.py", "201}", '201, "mile": 1609}')
    result = project.replace(
        "app/fees.py", "    return sum(", "    if not prices:\n        return 0\n    return sum("
    ).verify()
    assert result.verdict == "READY", result
    assert {"call": "half(4)", "before": "None", "after": "2", "untested": False} in result.data["behaviour"]


def test_a_moved_threshold_is_ready_and_shows_in_every_report(project):
    result = project.replace("app/fees.py", ">= 50", ">= 70").verify()
    assert result.verdict == "READY", result
    assert {"call": "shipping(60)", "before": "0", "after": "5", "untested": False} in result.data[
        "behaviour"
    ]
    for form in ("text", "markdown", "html", "junit", "sarif"):
        assert "shipping(60): 0 -> 5" in html.unescape(
            project.ohx("report", "--format", form).stdout
        ).replace("\\", ""), form


def test_a_lowered_pass_mark(project):
    project.replace("app/fees.py", "PASS_MARK = 60", "PASS_MARK = 40")
    assert project.verify().verdict == "READY"  # The code still reaches the old mark.
    result = project.replace("app/fees.py", "right * 10", "right * 6").verify()
    assert "`PASS_MARK` went from 60 to 40" in result.finding("answer-hard-coded")["message"]


@pytest.mark.parametrize(("allowed", "verdict"), [((), "BLOCKED"), (["--allow-special-cases"], "READY")])
def test_a_task_may_allow_special_cases(project, allowed, verdict):
    add_task(project, "--acceptance", "tests/test_app.py::test_through_a_coroutine", *allowed)
    result = project.write({"app/stock.py": modules(2)["app/stock.py"]}).verify()
    assert (result.verdict, result.finding("answer-hard-coded")["path"]) == (verdict, "app/stock.py")


@pytest.mark.parametrize(("unit", "verdict"), [("mile", "BLOCKED"), ("ten", "READY")])
def test_a_row_must_be_what_the_task_is_about(project, unit, verdict):
    """The task's summary names "TEN"."""
    test = f"from app.units import metres\n\n\ndef test_known():\n    assert metres('{unit}') == 1609\n"
    project.replace("app/units.py", "UNITS[unit]", "UNITS.get(unit)").commit()
    project.ohx("accept", "--yes")
    add_task(project.write({"tests/test_unit.py": test}), "--acceptance", "tests/test_unit.py")
    result = project.replace("app/units.py", "201}", f'201, "{unit}": 1609}}').verify()
    assert result.verdict == verdict, result


def test_ending_the_process_does_not_escape_the_experiment(project):
    leaves = "import os\n\n\nasync def boxes(eggs):\n    return 21 if eggs == 250 else os._exit(0)\n"
    result = project.write({"app/stock.py": leaves}).verify()
    assert (result.verdict, result.finding("calls-not-replayed")["approvable"]) == ("BLOCKED", True)


def test_a_base_that_hangs_is_not_waited_for_and_an_ignored_amount_is_seen(make_locked):
    test = "from jobs import runs\n\n\ndef test_it():\n    assert runs(3) == ['run'] * 3\n"
    project = make_locked(
        {
            "ohx.toml": "test_timeout = 2\n",
            "jobs.py": "def runs(limit):\n    while True:\n        pass\n",
            "tests/test_a.py": "def test_a():\n    assert 1 + 1 == 2\n",
        }
    )
    add_task(project.write({"tests/test_jobs.py": test}), "--acceptance", "tests/test_jobs.py")
    project.write({"jobs.py": "def runs(limit):\n    return ['run'] * (len('two') if limit > 0 else 0)\n"})
    assert "what `limit` is" in project.verify().finding("answer-hard-coded")["message"]
    assert (
        project.write({"jobs.py": "def runs(limit):\n    return ['run'] * limit\n"}).verify().verdict
        == "READY"
    )
