import contextlib
import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from ohx.core.cases import Given, fault
from ohx.core.errors import SetupError
from ohx.core.tasks import Case, TaskFile
from ohx.formats.cases import read_cases
from ohx.formats.task_file import read_task_file, render_task_file

LINES = '{"function": "m:f", "args": ["café"], "expect": null}\n{"command": "echo é", "expect": "é"}\n'
TOML = 'function = "m:f"\n\n[[case]]\nargs = ["café"]\nexpected = 1\n'
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
quick = settings(max_examples=60, deadline=None, database=None)


@pytest.mark.parametrize(("name", "text"), [("c.jsonl", LINES), ("c.toml", TOML)])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it_reads_the_same(name, text, encoding):
    saved = ("\n" + text).replace("\n", "\r\n\r\n").encode(encoding)
    assert read_cases(name, saved) == read_cases(name, text.encode())
    assert read_cases(name, saved)[0].args == ("café",)


def test_a_json_list_reads_as_its_lines_do():
    listed = json.dumps([json.loads(line) for line in LINES.splitlines()], indent=2)
    assert read_cases("c.json", listed.encode()) == read_cases("c.jsonl", LINES.encode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LINES.encode("cp1252"), "line 1 is not UTF-8"),
        (b"", "no case"),
        (LINES.encode() + b"\n{oops}", "line 4"),
        (b'{"function": "m:f"}', "`expect` or `raises`"),
        (b'{"command": "true"}', "`expect`, `status`"),
        (b'{"function": "m:f", "expect": NaN}', "NaN"),
        (b'{"function": "m:f", "expect": 1, "expect": 2}', "twice"),
        (b'{"function": "m:f", "expct": 1}', "`expct` is unknown"),
        (b'{"function": "f", "expect": 1}', "package.module:name"),
        (b'{"function": "m:f", "args": 3, "expect": 1}', "`args`"),
        (b"[" * 100_000, "nested"),
    ],
    ids=range(11),
)
def test_a_broken_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(SetupError, match=cause):
        read_cases("c.jsonl", content)


@seed(1)
@quick
@given(st.dictionaries(st.sampled_from(Case.__struct_fields__), VALUES | st.just("m:f")))
def test_any_object_is_a_case_or_a_clear_refusal(row):
    with contextlib.suppress(SetupError):
        (case,) = read_cases("c.jsonl", json.dumps(row).encode())
        assert (case.function is None) != (case.command is None)


@seed(2)
@quick
@given(VALUES, VALUES)
def test_a_case_passes_for_its_own_value_and_for_no_unequal_one(expected, other):
    case = Case(name="", function="m:f", expect=expected)
    assert fault(case, Given(0, json.dumps(expected))) is None
    assert other == expected or fault(case, Given(0, json.dumps(other))) is not None
    assert fault(case, Given(0)) is not None


@seed(3)
@quick
@given(st.text(st.characters(categories=["L", "P", "N"]), min_size=1), st.text(" \n\t\"'\\#é"))
def test_a_task_file_reads_back_as_it_was_written(title, summary):
    task = TaskFile(id="t", title=title, summary=summary.strip(), cases=(title,))
    assert read_task_file("t.toml", render_task_file(task).encode()) == task
