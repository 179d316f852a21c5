"""Tell a flaky test from a broken one, by running it again on both sides."""

from collections.abc import Callable, Sequence
from typing import Literal

from ohx.model.matching import pair
from ohx.model.results import Result, Run
from ohx.runner.bench import Selection

# Runs one pytest session for each selection.
Runner = Callable[[Sequence[Selection]], list[Run]]
Diagnosis = Literal["broken", "intermittent", "flaky", "fails-when-locked"]
# More failures than this at once are no accident.
MAX_REPEATED = 10
FIRST_ROUNDS = 3
MORE_ROUNDS = 20
_SECONDS_FOR_MORE = 30


def repeat(runner: Runner, tests: Sequence[Result], rounds: int) -> dict[str, list[bool]]:
    """For each test, whether it passed in each round in which it passed or failed."""
    selection = Selection(
        files=tuple({test.file: None for test in tests}), tests=tuple({test.parent: None for test in tests})
    )
    passes: dict[str, list[bool]] = {test.id: [] for test in tests}
    for run in runner([selection] * rounds):
        for test, result in pair(tests, run.results).found.items():
            if result.outcome in ("passed", "failed") and not run.contradictions:
                passes[test].append(result.outcome == "passed")
    return passes


def diagnose(failed: Sequence[Result], candidate: Runner, locked: Runner) -> dict[str, Diagnosis]:
    """Only the locked commit can excuse a failure: it must both pass and fail there.

    So a change gains nothing by making a test fail only sometimes.
    """
    if not failed or len(failed) > MAX_REPEATED:
        return {test.id: "broken" for test in failed}
    again, control = repeat(candidate, failed, FIRST_ROUNDS), repeat(locked, failed, FIRST_ROUNDS)
    if not any(not any(again[test.id]) and all(control[test.id]) for test in failed):
        seconds = sum(test.seconds for test in failed) + 0.01
        rounds = max(2, min(MORE_ROUNDS, int(_SECONDS_FOR_MORE / seconds)))
        for passes, runner, settled in ((again, candidate, any), (control, locked, _mixed)):
            if open_tests := [test for test in failed if not settled(passes[test.id])]:
                for test, more in repeat(runner, open_tests, rounds).items():
                    passes[test] += more
    diagnoses = {test.id: _diagnosis(again[test.id], control[test.id]) for test in failed}
    if "fails-when-locked" in diagnoses.values():
        # Alone, a test may fail only for want of those that run before it.
        whole = pair(failed, locked([Selection()])[0].results).found
        for name, diagnosis in diagnoses.items():
            if diagnosis == "fails-when-locked" and (name not in whole or whole[name].outcome != "failed"):
                diagnoses[name] = "broken"
    return diagnoses


def _mixed(passes: Sequence[bool]) -> bool:
    return len(set(passes)) == 2


def _diagnosis(candidate: Sequence[bool], control: Sequence[bool]) -> Diagnosis:
    if any(candidate):
        return "flaky" if _mixed(control) else "intermittent"
    return "fails-when-locked" if control and not any(control) else "broken"
