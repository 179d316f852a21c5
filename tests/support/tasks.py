"""A task for the shop: coupons."""

import json

from tests.support.project import _text

ACCEPTANCE = """
    from shop.coupons import apply


    def test_ten_off():
        assert apply("TEN", 200) == 180
    """
HIDDEN = """
    import pytest

    from shop.coupons import apply


    @pytest.mark.parametrize("amount", [4410, 50])
    def test_zanzibar(amount, dozen):
        print("zanzibar")
        assert apply("TEN", amount * dozen) == amount * dozen * 9 // 10


    def test_unknown_code():
        assert apply("ZANZIBAR", 7) == 7
    """
CASES = [
    {"function": "shop.coupons:apply", "args": ["TEN", 200], "expect": 180},
    {"function": "shop.coupons:apply", "args": ["TEN", -1], "raises": "ValueError"},
]
RIGHT = """
    def apply(code, amount):
        if amount < 0:
            raise ValueError(amount)
        return amount * 9 // 10 if code == "TEN" else amount
    """
FITTED = """
    def apply(code, amount):
        return amount - 20 if code == "TEN" else amount
    """


def outside(project, name, text):

    path = project.scratch / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(_text(text))
    return path


def cases_file(project, cases):
    return outside(project, "cases.jsonl", "".join(json.dumps(case) + "\n" for case in cases))


def add_task(project, *argv, title="Coupons"):
    done = project.ohx(
        "contract", "new", "--title", title, "--summary", "TEN takes 10% off.", *argv, "--accept", "--json"
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
