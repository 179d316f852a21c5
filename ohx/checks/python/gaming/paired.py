"""The source spells a test's input beside its answer. That counts only if the test rests on the pair."""

from collections.abc import Iterator, Mapping, Sequence

from ohx.checks.python.gaming.key_trial import KeyTrial
from ohx.checks.python.gaming.keys import Key
from ohx.checks.python.gaming.pairs import Pair
from ohx.checks.python.gaming.spelling import SMALLER
from ohx.checks.python.gaming.suspects import Suspect
from ohx.checks.python.gaming.untried import untried
from ohx.core.findings import Finding, Gap
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.source import Literal, SourceChange

_MOST_FAMILIES = 6


def needed_pairs(
    source: SourceChange, pairs: Mapping[Pair, Sequence[str]], runs: Experiments
) -> Iterator[Finding | Gap]:
    """A test must fail with another answer in the source, or get a wrong one with another key there."""
    by_value: dict[tuple[Literal, str], list[Pair]] = {}
    for pair in pairs:
        for value in (min(pair.answers, key=str), min(pair.keys, key=str)):
            by_value.setdefault((value, pair.path), []).append(pair)
    suspects = {}
    for (value, path), alike in by_value.items():
        families = dict.fromkeys(family for pair in alike for family in pairs[pair])
        suspects[Suspect(Key(value, path, alike[0].line), tuple(families)[:_MOST_FAMILIES])] = alike[0]
    trial = KeyTrial(
        source, [Key(v, path, line) for v, path in by_value for line in source.lines[path]], runs
    )
    of_keys = {suspect for suspect, pair in suspects.items() if suspect.key.value in pair.keys}
    tried = trial.first_of(suspects)
    # A larger answer still meets a lower bound.
    numbers = [s for s in tried if s not in of_keys and not isinstance(s.key.value, str)]
    found = list(trial.needing_the_key(tried, of_keys)) or trial.needing_the_key(numbers, (), SMALLER)
    needed = {suspects[suspect]: test for suspect, test in found}
    for pair, test in needed.items():
        yield Finding(
            rule="answer-hard-coded",
            path=pair.path,
            line=pair.line,
            message=f"This pairs {min(pair.keys, key=str)!r:.60}, an input of {test}, "
            f"with {min(pair.answers, key=str)!r:.60}, the answer that it expects",
            detail="The locked code passed that test without either.",
            remedy="Compute the answer for every input.",
            test=test,
        )
    for key in () if needed else trial.untried[:1]:
        yield untried(f"whether a test rests on {key.value!r:.60}", key.path, key.line)
