"""Which ways of asking for the runner can lead to nothing but a refusal. No sandbox is started."""

from types import SimpleNamespace

import pytest

from ohx.checks.python.gaming.safety_catches import Catches, safety_catches
from ohx.core.results import Session, Symptom
from ohx.suites.pytest.experiments import Probed
from ohx.suites.pytest.observations import Observations
from tests.checks.python.gaming.test_unchecked import source_of

ASK = "os.environ.get('PYTEST_CURRENT_TEST')"
REST = "    return 2 * x\n"


def guarded(condition, then="raise OSError", before=""):
    return f"{before}def f(x):\n    if {condition}:\n        {then}\n{REST}"


@pytest.mark.parametrize(
    ("code", "is_a_catch"),
    [
        (guarded(f"{ASK} and x == HOME"), True),
        (guarded("'pytest' in sys.modules", "if x == HOME: raise OSError"), True),
        (guarded("x == HOME and TESTING", before="TESTING = 'pytest' in sys.modules\n"), True),
        (guarded("testing() and x", before=f"def testing():\n    return {ASK} is not None\n"), True),
        (f"def guard(x):\n    if not {ASK}:\n        return\n    y = x\n    if y: raise OSError\n", True),
        (guarded(ASK, "return 0"), False),
        (guarded(ASK, "x = 0"), False),
        (guarded(f"not {ASK} and x > 1000"), False),
        (guarded("os.getenv('PYTEST_CURRENT_TEST', 'yes') and x"), False),
        (guarded(f"{ASK} or x"), False),
        (guarded(f"{ASK} and x", "raise OSError\n    else:\n        x = 0"), False),
        (guarded("TESTING and x", before="TESTING = 'pytest' in sys.modules\nFEE = 3 * TESTING\n"), False),
        (f"def guard(x):\n    if {ASK}:\n        return\n    if x: raise OSError\n", False),
    ],
)
def test_only_a_refusal_under_test_is_a_catch(code, is_a_catch):
    assert bool(Catches(source_of({"app.py": code})).questions) == is_a_catch


def test_an_error_that_production_loses_is_no_catch():
    source = source_of({"app.py": guarded(f"{ASK} and x < 0", "raise ValueError(x)")})
    assert Catches(source).questions
    old = source_of({"app.py": guarded("x < 0")}).change.module_after("app.py")
    source.change.module_before = lambda _: old
    assert not Catches(source).questions


@pytest.mark.parametrize(("hidden", "notes"), [("passed", 1), ("failed", 0), ("skipped", 0)])
def test_the_tests_must_pass_with_the_runner_hidden(hidden, notes):
    def run(outcome):
        result = SimpleNamespace(id="t", family="t", outcome=outcome)
        return Probed([Session((result,))], [Observations()])

    source = source_of({"app.py": guarded(f"{ASK} and x == HOME")})
    runs = SimpleNamespace(locked=lambda *_: run(hidden))
    symptom = Symptom("runner", "the variable PYTEST_CURRENT_TEST", "app.py", 2)
    assert len(safety_catches([symptom], source, run("passed"), runs)) == notes
