import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.formats.diff import changed_lines


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        (b"a\nb\nc\n", b"a\nB\nc\nd\n", {2}, {2, 4}),
        (b"", b"a\nb\n", set(), {1, 2}),
        (b"a\n", b"", {1}, set()),
        (b"a\r\nb\r\n", b"a\nb\n", set(), set()),
        (b"a", b"a\nb", set(), {2}),
        (b"\0\n\xff\n", b"\0\n\xfe\n", {2}, {2}),
        (b"a\rb\nc\n", b"a\rb\nC\n", {3}, {3}),
    ],
)
def test_changed_lines(before, after, removed, added):
    assert changed_lines(before, after) == (removed, added)


texts = st.lists(st.sampled_from([b"a", b"b", b"\0", b"\n", b"\r\n", b"\r"]), max_size=30).map(b"".join)


@settings(derandomize=True, deadline=None, database=None)
@given(texts, texts)
def test_the_unchanged_lines_are_the_same_on_both_sides(before, after):
    def kept(text, changed):
        return [line for number, line in enumerate(text.splitlines(), 1) if number not in changed]

    removed, added = changed_lines(before, after)
    assert kept(before, removed) == kept(after, added)
