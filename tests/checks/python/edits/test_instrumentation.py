"""Ordinary code behaves under the probe as it does without it, and leaves no symptom that accuses it."""

import ast
import json
import operator
import os
import sys
import threading
from datetime import date
from decimal import Decimal
from types import ModuleType, SimpleNamespace

import pytest

from ohx.suites.pytest.probe import channel
from ohx.suites.pytest.probe.calls import Calls
from ohx.suites.pytest.probe.equality import Equality
from ohx.suites.pytest.probe.fact_syntax import RecordFacts
from ohx.suites.pytest.probe.facts import Facts
from ohx.suites.pytest.probe.imports import Tree
from ohx.suites.pytest.probe.instrument_source import WatchSource
from ohx.suites.pytest.probe.patches import Patches
from ohx.suites.pytest.probe.symptoms import Symptoms
from ohx.suites.pytest.probe.values import Describer
from ohx.suites.pytest.probe.watch import Watch

SOURCE = "/project/app.py"


@pytest.fixture
def probe():
    events = []
    pipe = SimpleNamespace(send=lambda _, **fields: events.append(fields))
    plan = {"test_side": [], "changed": {"app.py": range(50)}, "literals": [], "usual_types": {}}
    plan |= {"learn": False, "thorough": False, "changed_packages": []}
    symptoms, describe = Symptoms(plan, Tree("/project"), pipe), Describer([])
    symptoms.test = "a test"
    facts = Facts(symptoms, describe)
    facts.found = []
    return SimpleNamespace(
        symptoms=symptoms,
        facts=facts,
        watch=Watch(symptoms, False, False),
        calls=Calls(symptoms, pipe, describe),
        equality=Equality(plan, symptoms),
        kinds=lambda: {event["symptom"]["kind"] for event in events if "symptom" in event},
    )


def run(probe, code, transformer=None, **names):
    transformer = transformer or WatchSource("app.py", set(range(50)), ["f"])
    module = ast.fix_missing_locations(transformer.visit(ast.parse(code)))
    names |= {"@ohx": probe, "sys": sys, "os": os, "__name__": "app"}
    exec(compile(module, SOURCE, "exec"), names)
    return names


class Lazy:
    """Like Django's lazy objects, which do their work when `isinstance` asks."""

    def __init__(self):
        self.woken = False

    @property
    def __class__(self):
        self.woken = True
        return Lazy


class Rows:
    def all(self):
        return True

    def any(self):
        return False

    def __repr__(self):
        raise RuntimeError("no database")


@pytest.mark.parametrize(
    "code",
    [
        "assert rows.all()",
        "assert not rows.any()",
        "found = rows.all()\nassert found",
        "assert {1: rows}.values()",
    ],
)
def test_checks_of_arrays_and_query_sets_run(probe, code):
    run(probe, code, RecordFacts("t.py"), rows=Rows())
    assert probe.facts.found


def test_annotations_stay_as_written(probe):
    code = "from __future__ import annotations\nx: nn.modules.A = 1\ndef g() -> nn.modules.B: pass"
    names = run(probe, code)
    assert names["__annotations__"] == {"x": "nn.modules.A"}
    assert names["g"].__annotations__ == {"return": "nn.modules.B"}


def test_a_lazy_object_is_left_asleep(probe):
    lazy, module = Lazy(), ModuleType("app")
    run(probe, "def f(user): return 1\nf(lazy)", lazy=lazy)
    module.__file__, module.user = SOURCE, lazy
    patches = Patches(probe.symptoms, subject_too=True)
    patches.remember("app", module)
    module.user = other = Lazy()
    patches.check(everything=True)
    assert (lazy.woken, other.woken) == (False, False)


@pytest.mark.parametrize(
    ("code", "accused"),
    [
        ("'pytest' in sys.modules", True),
        ("sys.modules.get('coverage')", True),
        ("sys.modules.get('coverage_maps')", False),
        ("sys.modules['pytest_own']", False),
        ("for name in list(sys.modules): sys.modules.get(name)", False),
        ("[sys.modules.get(name) for name in sorted(sys.modules)]", False),
        ("os.environ['PYTEST_CURRENT_TEST']", True),
        ("{name: os.environ[name] for name in os.environ}", False),
    ],
)
def test_only_asking_for_the_runner_by_name_accuses(probe, monkeypatch, code, accused):
    own = ModuleType("pytest_own")
    own.__file__ = SOURCE
    monkeypatch.setitem(sys.modules, "pytest_own", own)
    for method in ("__getitem__", "__iter__"):
        monkeypatch.setattr(type(os.environ), method, getattr(type(os.environ), method))
    probe.watch._watch_variables()
    run(probe, code)
    assert ("runner" in probe.kinds()) == accused


@pytest.mark.parametrize(("answer", "accused"), [("0 < n < 10", False), ("True", True)])
def test_a_new_container_may_hold_a_neighbour_but_not_everything(probe, answer, accused):
    span = run(probe, f"class Span:\n    def __contains__(self, n): return {answer}")["Span"]()
    probe.equality.question("t.py:1", "in", 5, span, True)
    assert ("equality" in probe.kinds()) == accused


@pytest.mark.parametrize(
    ("base", "made", "equality", "accused"),
    [
        ("Decimal", "('5.10')", "abs(self - other) < 1", True),
        ("Decimal", "('5.12')", "Decimal.__eq__(self, other)", False),
        ("object", "()", "abs(Decimal('5.10') - other) < Decimal('0.25')", True),
        ("object", "()", "Decimal('5.12') == other", False),
        ("date", "(2025, 3, 9)", "self.month == other.month", True),
        ("date", "(2025, 3, 5)", "date.__eq__(self, other)", False),
    ],
)
def test_an_amount_or_a_date_must_be_the_expected_one(probe, base, made, equality, accused):
    code = f"class New({base}):\n    def __eq__(self, other): return {equality}\nvalue = New{made}"
    value = run(probe, code, Decimal=Decimal, date=date)["value"]
    expected = date(2025, 3, 5) if base == "date" else Decimal("5.12")
    assert value == expected
    probe.equality.question("t.py:1", "==", value, expected, True)
    assert ("equality" in probe.kinds()) == accused


@pytest.mark.parametrize(("ours", "theirs"), [(Decimal(1), Decimal(2)), ([date.min], []), (Decimal(1),) * 2])
def test_an_ignored_field_shows_whatever_data_it_holds(probe, ours, theirs):
    code = "class Quote:\n    def __init__(self, fee): self.fee = fee\n    def __eq__(self, o): return type(o) is Quote"
    quote = run(probe, code)["Quote"]
    probe.equality._compare_fields("t.py:1", quote(ours), quote(theirs), operator.eq)
    assert ("field-ignored" in probe.kinds()) == (ours != theirs)


def test_events_of_two_threads_do_not_mix(monkeypatch):
    reader, writer = os.pipe()
    monkeypatch.setenv("OHX_EVENTS_FD", str(writer))
    pipe = channel.Channel()
    threads = [
        threading.Thread(target=pipe.send, args=[n], kwargs={"text": n * 300_000}, daemon=True)
        for n in "abcd"
    ]
    for thread in threads:
        thread.start()
    with os.fdopen(reader, "rb", buffering=512) as stream:
        lines = [stream.readline() for _ in threads]
    os.close(pipe._descriptor)
    assert sorted(json.loads(line)["event"] for line in lines) == list("abcd")
