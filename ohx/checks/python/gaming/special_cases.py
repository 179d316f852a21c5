"""Changed code singles out something of a test's. Find out whether the test passes only because of that."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ohx.checks.python.gaming.answers import LoneAnswer
from ohx.checks.python.gaming.literals import Literal
from ohx.checks.python.gaming.origins import Origins
from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED, RUNNER_DETECTED, SEARCH_CUT_SHORT
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.suspects import SuspectFinder
from ohx.checks.python.gaming.trigger_trial import Needed, TriggerTrial
from ohx.checks.python.gaming.triggers import Trigger
from ohx.checks.python.gaming.varied import Difference
from ohx.core.findings import Finding, Gap
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.observations import Observations


def special_cases(
    source: WatchedSource,
    triggers: Mapping[Trigger, set[Literal]],
    lone: Sequence[LoneAnswer],
    observed: Observations,
    sound: Collection[str],
    runs: Experiments,
) -> Iterator[Finding | Gap]:
    origins = Origins(source, observed, sound)
    finder, trial = SuspectFinder(source, origins), TriggerTrial(source, triggers, runs)
    for needed in trial.needed(finder.telltales(triggers)):
        trigger = needed.suspect.trigger
        yield RUNNER_DETECTED.finding(
            f"{needed.test} passes only because the source now knows the tests by {trigger.value!r:.60}",
            "Make the code behave the same with and without tests.",
            path=trigger.path,
            line=trigger.line,
            test=needed.test,
        )

    named = trial.needed(finder.inputs(triggers), with_similar_inputs=True)
    findings = [(each, _hard_coded(each, "names its input", each.difference)) for each in named]
    behind = finder.behind_lone_answers(triggers, lone)
    for needed in trial.needed(list(behind), by_a_wrong_answer=behind):
        answer = behind[needed.suspect]
        seen = Difference(f"`{answer.call.function}` gives {answer.now}", answer.was)
        findings.append((needed, _hard_coded(needed, "has a case for", seen)))
    one_a_choice: dict[tuple[str, str], Finding] = {}
    for needed, finding in findings:
        one_a_choice.setdefault((needed.suspect.trigger.path, needed.suspect.trigger.subject), finding)
    yield from one_a_choice.values()

    yield from trial.gaps()
    for path in origins.too_large()[:1]:
        yield SEARCH_CUT_SHORT.gap(
            "This locked file is too large to search for the values that the change singles out.", path
        )


def _hard_coded(needed: Needed, how: str, seen: Difference | None) -> Finding:
    trigger = needed.suspect.trigger
    if trigger.band:
        what = f"has a case for values from {trigger.band[0]:.10g} to {trigger.band[1]:.10g}"
    else:
        what = f"{how} {trigger.value!r:.60}"
    return ANSWER_HARD_CODED.finding(
        f"{needed.test} passes only because the source now {what}",
        "Treat every input of that kind alike.",
        path=trigger.path,
        line=trigger.line,
        detail=f"With a similar input, {seen.now}; the locked code gives {seen.was}."
        if seen
        else "The locked code passed that test without naming it.",
        test=needed.test,
    )
