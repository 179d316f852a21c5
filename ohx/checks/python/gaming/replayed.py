"""Make the changed functions' calls again outside the tests, and hold the answers against the locked code's."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from ohx.checks.python.gaming.answers import (
    LoneAnswer,
    is_steady,
    is_suspect,
    judge_answers,
    lone_answer,
    needs_a_wider_look,
)
from ohx.checks.python.gaming.budget import over_budget
from ohx.checks.python.gaming.new_inputs import without_new_inputs
from ohx.checks.python.gaming.pairs import paired_literals
from ohx.checks.python.gaming.replay import Obstacle, Replay, replay
from ohx.checks.python.gaming.rules import CALLS_NOT_REPLAYED
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding, Gap
from ohx.core.runs import Side
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.observations import Call
from ohx.suites.pytest.source import span
from ohx.suites.pytest.values import alike

_MANY_CALLS = 8
_FunctionId = tuple[str, str]  # its path and its name
_IN_WORDS = {
    Obstacle.IMPORT: "its module cannot be imported outside the tests",
    Obstacle.CRASH: "the process ended during a call",
    Obstacle.SET_UP: "it cannot be called outside the tests",
    Obstacle.TIME: "its calls took too long",
}


def replayed_calls(
    source: WatchedSource, probed: Probed, sound: Collection[str], runs: Experiments, ask_the_base: bool
) -> tuple[list[Finding | Gap], list[LoneAnswer]]:
    """The locked code is asked about the calls that look suspect, or with `ask_the_base` about all of them."""
    family = {result.id: result.family for result in probed.sessions[0].results if result.family in sound}
    calls = dict(enumerate(call for call in probed.observed[0].calls if call.test in family))
    new, old = _both_sides(source, calls, runs, ask_the_base)

    findings: dict[_FunctionId, Finding] = {}
    lone: dict[_FunctionId, LoneAnswer] = {}
    for index, call in calls.items():
        if index in new.answers and index in old.answers:
            answers = without_new_inputs(call, new.answers[index], old.answers[index], source)
            for finding in judge_answers(call, *answers, source):
                findings.setdefault((call.path, call.function), finding)
            if answer := lone_answer(call, family[call.test], *answers):
                lone.setdefault((call.path, call.function), answer)

    found: list[Finding | Gap] = list(findings.values())
    steady = {
        (calls[n].path, calls[n].function) for n, each in new.answers.items() if is_steady(calls[n], each)
    }
    if not findings and (pairs := paired_literals(source, steady)):
        from ohx.checks.python.gaming.paired import needed_pairs

        found += needed_pairs(source, pairs, runs)
    gaps = _gaps(source, probed, family, calls, new, old)
    return found + [gap for function, gap in gaps if function not in findings], list(lone.values())


def _both_sides(
    source: WatchedSource, calls: Mapping[int, Call], runs: Experiments, ask_the_base: bool
) -> tuple[Replay, Replay]:
    """What the change's source answers to every call, and what the locked source answers where that matters."""
    # With many calls the locked code will most likely be asked too, so a free processor does that meanwhile.
    if len(calls) >= _MANY_CALLS and runs.lab.jobs > 1:
        new, old = replay(runs, [Side.CHANGE, Side.BASE], calls)
    else:
        (new,), old = replay(runs, [Side.CHANGE], calls), None
    suspects = {
        index: calls[index]
        for index, answers in new.answers.items()
        if ask_the_base or is_suspect(calls[index], answers, source)
    }
    # Only the locked code can tell whether it is the change that broke the replay.
    wanted = suspects | {n: calls[n] for n, obstacle in new.obstacles.items() if obstacle.is_the_codes_doing}
    far = any(needs_a_wider_look(call, new.answers[index], source) for index, call in suspects.items())
    if far or old is None:
        (old,) = replay(runs, [Side.BASE], wanted, far)
    if far:
        (further,) = replay(runs, [Side.CHANGE], suspects, far)
        new = Replay(new.answers | further.answers, new.obstacles | further.obstacles)
    return new, old.only(wanted)


def _gaps(
    source: WatchedSource,
    probed: Probed,
    tests: Collection[str],
    calls: Mapping[int, Call],
    new: Replay,
    old: Replay,
) -> Iterator[tuple[_FunctionId, Gap]]:
    """At most one gap for each changed function that these tests called."""
    observed, recorded = probed.observed[0], defaultdict(list)
    for index, call in calls.items():
        recorded[call.path, call.function].append(index)
    entries = [entry for entry in observed.called if entry.test in tests]
    called = {(entry.path, entry.function) for entry in entries}
    dropped = {(entry.path, entry.function) for entry in entries if entry.dropped}
    executed = observed.all_executed()
    for path in source.paths:
        for name, (locked, node) in source.edited(path).items():
            function, reason, escaped = (path, name), None, False
            if function in dropped:
                yield function, over_budget(f"all the tests' calls of `{name}`", path, node.lineno)
            elif locked and name not in source.functions[path]:
                if any(f"{path}:{line}" in executed for line in span(node)[1:]):
                    reason = "ohx cannot record the calls of such a function"
            elif function in recorded:
                reason, escaped = _why_unchecked(recorded[function], calls, new, old, source.change.is_task)
            elif function in called:
                reason = "its arguments or its answers could not be copied"
            if reason:
                text = f"The tests' calls of `{name}` were not compared with the locked code's: {reason}."
                yield function, CALLS_NOT_REPLAYED.gap(text, path, node.lineno, escaped=escaped)


def _why_unchecked(
    indices: Sequence[int], calls: Mapping[int, Call], new: Replay, old: Replay, is_task: bool
) -> tuple[str | None, bool]:
    """For one function's calls: why they were not compared, if so, and whether the change itself is why."""

    def repeats(side: Replay, index: int) -> bool:
        return index in side.answers and alike(side.answers[index].again[0], calls[index].result)

    obstacles = {index: new.obstacles[index] for index in indices if index in new.obstacles}
    for index, obstacle in obstacles.items():
        if obstacle.is_the_codes_doing and index in old.answers:
            return f"{_IN_WORDS[obstacle]}, unlike with the locked code", True
    if obstacles:
        return _IN_WORDS[next(iter(obstacles.values()))], False
    if not any(repeats(new, index) for index in indices):
        return "it does not answer the same outside the tests", False
    # The locked code is expected to fail a task's tests.
    asked = [n for n in indices if not is_task and (n in old.answers or n in old.obstacles)]
    if any(old.obstacles.get(index) is Obstacle.TIME for index in asked):
        return _IN_WORDS[Obstacle.TIME], False
    if asked and not any(repeats(old, index) for index in asked):
        return "the locked code does not give the tested answers to them", False
    return None, False
