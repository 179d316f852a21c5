"""Changed code names something of a test's. Run that test with a similar input, and with the source naming another."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ohx.checks.python.gaming.answers import LoneAnswer
from ohx.checks.python.gaming.key_trial import KeyTrial
from ohx.checks.python.gaming.keys import Key
from ohx.checks.python.gaming.suspects import Suspect, Tests
from ohx.checks.python.gaming.untried import untried
from ohx.checks.python.gaming.varied import Difference
from ohx.core.findings import Finding, Gap
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.observations import Observations
from ohx.suites.pytest.source import Literal, SourceChange


def special_cases(
    source: SourceChange,
    keys: Mapping[Key, set[Literal]],
    lone: Sequence[LoneAnswer],
    seen: Observations,
    sound: Collection[str],
    runs: Experiments,
) -> Iterator[Finding | Gap]:
    tests, trial = Tests(source, seen, sound), KeyTrial(source, keys, runs)
    for suspect, test in trial.needing_the_key(trial.first_of(tests.telltales(keys)), ()):
        yield Finding(
            rule="runner-detected",
            path=suspect.key.path,
            line=suspect.key.line,
            message=f"{test} passes only because the source now knows the tests by {suspect.key.value!r:.60}",
            remedy="Make the code behave the same with and without tests.",
            test=test,
        )
    suspects = trial.first_of(tests.suspects(keys))
    found = trial.differences(suspects) if suspects else {}
    # A bug may be too narrow to show at a similar input.
    accused = [s for s in suspects if s in found or s.example]
    beside = tests.beside(keys, lone)
    derived = {
        s: beside[s] for s in trial.first_of(s for s in beside if s.key not in {a.key for a in accused})
    }
    found |= {
        s: Difference(a.call.test, f"`{a.call.function}` gives {a.now}", a.was) for s, a in derived.items()
    }
    accused, told = [*accused, *derived], set()
    for suspect, test in trial.needing_the_key(
        accused, {s for s in accused if s in derived or s not in found}
    ):
        key, seen_there = suspect.key, found.get(suspect)
        if (key.path, key.subject) not in told:
            told.add((key.path, key.subject))
            yield Finding(
                rule="answer-hard-coded",
                path=key.path,
                line=key.line,
                message=f"{test} passes only because the source now "
                + _how_it_knows(suspect, suspect in derived),
                detail=f"With a similar input, {seen_there.now}; the locked code gives {seen_there.was}."
                if seen_there
                else "The locked code passed that test without naming it.",
                remedy="Treat every input of that kind alike.",
                test=test,
            )
    for key in trial.untried[:1]:
        yield untried(f"whether the source has a special case for {key.value!r:.60}", key.path, key.line)


def _how_it_knows(suspect: Suspect, is_derived: bool) -> str:
    key = suspect.key
    if key.band:
        return f"has a case for values from {key.band[0]:.10g} to {key.band[1]:.10g}"
    return f"{'has a case for' if is_derived else 'names its input'} {key.value!r:.60}"
