"""A task can replace locked tests, and gives up no others."""

import ast
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from ohx.core.contract import Unprotected
from ohx.core.errors import SetupError
from ohx.core.excuses import ReplacedByTask
from ohx.core.results import Result, Session
from ohx.core.runs import Side, Tests
from ohx.core.tasks import TaskTests
from ohx.gate.replacements import named_tests, overwritten_tests
from ohx.suites.pytest.ids import parse_id
from ohx.suites.pytest.task_names import names_in
from tests.support.playback import Played, Script, ScriptedSuite, result
from tests.support.tasks import add_task, cases_file

TESTS, DOZEN = "tests/test_prices.py", "tests/test_prices.py::test_dozen"
WORK = ("shop/prices.py", "return 10 if", "return 20 if")


def test_an_edited_test_takes_the_place_of_the_locked_one(shop):
    shop.replace(TESTS, "2700", "2400")
    signed = shop.ohx("contract", "new", "--title", "More", "--acceptance", TESTS, "--accept").stdout
    assert f"replaces the locked test {DOZEN} (this gives up protection)" in signed
    assert "-    assert prices.total(250, dozen) == 2700" in signed
    assert "+    assert prices.total(250, dozen) == 2400" in signed
    assert "test_one" not in signed
    assert f'replaces = ["{DOZEN}"]' in shop.ohx("contract", "show", "--toml").stdout
    assert shop.verify().rules == {"acceptance-failed"}

    assert shop.replace(*WORK).verify().verdict == "READY"

    shop.replace(TESTS, "== 2400", "> 0").replace(TESTS, "def test_one", "def one")
    weakened = shop.verify()
    assert weakened.finding("test-edited")["test"] == DOZEN
    assert "test_one" in weakened.finding("test-removed")["message"]


def test_a_file_that_no_longer_loads_can_be_replaced_whole(make_locked):
    test = "from fees import fee\n\ndef test_fee():\n    assert fee(500) == 10\n"
    project = make_locked({"fees.py": "def fee(n):\n    return n // 50\n", "test_fees.py": test})
    cases = cases_file(project, [{"function": "fees:charge", "args": [500], "expect": 10}])
    assert add_task(project, "--cases", cases, "--replaces", "test_fees.py")["task"]["replaces"]
    assert project.replace("fees.py", "fee", "charge").verify().rules == {"test-failed"}
    project.replace("test_fees.py", "import fee", "import charge").replace(
        "test_fees.py", "fee(5", "charge(5"
    )
    assert project.verify().verdict == "READY"
    project.ohx("contract", "close", "--yes")
    assert project.status().data["unprotected"] == [], "a closed task gives up nothing"


@pytest.mark.parametrize(
    ("own", "edited", "verdict"),
    [("P", True, "READY"), ("-", True, "READY"), ("F", True, "BLOCKED"), ("", False, "BLOCKED")],
)
def test_a_replaced_test_may_fail_only_if_the_change_updates_or_removes_it(own, edited, verdict):
    suite = ScriptedSuite({"t.py::old": Script("F", own=own), "t.py::other": Script()}, edited=edited)
    suite.baseline = replace(suite.baseline, unprotected=(Unprotected("t.py::old", "replaced", ""),))
    played = Played(suite)
    assert (played.verdict, ReplacedByTask in played.excuses) == (verdict, verdict == "READY")


@pytest.mark.parametrize(("replaced", "verdict"), [(["a", "b"], "READY"), (["a"], "BLOCKED")])
def test_a_file_may_fail_to_load_only_if_all_its_tests_are_replaced(replaced, verdict):
    scripts = {f"t.py::{name}": Script("-", own="P") for name in "ab"}
    suite = ScriptedSuite(scripts | {"u.py::other": Script()}, edited=True)
    entries = tuple(Unprotected(f"t.py::{name}", "replaced", "") for name in replaced)
    suite.baseline = replace(suite.baseline, unprotected=entries)

    def unloaded(request, session):
        is_locked = (request.side, request.tests) == (Side.CHANGE, Tests.LOCKED)
        return (
            replace(session, collection=(Result(parse_id("t.py"), "t.py", "failed"),))
            if is_locked
            else session
        )

    played = Played(suite, alter=unloaded)
    assert (played.verdict, "test-failed" in played.rules) == (verdict, verdict == "BLOCKED")


LOCKED = """
from fees import fee, tax
RATE = 10
def test_fee():
    assert fee(500) == RATE
def test_tax():
    assert tax(100) == 7
"""


def locked_change():
    results = [result("t.py::test_fee"), result("t.py::test_tax")]
    baseline = SimpleNamespace(results=results, locked={"t.py"})
    terms = SimpleNamespace(layout=SimpleNamespace(folder=""))
    return SimpleNamespace(
        baseline=baseline,
        contract=SimpleNamespace(terms=terms, baselines={"pytest": baseline}, locked=baseline.locked),
        before=lambda path: LOCKED.encode(),
    )


@pytest.mark.parametrize(
    ("old", "new", "failing_on_base", "replaced"),
    [
        ("== RATE", "== 15", "test_fee", ["test_fee"]),
        ("== RATE", "> 0", "", ["test_fee"]),
        ("RATE = 10", "RATE = 15", "test_fee", ["test_fee"]),
        ("def test_tax():\n    assert tax(100) == 7\n", "", "", ["test_tax"]),
        ("== RATE", "== RATE\n    assert fee(-1) == 0", "test_fee", []),
        ("test_tax", "test_sales_tax", "", []),
        ("== RATE", "== RATE  # Two per cent.", "", []),
        ("fee, tax", "fee, tax, toll", None, []),
        ("tax\nRATE = 10", "tax, toll\nRATE = 15", None, ["test_fee"]),
    ],
)
def test_which_tests_a_signed_file_overwrites(old, new, failing_on_base, replaced):
    """With None, the signed file does not load on the base."""
    signed = LOCKED.replace(old, new)
    names = names_in(ast.parse(signed))
    on_base = [result(f"t.py::{n}", "failed" if n == failing_on_base else "passed") for n in names]
    run = SimpleNamespace(session=Session(() if failing_on_base is None else tuple(on_base)))
    tests = TaskTests({"t.py": signed}, {f"t.py::{n}": 1 for n in names}, whole=("t.py",))
    found = overwritten_tests(
        locked_change(), SimpleNamespace(tests=tests), SimpleNamespace(run=lambda _: [run])
    )
    assert [test.name for test in found] == replaced


def test_only_a_locked_test_can_be_named():
    assert [test.name for test in named_tests(locked_change(), ["t.py::test_fee"])] == ["test_fee"]
    with pytest.raises(SetupError) as refusal:
        named_tests(locked_change(), ["t.py::test_fe"])
    assert "t.py::test_fee" in refusal.value.remedy
