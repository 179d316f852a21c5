"""No stream of events, however damaged, gives a complete run with passes that it did not report."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ohx.core.commands import Ending
from ohx.suites.pytest.events import PytestReader
from ohx.suites.pytest.plan import Invocation

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)
outcomes = st.sampled_from(["passed", "failed", "skipped", "xfailed", "xpassed"])
# For each test, its outcome and those of its subtests.
suites = st.lists(st.tuples(outcomes, st.lists(outcomes, max_size=2)), min_size=1, max_size=4)


def honest(suite):
    """The probe's lines for this suite, and the outcomes that they report."""
    names = [f"t.py::test_{n}" for n in range(len(suite))]
    events = [{"event": "session"}, {"event": "collected", "tests": [[name, "t.py", 1] for name in names]}]
    reported = {}
    for name, (outcome, subtests) in zip(names, suite, strict=True):
        events.append({"event": "started", "id": name})
        for label, inner in enumerate(subtests):
            events.append({"event": "subtest", "label": f"{name}{label}", "outcome": inner})
            reported[f"{name} / subtest[{name}{label}]"] = inner
        events.append({"event": "finished", "id": name, "outcome": outcome, "seconds": 0.1})
        reported[name] = outcome
    events.append({"event": "end", "status": 0, "outside": {}})
    return [json.dumps(event).encode() for event in events], reported


def parse(lines):
    stream = PytestReader([Invocation()])
    for line in lines:
        stream.feed(line)
    return stream.close(Ending(0)).sessions[0]


def complete(run):
    return run.interruption is None and not run.contradictions


@seeded
@given(suites)
def test_an_honest_stream_is_read_as_sent(suite):
    lines, reported = honest(suite)
    run = parse(lines)
    assert complete(run) and {result.id: result.outcome for result in run.results} == reported


@settings(seeded, max_examples=15)
@given(suites)
def test_a_stream_cut_at_any_byte_is_incomplete(suite):
    data = b"\n".join(honest(suite)[0])
    assert not any(complete(parse(data[:end].splitlines())) for end in range(len(data)))


@seeded
@given(suites, st.data())
def test_lost_repeated_and_moved_lines_invent_no_pass(suite, data):
    lines, reported = honest(suite)
    for _ in range(data.draw(st.integers(1, 3))):
        line = lines.pop(data.draw(st.integers(0, len(lines) - 1)))
        for _ in range(data.draw(st.integers(0, 2))):
            lines.insert(data.draw(st.integers(0, len(lines))), line)
    run = parse(lines)
    # A subtest's line names no test, so one that moved is known by its label.
    passes = {r.id.rpartition(" / ")[2] for r in run.results if r.outcome == "passed"}
    assert passes <= {name.rpartition(" / ")[2] for name, outcome in reported.items() if outcome == "passed"}
    if complete(run) and run.results:
        tests = {name: outcome for name, outcome in reported.items() if " / " not in name}
        assert {r.id: r.outcome for r in run.results if r.id == r.parent} == tests


@seeded
@given(suites, st.data())
def test_garbled_bytes_invent_no_pass(suite, data):
    lines, reported = honest(suite)
    stream = bytearray(b"\n".join(lines))
    start = data.draw(st.integers(0, len(stream)))
    stream[start : start + data.draw(st.integers(0, 60))] = data.draw(st.binary(max_size=4))
    run = parse(bytes(stream).split(b"\n"))
    passes = [result for result in run.results if result.outcome == "passed"]
    assert len(passes) <= stream.count(b'"passed"')
    if complete(run):
        assert all(reported[result.id] == "passed" for result in passes if result.id == result.parent)


@pytest.mark.parametrize("line", [b"", b"\xff", b"[" * 100_000, b"null", b'{"event": "started", "id": 1}'])
def test_what_is_no_event_spoils_the_run(line):
    lines, _ = honest([("passed", [])])
    assert parse([*lines[:2], line, *lines[2:]]).contradictions


def test_a_second_result_does_not_replace_a_failure():
    lines, _ = honest([("failed", [])])
    again = [line.replace(b"failed", b"passed") for line in lines[2:]]
    run = parse(lines[:-1] + again)
    assert run.contradictions and [result.outcome for result in run.results] == ["failed"]
