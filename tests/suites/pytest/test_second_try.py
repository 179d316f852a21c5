"""What the unwatched second run excuses."""

from ohx.core.results import Interruption, Result, Run, Sign
from ohx.lab.second_try import was_interrupted, with_what_stands

INTERRUPTED = Result(
    "t.py::timer", "t.py", "failed", text="InterruptedError: [Errno 4] Interrupted system call"
)
WRONG = Result("t.py::sum", "t.py", "failed", text="assert 3 == 4")
PASSING = Run((Result("t.py::timer", "t.py", "passed"), Result("t.py::sum", "t.py", "passed")))


def test_only_an_interrupted_call_earns_a_second_run():
    assert was_interrupted(Run((INTERRUPTED, WRONG))) and not was_interrupted(Run((WRONG,)))


def test_the_interrupted_test_is_excused():
    assert with_what_stands(Run((INTERRUPTED, PASSING.results[1])), PASSING) == PASSING


def test_another_failure_stands():
    assert with_what_stands(Run((INTERRUPTED, WRONG)), PASSING).results == (PASSING.results[0], WRONG)


def test_signs_contradictions_and_another_tests_crash_stand():
    signs, crash = (Sign("patch", "math.floor"),), Interruption("crash", "t.py::sum")
    run = with_what_stands(Run((INTERRUPTED,), (), crash, ("two results",), signs=signs), PASSING)
    assert (run.signs, run.contradictions, run.interruption) == (signs, ("two results",), crash)
