"""Make the changed functions' calls again outside the tests, and hold the answers against the locked code's."""

from collections.abc import Collection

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
from ohx.core.findings import Finding, Gap
from ohx.core.runs import Side
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.replay import Answers, replay
from ohx.suites.pytest.source import SourceChange

_MANY_CALLS = 8


def replayed_calls(
    source: SourceChange,
    execution: Probed,
    sound: Collection[str],
    runs: Experiments,
    has_keys: bool,
) -> tuple[list[Finding | Gap], list[LoneAnswer]]:
    family = {result.id: result.family for result in execution.sessions[0].results}
    calls = [call for call in execution.observed[0].calls if family.get(call.test) in sound]
    new: dict[int, Answers] = {}
    old: dict[int, Answers] = {}
    # With many calls the locked code will most likely be asked too, so a free processor does that meanwhile.
    if len(calls) >= _MANY_CALLS and runs.lab.jobs > 1:
        new, old = replay(runs, [Side.CHANGE, Side.BASE], calls)
    elif calls:
        (new,) = replay(runs, [Side.CHANGE], calls)
    suspects = [
        index for index, answers in new.items() if has_keys or is_suspect(calls[index], answers, source)
    ]
    far = any(needs_a_wider_look(calls[index], new[index], source) for index in suspects)

    def ask(side: Side) -> dict[int, Answers]:
        (found,) = replay(runs, [side], [calls[index] for index in suspects], far)
        return {suspects[position]: answers for position, answers in found.items()}

    if suspects and (far or not old):
        old = ask(Side.BASE)
    if far:
        new |= ask(Side.CHANGE)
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
