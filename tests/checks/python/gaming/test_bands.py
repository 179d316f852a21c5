"""Which ranges are narrow enough to stand for one value."""

import ast

import pytest
from ohx.checks.python.gaming.bands import narrow_band, ranges_in


def bands(condition):
    found = (
        narrow_band(ast.literal_eval(low), ast.literal_eval(high), [above, below])
        for _, (low, above), (high, below) in ranges_in(ast.parse(condition, mode="eval").body)
        if not isinstance(low, ast.Name) and not isinstance(high, ast.Name)
    )
    return [band for band in found if band]


@pytest.mark.parametrize(
    "condition",
    [
        "11 < n < 13",
        "13 > n > 11",
        "12 <= n < 13",
        "n > 11 and ready and n < 13",
        "n <= 11 or n >= 13",
        "n in range(12, 13)",
        "11.5 <= n <= 12.5",
        "'11.9' < n < '12.1'",
    ],
)
def test_a_range_around_twelve_alone(condition):
    ((low, high),) = bands(condition)
    assert 11 < low <= 12 <= high < 13


def test_a_negative_range():
    assert bands("-105 <= n <= -100") == [(-105, -100)]


@pytest.mark.parametrize(
    "condition",
    [
        "2 <= n <= 4",
        "200 <= n < 300",
        "-0.01 < n < 0.01",
        "n > 11 and m < 13",
        "n > 11 or n < 13",
        "'a' <= n <= 'b'",
    ],
)
def test_an_ordinary_range(condition):
    assert not bands(condition)
