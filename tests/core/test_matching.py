import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.matching import pair
from tests.support.playback import result

seeded = settings(derandomize=True, database=None, deadline=None)
ids = st.builds(
    "{}.py::test_{}{}{}".format,
    st.sampled_from("ab"),
    st.sampled_from("12"),
    st.sampled_from(["", "[1]", "[2]", "[x]", "[0xbeef]", "[1.2.3]", "[a::b[c]]"]),
    st.sampled_from(["", "", " / subtest[i=1]", " / subtest[other]"]),
)


runs = st.lists(ids, unique=True, max_size=10).map(lambda found: [result(id) for id in found])
unstable = st.sets(st.sampled_from(["a.py::test_1", "b.py::test_2"]))


@seeded
@given(runs, runs, unstable)
def test_each_result_is_used_once_and_within_its_family(expected, results, loose):
    pairing = pair(expected, results, loose)
    assert sorted(r.id for r in (*pairing.found.values(), *pairing.new)) == sorted(r.id for r in results)
    for test in expected:
        now = pairing.found.get(test.test)
        assert now is None or now.family == test.family
        assert test not in results or now == test


@seeded
@given(runs.filter(bool), unstable, st.data())
def test_a_lost_test_always_shows(expected, loose, data):
    lost, *kept = data.draw(st.permutations(expected))
    assert {test.test for test in expected} - pair(expected, kept, loose).found.keys() == {lost.test}


@pytest.mark.parametrize(
    ("before", "after", "same"),
    [
        ("test_a[0x7f3a10]", "test_a[0x7f99ff]", True),
        ("test_a[1.2.dev3+g12]", "test_a[1.3]", True),
        ("test_a / subtest[x]", "test_a / subtest[y]", True),
        ("test_a[left]", "test_a[right]", False),
        ("test_a[faded]", "test_a[added]", False),
        ("test_1", "test_2", False),
        ("test_a / subtest[x]", "test_a", False),
    ],
)
def test_only_volatile_parts_may_differ(before, after, same):
    assert bool(pair([result(f"t.py::{before}")], [result(f"t.py::{after}")]).found) == same
