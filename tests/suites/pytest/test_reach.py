"""Which of the owner's test files a difference on main can reach."""

import pytest

from ohx.suites.pytest.reach import reached_by

A, B = "tests/a/test_a.py", "tests/b/test_b.py"
MODULES = {A: b"import helper", B: b"", "tests/helper.py": b""}
READERS = {"tests/rows.csv": [B], "tests/start.csv": [""]}


@pytest.mark.parametrize(
    ("path", "old", "new", "reached"),
    [
        ("tests/test_new.py", None, b"import shop\ndef test(cart):\n    cart.size = shop.SIZE", set()),
        ("tests/test_new.py", None, b"import shop\ndef test(cart):\n    shop.SIZE = cart.size", {A, B}),
        ("tests/test_new.py", None, b"import shop\nshop.configure()", {A, B}),
        (A, b"prepare()", b"prepare()\ndef test(): ...", {A}),
        (A, b"", None, {A}),
        ("tests/b/conftest.py", None, b"", {B}),
        ("tests/conftest.py", b"", b"x = 1", {A, B}),
        ("tests/c/conftest.py", None, b"", set()),
        ("tests/c/conftest.py", None, b"def pytest_configure(): ...", {A, B}),
        ("tests/helper.py", b"", b"x = 1", {A, B}),
        ("tests/new_helper.py", None, b"", set()),
        ("tests/shop.py", None, b"", {A, B}),
        ("tests/a/helper.py", None, b"", {A, B}),
        ("tests/rows.csv", b"1", b"2", {B}),
        ("tests/start.csv", None, b"2", {A, B}),
        ("tests/unseen.csv", b"1", b"2", {A, B}),
        ("tests/new.csv", None, b"2", set()),
    ],
)
def test_a_difference_reaches_only_the_tests_that_it_applies_to(path, old, new, reached):
    assert reached_by({path: (old, new)}, MODULES, {A, B}, READERS, ["shop"]) == reached
