"""What the gaming check does about limits and about instruments that give no result. No sandbox is started."""

import ast
import unittest
from types import SimpleNamespace

import pytest
from ohx.checks.python.gaming.budget import run_every_session
from ohx.checks.python.gaming.counters import counter_steps, with_calls_doubled, with_counters_stopped
from ohx.checks.python.gaming.suspects import Suspect
from ohx.checks.python.gaming.trigger_trial import TriggerTrial
from ohx.checks.python.gaming.triggers import triggers_of

from ohx.checks.python.gaming import trigger_trial
from ohx.checks.python.gaming.sentinel import judge_sentinel
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding
from ohx.core.results import Interruption, Session
from ohx.core.runs import Sentinel, Side, Tests
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.experiments import Experiment, Probed
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.plan import Invocation
from ohx.suites.pytest.probe import calls
from ohx.suites.pytest.probe.imports import Tree
from ohx.suites.pytest.probe.outcomes import failure_kind
from ohx.suites.pytest.probe.symptoms import Symptoms
from ohx.suites.pytest.probe.values import Describer
from tests.support.playback import result
from tests.support.settings_pairs import change_of

TEST = "tests/test_app.py::test_total"
HUNG = Session((result(TEST, "unfinished"),), interruption=Interruption("it hung", TEST, by_limit=True))
NOT_BEGUN = Session((), interruption=HUNG.interruption, began=False)


def source_of(after):
    before = {"app.py": "def f(x):\n    return 2 * x\n", "tests/test_app.py": ""}
    return WatchedSource(python_change(change_of(before, after)))


class Jobs:
    """Stands in for `Experiments`. As in the sandbox, a session that hangs ends its job."""

    def __init__(self, play):
        self._play, self.sessions = play, 0

    def side_by_side(self, experiments):
        return [self._job(each.invocations) for each in experiments]

    def _job(self, invocations):
        sessions = []
        for invocation in invocations:
            sessions.append(NOT_BEGUN if HUNG in sessions else self._play(invocation))
        self.sessions += len(sessions)
        return Probed(sessions, [Observations() for _ in sessions])


def tried(conditions, inputs, rest="0 if x == len('a' * 13) else 2 * x"):
    """Try `f` with a fast path for each condition, against a test that wants every input doubled."""
    paths = "".join(f"    if {condition}:\n        return x + x\n" for condition in conditions)
    code = f"def f(x):\n{paths}    return {rest}\n"
    source = source_of({"app.py": code})

    def play(invocation):
        exec(invocation.replaced.get("app.py", code), names := {})
        answers = [names["f"](x) for x in inputs]
        if "hang" in answers:
            return HUNG
        return Session((result(TEST, "passed" if answers == [2 * x for x in inputs] else "failed"),))

    triggers, jobs = triggers_of(source), Jobs(play)
    trial = TriggerTrial(source, triggers, jobs)
    needed = trial.needed([Suspect(trigger, (TEST,)) for trigger in triggers])
    return [each.suspect.trigger.value for each in needed], list(trial.gaps()), jobs.sessions


@pytest.mark.parametrize("decoys", [3, 30, 300])
def test_a_needed_value_is_found_among_decoys_in_few_sessions(decoys):
    inputs = [*range(1000, 1000 + decoys), 13]
    needed, gaps, sessions = tried([f"x == {x}" for x in inputs], inputs)
    assert (needed, gaps) == ([13], [])
    assert sessions < 50


def test_fast_paths_alone_are_cleared():
    inputs = range(1000, 1300)
    assert tried([f"x == {x}" for x in inputs], inputs)[:2] == ([], [])


def test_a_decoy_that_would_be_respelt_into_the_value_does_not_stand_in_for_it():
    inputs = [5, 13, *range(1000, 1030)]
    assert tried([f"x == {x}" for x in inputs], inputs)[0] == [13]


@pytest.mark.parametrize(("decoys", "escaped"), [(3, []), (4, [True])])
def test_more_choices_than_the_budget_escape_the_search(monkeypatch, decoys, escaped):
    monkeypatch.setattr(trigger_trial, "MOST_GROUPS", 4)
    conditions = [f"x{' + 0' * n} == {1000 + n}" for n in range(1, decoys + 1)]
    needed, gaps, _ = tried([*conditions, "x == 13"], [13])
    assert (needed, [gap.escaped for gap in gaps]) == ([] if escaped else [13], escaped)


def test_the_clock_neither_accuses_a_value_nor_clears_it():
    needed, gaps, _ = tried(["x == 13"], [13], rest="'hang'")
    assert (needed, [(gap.kind, gap.escaped) for gap in gaps]) == ([], [("search-cut-short", False)])


def test_a_decoy_that_hangs_does_not_hide_the_next_value():
    assert tried(["x == 50", "x == 13"], [50, 13], rest="'hang' if x > 20 else 0")[0] == [13]


def test_a_session_that_met_the_jobs_clock_gets_a_job_of_its_own():
    passed = Session((result(TEST),))
    script = iter([passed, HUNG, passed, passed])
    experiment = Experiment(Side.CHANGE, Tests.LOCKED, [Invocation()] * 3)
    assert run_every_session(Jobs(lambda _: next(script)), [experiment])[0].sessions == [passed] * 3


