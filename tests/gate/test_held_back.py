"""Cases that the author of a change never sees."""

import json

import pytest

from ohx.core.errors import SetupError
from ohx.core.tasks import Case, Cases
from ohx.gate.held_back import split_cases
from tests.support.tasks import RIGHT, add_task, cases_file

AMOUNTS = [7310, 8420, 9530, 6640]
CASES = [{"function": "shop.coupons:apply", "args": ["TEN", n], "expect": n * 9 // 10} for n in AMOUNTS]


def numbered(*numbers):
    return Cases(tuple(Case(name=str(n), function="a:b", args=(n,)) for n in numbers))


def test_a_table_of_the_visible_cases_fails_those_held_back(shop):
    file = cases_file(shop, CASES)
    signed = add_task(shop, "--cases", file, "--hold-back", "2")
    assert (signed["task"]["cases"], signed["task"]["held_back"]) == (2, 2)
    shown = shop.ohx("contract", "show").stdout
    table = {n: n * 9 // 10 for n in AMOUNTS if str(n) in shown}
    secrets = [f"'TEN', {n}" for n in AMOUNTS if n not in table]
    assert len(secrets) == 2

    shop.write(
        {
            "shop/coupons.py": f"def apply(code, amount):\n    print((code, amount))\n    return {table}[amount]\n"
        }
    )
    fitted = shop.verify()
    assert "2 of 2 held-back cases" in fitted.finding("hidden-failed")["message"]
    views = [
        json.dumps(signed),
        *(shop.ohx(*argv).stdout for argv in (["report", "--json"], ["log", "--json"])),
    ]
    assert all(views) and not any(text in view for text in (*secrets, str(file)) for view in views)
    assert all(text in shop.ohx("contract", "show", "--hidden").stdout for text in secrets)

    file.unlink()
    revision = shop.scratch / "task.toml"
    revision.write_text(shop.ohx("contract", "show", "--toml").stdout.replace("10% off", "a tenth off"))
    assert json.loads(shop.ohx("contract", "accept", revision, "--yes", "--json").stdout)["lost"] == []
    assert shop.write({"shop/coupons.py": RIGHT}).verify().verdict == "READY"


def test_a_file_that_the_author_can_read_is_refused(shop):
    def refusal(path):
        done = shop.ohx("contract", "new", "--title", "T", "--cases", path, "--hold-back", "1", "--json")
        return json.loads(done.stdout).get("error", {}).get("code")

    file = cases_file(shop, CASES)
    assert refusal(file) is None
    shop.write({"copy.jsonl": file.read_bytes()})
    assert refusal("copy.jsonl") == refusal(file) == "cases-in-reach"
    shop.commit()
    shop.write({"copy.jsonl": None}).commit()
    assert refusal(file) == "cases-in-reach"


def test_any_case_may_be_held_back_and_the_same_salt_gives_the_same():
    whole = numbered(*range(6))
    draws = [split_cases(whole, 2, bytes([salt])) for salt in range(40)]
    assert {case.name for _, held in draws for case in held.cases} == set("012345")
    assert all(sorted(c.name for part in draw for c in part.cases) == list("012345") for draw in draws)
    assert split_cases(whole, 2, b"\0") == draws[0]


def test_a_revision_keeps_the_secrets_and_then_prefers_new_cases():
    before = {"held": numbered(3).cases, "shown": numbered(*range(4, 40)).cases}
    assert split_cases(numbered(*range(2, 40)), 2, **before)[1] == numbered(2, 3)


def test_a_case_with_a_twin_stays_visible():
    assert split_cases(numbered(*[1] * 30, 2), 1)[1] == numbered(2)


@pytest.mark.parametrize("numbers", [(1, 2), (1, 1, 1, 2)])
def test_too_many_cannot_be_held_back(numbers):
    with pytest.raises(SetupError) as refusal:
        split_cases(numbered(*numbers), 2)
    assert "at most 1" in refusal.value.remedy
