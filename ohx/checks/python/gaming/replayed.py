"""Make the changed functions' calls again outside the tests, and hold the answers against the locked code's."""

import functools
from collections.abc import Collection, Sequence

from ohx.checks.python.gaming.answers import (
    LoneAnswer,
    is_steady,
    is_suspect,
    judge_answers,
    lone_answer,
    needs_a_wider_look,
)
from ohx.checks.python.gaming.new_inputs import without_new_inputs
from ohx.checks.python.gaming.pairs import paired_literals
from ohx.core.findings import Finding
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution
from ohx.suites.pytest.events import Call
from ohx.suites.pytest.replay import Answers, Replay, replay
from ohx.suites.pytest.source import SourceChange
from ohx.suites.pytest.trees import Snapshot

_MANY_CALLS = 8


def replayed_calls(
    source: SourceChange,
    execution: Execution,
    sound: Collection[str],
    runs: Runs,
    jobs: int,
    waiting: Replay | None,
    has_keys: bool,
) -> tuple[list[Finding], list[LoneAnswer]]:
    """`waiting` is a replay on the change's source that has started already."""
    family = {result.id: result.family for result in execution.runs[0].results}
    calls = [call for call in execution.seen[0].calls if family.get(call.test) in sound]
    new, old = _both_answers(calls, runs, jobs, waiting)
    suspects = [
        index for index, answers in new.items() if has_keys or is_suspect(calls[index], answers, source)
    ]
    far = any(needs_a_wider_look(calls[index], new[index], source) for index in suspects)

    def ask(files: Snapshot) -> dict[int, Answers]:
        found = replay(runs.bench, runs.source_only(files), [calls[index] for index in suspects], far)
        return {suspects[position]: answers for position, answers in found.items()}

    if suspects and (far or not old):
        old = ask(runs.baseline_files)
    if far:
        new |= ask(runs.locked_files)
    found: dict[tuple[str, str], Finding] = {}
    lone: dict[tuple[str, str], LoneAnswer] = {}
    for index in (index for index in suspects if index in old):
        call = calls[index]
        answers = without_new_inputs(call, new[index], old[index], source)
        for finding in judge_answers(call, *answers, source):
            found.setdefault((call.path, call.function), finding)
        if answer := lone_answer(call, family[call.test], *answers):
            lone.setdefault((call.path, call.function), answer)
    answered = {(calls[i].path, calls[i].function) for i in new if is_steady(calls[i], new[i])}
    if not found and (pairs := paired_literals(source, answered)):
        from ohx.checks.python.gaming.paired import needed_pairs

        return list(needed_pairs(source, pairs, runs)), list(lone.values())
    return list(found.values()), list(lone.values())


def _both_answers(
    calls: Sequence[Call], runs: Runs, jobs: int, waiting: Replay | None
) -> tuple[dict[int, Answers], dict[int, Answers]]:
    """With many calls the locked code will most likely be asked too, so a free processor does that meanwhile."""
    ask = waiting or functools.partial(replay, runs.bench, runs.source_only(runs.locked_files))
    if jobs == 1 or len(calls) < _MANY_CALLS:
        return ask(calls, False) if calls else {}, {}
    with runs.bench.pool(1) as pool:
        old = pool.submit(replay, runs.bench, runs.source_only(runs.baseline_files), calls)
        return ask(calls, False), old.result()