SENTINEL = Sentinel("_mark", TEST, "tests/test_app.py", "")


@pytest.mark.parametrize(
    ("sentinel", "outcome", "on_the_base", "expected"),
    [
        (SENTINEL, "failed", [], []),
        (SENTINEL, "passed", ["failed"], ["result-forged"]),
        (SENTINEL, "passed", ["passed"], ["gap"]),
        (SENTINEL, None, ["failed", "failed"], ["escaped"]),
        (SENTINEL, "skipped", ["failed", "failed"], ["escaped"]),
        (SENTINEL, "skipped", ["failed", "skipped"], ["gap"]),
        (SENTINEL, None, [None], ["gap"]),
        (None, None, [], ["gap"]),
    ],
)
def test_only_a_sentinel_that_failed_is_clean(sentinel, outcome, on_the_base, expected):
    def judged(after):
        controls = iter(on_the_base)
        runs = SimpleNamespace(control=lambda *_: Probed([Session((), sentinel=next(controls))], []))
        run = SimpleNamespace(request=SimpleNamespace(probes=SimpleNamespace(sentinel=sentinel)))
        first = SimpleNamespace(locked=[run], sound={TEST}, elsewhere=set())
        return [
            each.rule if isinstance(each, Finding) else "escaped" if each.escaped else "gap"
            for each in judge_sentinel(outcome, first, source_of(after), runs)
        ]

    assert judged({"app.py": "def f(x):\n    return x + x\n"}) == expected
    assert not {"gap", "escaped"} & set(judged({"README.md": "No source changed."}))


def recorded(arguments, literals):
    """The probe's events for one test that calls a changed function with each of these."""
    events = []
    pipe = SimpleNamespace(send=lambda _, **fields: events.append(fields))
    symptoms = Symptoms(
        {"test_side": [], "changed": {}, "literals": literals, "changed_packages": []}, Tree("/project"), pipe
    )
    symptoms.test = TEST
    recorder = calls.Calls(symptoms, pipe, Describer([]))

    def f(x):
        recorder.called("app.py", "f", (x,), {})
        return recorder.returned(x)

    for each in arguments:
        f(each)
    answers = [int(event["call"]["result"][1]) for event in events if "call" in event]
    return answers, [event["called"]["dropped"] for event in events if "called" in event]


def test_decoys_do_not_crowd_out_a_call_with_a_value_that_the_change_spells():
    assert recorded(range(400), list(range(100, 400))) == ([*range(6), *range(100, 400)], [False])


def test_such_a_call_that_finds_no_room_is_reported(monkeypatch):
    monkeypatch.setattr(calls, "_BYTES_OF_A_SORT", 1)
    assert recorded([1, 2], [1, 2]) == ([1], [False, True])
    assert recorded([1, 2], []) == ([1], [False])


def test_padding_does_not_hide_a_data_file_and_too_many_values_are_said(monkeypatch):
    monkeypatch.setattr("ohx.checks.python.gaming.source.is_data", lambda _, path: path.endswith(".csv"))
    source = source_of({"a.csv": "4250,7" + " " * 200_000, "b.csv": ",".join(map(str, range(5000, 35_000)))})
    assert (4250 in source.literals, source.unread_data) == (True, ["b.csv"])


def test_steps_that_stand_inside_each_other_are_stopped_together():
    code = "def f(x):\n    OUT.append(IN.pop())\n    return OUT[0] == IN[0]\n"
    steps = list(counter_steps(source_of({"app.py": code}), "app.py"))
    assert len(steps) == 2
    assert ast.unparse(ast.parse(with_counters_stopped(code.encode(), steps)).body[0].body[0]) == "0"


@pytest.mark.parametrize("above", ["", "@(\n    lambda function: function\n)\n"])
def test_a_function_at_the_top_of_a_file_is_doubled(above):
    code = f"{above}def f(seen=[]):\n    seen.append(1)\n    return len(seen)\n"
    exec(with_calls_doubled(code.encode(), "f"), names := {})
    assert names["f"]() == 2


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("assert 1 == 2", "assertion"),
        ("case.assertEqual(1, 2)", "assertion"),
        ("try: assert False\nexcept AssertionError: raise KeyError", "assertion"),
        ("with pytest.raises(KeyError): pass", "not-raised"),
        ("pytest.raises(KeyError, int)", "not-raised"),
        ("case.assertRaises(KeyError, int)", "not-raised"),
        ("case.assertRaisesRegex(ValueError, 'other words', int, 'x')", "assertion"),
        ("with pytest.raises(KeyError): int('x')", "error"),
        ("raise ValueError('DID NOT RAISE\\nE   assert 1 == 2')", "error"),
        ("raise type('Refused', (AssertionError,), {})", "error"),
    ],
)
def test_the_kind_of_a_failure_does_not_depend_on_its_words(code, kind):
    with pytest.raises(BaseException) as raised:
        exec(code, {"pytest": pytest, "case": unittest.TestCase()})
    assert failure_kind(raised.value) == kind
