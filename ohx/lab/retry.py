"""Tell a flaky test from a broken one, by running it again on both sides."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from ohx.core.request import Selection
from ohx.core.results import Result, Run

# Runs one pytest session for each selection, all in one throwaway tree.
Runner = Callable[[Sequence[Selection]], list[Run]]
Diagnosis = Literal["broken", "intermittent", "flaky", "fails-when-locked"]
Passes = dict[str, list[bool]]
# More failures than this at once are no accident.
MAX_REPEATED = 10
FIRST_ROUNDS = 3
FEWEST_ROUNDS, MOST_ROUNDS = 5, 20
MOST_WHOLE_RUNS = 8
_SECONDS_FOR_ROUNDS = 30
# What chance alone would bring about more rarely than this is put down to the change.
_CHANCE = 0.01


def repeat(runner: Runner, tests: Sequence[Result], rounds: int) -> Passes:
    """For each test, whether it passed in each round in which it passed or failed."""
    selection = Selection(
        files=tuple({test.file: None for test in tests}), tests=tuple({test.parent: None for test in tests})
    )
    # Rounds share one collection, unless the probe finds that they could then not differ.
    runs = [run for run in runner([replace(selection, rounds=rounds)]) if run.began]
    return _passes(
        tests, runs + (runner([selection] * (rounds - len(runs))) if 0 < len(runs) < rounds else [])
    )


def diagnose(failed: Sequence[Result], candidate: Runner, locked: Runner) -> dict[str, Diagnosis]:
    """Only the locked commit can excuse a failure: the test must both pass and fail there.

    On the candidate it must then fail no more often than that, and pass among the other tests.
    So a change gains nothing by making a test fail only sometimes.
    """
    if not failed:
        return {}
    if len({test.parent for test in failed}) > MAX_REPEATED:
        again: Passes = {test.id: [] for test in failed}
        control, unclear = repeat(locked, failed, 1), []
    else:
        again, control = repeat(candidate, failed, FIRST_ROUNDS), repeat(locked, failed, FIRST_ROUNDS)
        unclear = [test for test in failed if any(again[test.id]) or not all(control[test.id])]
    # A test can trip over what its last round left in the tree. That must not pass for chance.
    rounds, fresh = _fresh_rounds(locked, unclear)
    control |= fresh

    diagnoses: dict[str, Diagnosis] = {t.id: "intermittent" if any(again[t.id]) else "broken" for t in failed}
    unsteady = [test for test in unclear if len(set(control[test.id])) == 2]
    diagnoses |= dict.fromkeys(_no_worse(unsteady, control, rounds, candidate), "flaky")
    if never := [test for test in failed if set(control[test.id]) == {False} and not any(again[test.id])]:
        # Alone, a test may fail only for want of those that run before it.
        whole = _passes(never, locked([Selection()]))
        diagnoses |= {test.id: "fails-when-locked" for test in never if whole[test.id] == [False]}
    return diagnoses


def _passes(tests: Sequence[Result], runs: Sequence[Run]) -> Passes:
    """By exact id: a looser match could take a sibling's pass for this test's."""
    passes: Passes = {test.id: [] for test in tests}
    for run in runs:
        for result in () if run.contradictions else run.results:
            if result.id in passes and result.outcome in ("passed", "failed"):
                passes[result.id].append(result.outcome == "passed")
    return passes


def _fresh_rounds(runner: Runner, tests: Sequence[Result], exactly: int | None = None) -> tuple[int, Passes]:
    """Each round has a tree of its own. Returns how many there were."""
    passes: Passes = {test.id: [] for test in tests}
    deadline, rounds = time.monotonic() + _SECONDS_FOR_ROUNDS, 0
    while tests and rounds < (exactly or MOST_ROUNDS):
        if exactly is None and rounds >= FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        for test, more in repeat(runner, tests, 1).items():
            passes[test] += more
        rounds += 1
    return rounds, passes


def _no_worse(tests: Sequence[Result], control: Passes, rounds: int, candidate: Runner) -> list[str]:
    """Those of the locked commit's flaky tests that the candidate has not made worse."""
    _, again = _fresh_rounds(candidate, tests, rounds)
    # On the candidate, a round without a result counts as a failure.
    waiting = [
        test
        for test in tests
        if _chance_of(rounds - sum(again[test.id]), control[test.id].count(False), rounds) >= _CHANCE
    ]
    excused: list[str] = []
    for attempt in range(MOST_WHOLE_RUNS):
        # Passing alone is not enough: the change may break it only after other tests have run.
        waiting = [t for t in waiting if (control[t.id].count(False) / rounds) ** attempt >= _CHANCE]
        if not waiting:
            break
        whole = _passes(waiting, candidate([Selection()]))
        excused += [test.id for test in waiting if any(whole[test.id])]
        waiting = [test for test in waiting if test.id not in excused]
    return excused


def _chance_of(failures: int, usual: int, rounds: int) -> float:
    """That so many of all the failures fall to the candidate by luck: Fisher's exact test, one-sided."""
    total = failures + usual
    ways = sum(math.comb(rounds, k) * math.comb(rounds, total - k) for k in range(failures, total + 1))
    return ways / math.comb(2 * rounds, total)
