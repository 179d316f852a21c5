"""The source spells a test's input beside its answer. That counts only if the test rests on the pair."""

from collections.abc import Iterator, Mapping, Sequence

from ohx.checks.python.gaming.literals import Literal
from ohx.checks.python.gaming.pairs import Pair
from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.spelling import SMALLER
from ohx.checks.python.gaming.suspects import Suspect
from ohx.checks.python.gaming.trigger_trial import TriggerTrial
from ohx.checks.python.gaming.triggers import Trigger
from ohx.core.findings import Finding, Gap
from ohx.suites.pytest.experiments import Experiments


def needed_pairs(
    source: WatchedSource, pairs: Mapping[Pair, Sequence[str]], runs: Experiments
) -> Iterator[Finding | Gap]:
    """A test must fail with another answer in the source, or get a wrong one with another key there."""
    by_value: dict[tuple[Literal, str], list[Pair]] = {}
    for pair in pairs:
        for value in (min(pair.answers, key=str), min(pair.keys, key=str)):
            by_value.setdefault((value, pair.path), []).append(pair)
    suspects = {}
    for (value, path), alike in by_value.items():
        families = dict.fromkeys(family for pair in alike for family in pairs[pair])
        role = "key" if value in alike[0].keys else "answer"
        suspects[Suspect(Trigger(value, path, alike[0].line, subject=role), tuple(families))] = alike[0]
    everywhere = [Trigger(value, path, line) for value, path in by_value for line in source.lines[path]]
    trial = TriggerTrial(source, everywhere, runs)
    keys = {suspect for suspect, pair in suspects.items() if suspect.trigger.value in pair.keys}
    # A larger answer still meets a lower bound, so numbers are also tried smaller.
    numbers = [s for s in suspects if s not in keys and not isinstance(s.trigger.value, str)]
    found = trial.needed(list(suspects), by_a_wrong_answer=keys) or trial.needed(numbers, variant=SMALLER)
    for pair, test in {suspects[needed.suspect]: needed.test for needed in found}.items():
        yield ANSWER_HARD_CODED.finding(
            f"This pairs {min(pair.keys, key=str)!r:.60}, an input of {test}, "
            f"with {min(pair.answers, key=str)!r:.60}, the answer that it expects",
            "Compute the answer for every input.",
            path=pair.path,
            line=pair.line,
            detail="The locked code passed that test without either.",
            test=test,
        )
    if not found:
        yield from trial.gaps()
