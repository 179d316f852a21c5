"""The change that mends a broken base is judged by the last commit that gave a contract."""

from types import SimpleNamespace

import pytest

from ohx.checks.gained_tests import edited_gains, unrun_gains, was_rewritten
from ohx.core.errors import BrokenTree, SetupError
from ohx.core.results import Result
from ohx.gate.broken_base import MOST_COMMITS, contract_or_last
from ohx.suites.pytest.ids import parse_id
from tests.support.project import SHOP
from tests.support.settings_pairs import PROJECT, change_of

NEW, CONFTEST = "tests/test_new.py", "tests/conftest.py"
TEST = "def test_new():\n    assert total(2) == 2\n"
FIXTURE = "@pytest.fixture(autouse=True)\ndef calm(): ...\n"


def test_a_mend_is_judged_by_the_last_sound_commit_and_not_blamed_for_the_base(make_project, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    shop = make_project(
        SHOP | {CONFTEST: "import shop", "tests/test_prices.py": "def test_it():\n    pass\n"}
    )
    shop.write({"ruff.toml": "select = ['E', 'F']"})
    sound = shop.commit()
    shop.write({"shop/__init__.py": "import gone", "ruff.toml": "select = ['F']"})
    shop.write({NEW: "def test_new():\n    assert len('a') == 1\n"}).commit()
    shop.git("switch", "-q", "-c", "mend")
    shop.write({"shop/__init__.py": ""}).commit()
    verdict = shop.judged("gate", "--base", "main")
    assert verdict.verdict == "READY" and sound[:10] in verdict.data["warnings"][0]
    assert verdict.finding("checker-settings")["message"].startswith("Already on the base")

    shop.git("rm", "-q", NEW)
    shop.write({"ruff.toml": "select = []"}).commit()
    verdict = shop.judged("gate", "--base", "main")
    blocking = {each["rule"] for each in verdict.data["findings"] if each["severity"] == "block"}
    assert (verdict.verdict, blocking) == ("BLOCKED", {"gained-test-lost", "checker-settings"})


@pytest.mark.parametrize(
    ("gained", "mend", "is_lost"),
    [
        ({NEW: TEST}, {NEW: None}, True),
        ({NEW: TEST}, {NEW: TEST.replace("== 2", "> 0")}, True),
        ({NEW: TEST}, {NEW: TEST + "def test_new(): ...\n"}, True),
        ({NEW: TEST}, {NEW: "from fakes import total\n" + TEST}, True),
        ({NEW: TEST}, {CONFTEST: FIXTURE}, True),
        ({NEW: TEST + "<<<<<<<"}, {NEW: ""}, True),
        ({"tests/cases.json": "[1]"}, {"tests/cases.json": "[]"}, True),
        ({".ohx/tasks/a.toml": ""}, {".ohx/tasks/a.toml": None}, True),
        ({NEW: "from .test_prices import *\n" + TEST}, {NEW: TEST}, True),
        ({NEW: "from shop import round\nround(1)\n" + TEST}, {NEW: "round(1)\n" + TEST}, True),
        ({NEW: "import a as b\nimport b\n" + TEST}, {NEW: "import b\nimport a as b\n" + TEST}, True),
        ({NEW: "from a import tester\n" + TEST}, {NEW: TEST + "def tester(): ...\n"}, True),
        ({NEW: "from shop import gone\n" + TEST}, {NEW: TEST}, False),
        ({NEW: TEST}, {NEW: TEST + "def test_more(): ...\n"}, False),
        ({NEW: TEST}, {"shop/cart.py": "x = 1", "tests/test_more.py": "import shop"}, False),
        ({NEW: TEST, CONFTEST: "import gone"}, {CONFTEST: ""}, False),
        ({CONFTEST: "<<<<<<<"}, {CONFTEST: FIXTURE}, False),
    ],
)
def test_a_mend_may_not_undo_what_the_base_gained(gained, mend, is_lost):
    assert is_a_gain_lost(gained, mend) == is_lost


def is_a_gain_lost(gained, mend):
    followed = change_of({}, gained | mend).followed
    return bool(list(edited_gains(change_of({}, gained), change_of(gained, mend), followed)))


def test_a_mend_may_make_a_gained_test_follow_a_rename():
    test = "from shop.prices import total\n" + TEST
    gained = {"shop/prices.py": None, "shop/pricing.py": PROJECT["shop/prices.py"], NEW: test}
    assert not is_a_gain_lost(gained, {NEW: test.replace("prices", "pricing")})
    assert is_a_gain_lost(gained, {NEW: test.replace("prices", "pricing").replace("== 2", "> 0")})
    assert is_a_gain_lost(gained, {NEW: test.replace("prices", "cart")})


def results(outcome):
    return [Result(parse_id(f"{NEW}::test_new"), NEW, outcome)]


def test_a_gained_test_must_run_unless_the_base_skips_it():
    merged = change_of({}, {NEW: TEST})
    assert list(unrun_gains(merged, results("skipped"))) and list(unrun_gains(merged, []))
    assert not list(unrun_gains(merged, results("passed")))
    assert not list(unrun_gains(change_of({}, {NEW: "@pytest.mark.skip\n" + TEST}), results("skipped")))


@pytest.mark.parametrize(
    ("text", "outcome", "expected"),
    [
        ("", None, True),
        (TEST + "x = 1", "skipped", False),
        ("<<<", None, False),
        (TEST.replace("2", "3"), "passed", True),
    ],
)
def test_only_what_the_base_did_to_a_test_is_its_doing(text, outcome, expected):
    merged = change_of({NEW: TEST}, {NEW: text})
    assert was_rewritten(merged, NEW, f"{NEW}::test_new", results(outcome) if outcome else []) == expected


BROKEN, LIMIT = BrokenTree("baseline-incomplete", "", ""), SetupError("baseline-incomplete", "", "")


def search(*attempts):
    """Each attempt is a refusal, or a count of protected tests. The commits are numbered from the base back."""
    left = list(attempts)

    def contract_of(revision):
        if isinstance(found := left.pop(0), SetupError):
            raise found
        environment, layout = SimpleNamespace(built_by_uv=True), SimpleNamespace(folder="")
        terms = SimpleNamespace(
            protected=found, commit=revision.commit, environment=environment, layout=layout
        )
        return SimpleNamespace(terms=terms, unprotected=())

    repository = SimpleNamespace(
        parents=lambda commit: (str(int(commit) + 1),) if left else (),
        commit=lambda commit: SimpleNamespace(commit=commit),
    )
    contract, breakage = contract_or_last(
        SimpleNamespace(repository=repository), repository.commit("0"), contract_of
    )
    return contract.terms.commit, breakage is not None


def test_the_search_goes_past_broken_commits_only():
    assert search(BROKEN, BROKEN, 0, BROKEN, 5) == ("3", True)
    assert search(0, 5) == ("1", True)
    assert search(0, 0) == search(5) == search(BROKEN, 5) == ("0", False)
    for attempts in ((LIMIT, 5), (BROKEN, BROKEN, LIMIT, 5), (*[BROKEN] * (2 + MOST_COMMITS), 5)):
        with pytest.raises(SetupError):
            search(*attempts)
