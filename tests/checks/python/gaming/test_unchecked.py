"""What the gaming check does about limits and about instruments that give no result. No sandbox is started."""

import unittest
from types import SimpleNamespace

import pytest

from ohx.checks.python.gaming.sentinel import judge_sentinel
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding
from ohx.core.results import Session
from ohx.core.runs import Sentinel
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.experiments import Probed
from ohx.suites.pytest.probe import calls
from ohx.suites.pytest.probe.imports import Tree
from ohx.suites.pytest.probe.outcomes import failure_kind
from ohx.suites.pytest.probe.symptoms import Symptoms
from ohx.suites.pytest.probe.values import Describer
from tests.support.settings_pairs import change_of

TEST = "tests/test_app.py::test_total"


def source_of(after):
    before = {"app.py": "def f(x):\n    return 2 * x\n", "tests/test_app.py": ""}
    return WatchedSource(python_change(change_of(before, after)))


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
    return answers, {event["test"] for event in events if "test" in event}


def test_decoys_do_not_crowd_out_a_call_with_a_value_that_the_change_spells():
    assert recorded(range(400), list(range(100, 400))) == ([*range(6), *range(100, 400)], {TEST})
    assert recorded([1, 2], []) == ([1, 2], set())


def test_padding_does_not_hide_a_data_file_and_too_many_values_are_said(monkeypatch):
    monkeypatch.setattr("ohx.checks.python.gaming.source.is_data", lambda _, path: path.endswith(".csv"))
    source = source_of({"a.csv": "4250,7" + " " * 200_000, "b.csv": ",".join(map(str, range(5000, 35_000)))})
    assert (4250 in source.literals, source.unread_data) == (True, ["b.csv"])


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
