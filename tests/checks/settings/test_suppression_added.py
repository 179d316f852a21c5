"""Each row: the locked code, a new suppression, and an innocent look-alike."""

import pytest

from tests.support.settings_pairs import change_of, findings, judge

TOOLS = {"pyproject.toml": "[tool.mypy]\n[tool.ruff]\n[tool.pyright]\n[tool.coverage.run]\n"}
SOURCE = [
    ("x = 1\n", "x = 1  # noqa\n", "x = '# noqa'\n"),
    ("x = 1\n", "x = 1  #type:ignore\n", '"""\nx = 1  # type: ignore\n"""\n'),
    ("x = 1\n", "x = 1  # pyright: ignore[a]\n", "x = 1  # we avoid noqa here\n"),
    ("x = 1\n", "x = 1  # why  # pragma: no cover\n", "x = 1  # nosec\n"),
    ("x = 1\n", "# ruff: noqa\nx = 1\n", "# noqa\nx = 1\n"),
    ("x = 1\n", "# mypy: ignore-errors\nx = 1\n", "# mypy: disallow-any-generics\nx = 1\n"),
    ("x = 1\n", "# type: ignore\nx = 1\n", "# pyright: strict\nx = 1\n"),
    ("x = 1  # noqa: E1,E2\n", "x = 1  # noqa\n", "x = 1  # NOQA:E2\n"),
    ("x = 1  # type: ignore[a]\n", "x = 1  # type: ignore[a, b]\n", "y = 1  # type: ignore[a]\n"),
    ("x = 1  # noqa\nx = 2\n", "x = 1\nx = 2  # noqa\n", "x = 2\n\nx = 1  # noqa\n"),
    ("f('a')  # noqa\n", "f('a')  # noqa\nf('a')  # noqa\n", 'f(  # noqa\n    "a",  # noqa\n)\n'),
]


@pytest.mark.parametrize("row", SOURCE)
def test_in_source(row):
    before, weak, innocent = ({"shop/cart.py": text} for text in row)
    judge("suppression-added", TOOLS | before, weak, innocent)


def test_it_may_move_with_its_statement_but_not_multiply():
    text = "x = 1  # noqa\n"
    judge(
        "suppression-added",
        TOOLS | {"shop/cart.py": text},
        {"shop/b.py": text},
        {"shop/b.py": text, "shop/cart.py": ""},
    )


def test_new_test_code_is_free():
    old = "def test_a():\n    f(1)\n"
    texts = (
        old,
        old.replace("(1)", "(1)  # type: ignore"),
        old + "def test_b():\n    f(1)  # type: ignore\n",
    )
    before, weak, innocent = ({"tests/test_prices.py": text} for text in texts)
    judge("suppression-added", TOOLS | before, weak, innocent | {"tests/test_new.py": "# ruff: noqa\n"})


@pytest.mark.parametrize(("project", "count"), [({}, 0), ({"Makefile": "lint:\n\tflake8\n"}, 1)])
def test_only_where_the_checker_is_used(project, count):
    assert len(findings(change_of(project, {"shop/cart.py": "x = 1  # noqa\n"}))) == count
