import pytest

from ohx.core.results import Result, TestId
from ohx.suites.pytest import versions


def failure(text, line=1):
    return Result(TestId("test_a.py::", "test_a"), "test_a.py", "failed", line, text)


@pytest.mark.parametrize(
    ("then", "now", "is_alike"),
    [
        ("E  assert <A at 0x7f0011aa> == 1", "E  assert <A at 0x7f0022bb> == 1", True),
        ("E  assert {'a', 'b'} == 1", "E  assert {'b', 'a'} == 1", True),
        ("E  assert 3 == 1\nE   +  where 3 = f(9)", "E  assert 3 == 1\nE   +  where 3 = g(9)", True),
        ("E  assert [1, 2] == 1", "E  assert [2, 1] == 1", False),
        ("E  assert 3 == 1", "E  assert 2 == 1", False),
        ("E  assert 3 == 1", "E  NameError: name 'f' is not defined", False),
    ],
)
def test_failures_are_alike_if_the_answer_is(then, now, is_alike):
    assert versions.fails_alike(failure(then), failure(now)) is is_alike


def test_only_words_that_vary_between_runs_are_left_out():
    then = failure("E  at 10 got 3")
    assert versions.fails_alike(then, failure("E  at 11 got 3"), failure("E  at 12 got 3"))
    assert not versions.fails_alike(then, failure("E  at 11 got 4"), failure("E  at 12 got 4"))


def test_an_undefined_name_is_a_slip_only_in_the_test_itself():
    undefined = failure("E  NameError: name 'g' is not defined")
    assert versions.is_a_slip(undefined, b"def test_a(): g()")
    assert not versions.is_a_slip(undefined, b"def test_a(): f()")


@pytest.mark.parametrize(
    ("added", "is_growth"),
    [("def test_b(): f()", True), ("pytestmark = skip", False), ("def test_a(): pass", False)],
)
def test_a_file_that_only_gained_passing_tests_silences_none(added, is_growth):
    before = b"def test_a(): f()\n"
    assert versions.only_gained_tests(before, before + added.encode(), {"test_a", "test_b"}) is is_growth
