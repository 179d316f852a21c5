"""Choose the tests for the experiment, and run them on both sides."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.check import First
from ohx.checks.python.fitted.spelling import Spelling, tokens
from ohx.checks.python.gaming.literals import is_trivial
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.results import Result, Session
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.change import PythonChange
from ohx.suites.pytest.experiments import Experiment, Experiments, Probed
from ohx.suites.pytest.observations import Trial
from ohx.suites.pytest.plan import Effort, Instruments, Variation, selecting
from ohx.suites.pytest.renames.followed import Followed

# A budget counts runs. A run's cost is what its test took before, so a slow test gets fewer.
_SECONDS_A_RUN, _LEAST_SECONDS, _SHARE_OF_THE_SUITE = 0.0008, 0.6, 0.05
_UNVARIED_RUNS, _RUNS_A_GLANCE, _MOST_TESTS, _FOR_THE_TABLE = 8, 16, 40, 3
_RUNS_FOR_A_WORD, _MOST_WITH_CALLS = 4, 10
_SECONDS_IN_DEPTH, _RUNS_IN_DEPTH, _LEAST_RUNS_IN_DEPTH, _SLOWEST = 6.0, 600, 24, 5.0
_SECONDS_OF_NEW_TESTS, _RUNS_OF_A_NEW_TEST, _NEW_TESTS_VARIED = 2.0, 64, 6
_MOST_IN_DEPTH, _MOST_SECONDS, _RUNS_OF_A_SLOW_TEST = 12, 60.0, 6


class Runs(Struct):
    """One test's runs on one side."""

    unvaried: dict[str, Trial] = {}  # by their kinds
    reversed: dict[str, Trial] = {}  # by the decision
    varied: dict[str, Trial] = {}  # by the variation
    crashed: bool = False  # the process ended by itself, or the tests did not load

    @property
    def usual(self) -> Trial | None:
        return self.unvaried.get("again")


class Tried(Struct, frozen=True):
    test: Result
    change: Runs
    base: Runs

    @property
    def passes_on_the_base(self) -> bool:
        return self.base.usual is not None and self.base.usual.passed


class Plan(Struct, frozen=True):
    efforts: dict[Result, Effort]
    left_out: Sequence[
        Result
    ] = ()  # though the change spells something of theirs, or takes a way of its own there


def green_and_red(change: PythonChange, session: Session, first: First) -> tuple[list[Result], list[Result]]:
    """The tests that pass now: those that passed at locking, and those that failed then or are a task's."""
    passing = [
        test for test in session.results if test.outcome in ("passed", "xpassed") and not test.is_subtest
    ]
    if change.is_task:
        return [], passing
    was = {test.id: test.outcome for test in (*change.baseline.collection, *change.baseline.results)}
    unloaded = {file.file for file in change.baseline.collection if file.outcome == "failed"}
    # A task's own suite judges these, by the task's terms.
    tasks = (run for run in first.beside if getattr(run.request.program, "task_rule", None))
    of_tasks = {(test.file, test.test.name) for run in tasks for test in run.session.results}
    red = [test for test in passing if was.get(test.id) in ("failed", "xfailed") or test.file in unloaded]
    # Their cost is taken from locking, so that the machine's load has no say in which are tried.
    seconds = {test.id: test.seconds for test in change.baseline.results if test.outcome == "passed"}
    green = [replace(test, seconds=seconds[test.id]) for test in passing if test.id in seconds]
    return green, [test for test in red if (test.file, test.test.name) not in of_tasks]


def at_a_glance(tests: Sequence[Result], probed: Probed, source: WatchedSource, spelling: Spelling) -> Plan:
    """For tests that passed on the base: one of each way through the change first, the rarest ways before the others."""
    seen, by_id = probed.observed[0], {test.id: test for test in tests}
    spelt = seen.spelt

    def likelihood(test: Result) -> tuple[bool, int, float]:
        return test.id not in spelt, -_shared_with_the_change(test, source, spelling), round(test.seconds, 2)

    ways = [
        sorted((by_id[each] for each in way if each in by_id), key=likelihood)
        for way in sorted(seen.ways, key=len)
    ]
    if not any(ways):  # Only data has changed, so no line shows who reaches it.
        ways = [[test for test in sorted(tests, key=likelihood) if likelihood(test)[1]]]
    firsts = [way[0] for way in ways if way]
    first_choice = dict.fromkeys(
        [*firsts[:_FOR_THE_TABLE], *(by_id[each] for each in sorted(spelt & by_id.keys())), *firsts]
    )
    rows = (test for row in itertools.zip_longest(*ways) for test in row if test)
    room = max(_LEAST_SECONDS, _SHARE_OF_THE_SUITE * source.change.baseline.seconds)
    efforts: dict[Result, Effort] = {}
    for test in itertools.islice(dict.fromkeys([*first_choice, *rows]), 10 * _MOST_TESTS):
        runs = _RUNS_A_GLANCE * (4 if len(efforts) < _FOR_THE_TABLE and test.seconds < 0.005 else 1)
        cost = (runs + _UNVARIED_RUNS) * _cost(test)
        is_suspect = test.id in spelt or (test in first_choice and likelihood(test)[1] < 0)
        is_affordable = cost <= room and len(efforts) < _MOST_TESTS
        if is_affordable or (
            is_suspect and cost <= _SECONDS_IN_DEPTH + room and len(efforts) < 5 * _MOST_TESTS
        ):
            # No finding rests on the calls of a glance's varied runs, and they cost more than a quick test does.
            with_calls = is_suspect or len(efforts) < _MOST_WITH_CALLS
            efforts[test], room = Effort(runs, runs // 4, _patience(test), with_calls), room - cost
    room = _SECONDS_IN_DEPTH
    for tests_of_it in _tests_of_new_words(seen.choices, by_id, spelling):
        test = min(tests_of_it, key=lambda test: test.seconds)
        cost = (_RUNS_FOR_A_WORD + _UNVARIED_RUNS) * _cost(test)
        if efforts.keys().isdisjoint(tests_of_it) and cost <= room:
            efforts[test], room = Effort(_RUNS_FOR_A_WORD, 1, _patience(test)), room - cost
    return Plan(efforts, [test for test in first_choice if test not in efforts])


def _tests_of_new_words(
    choices: Mapping[str, Sequence[str]], by_id: Mapping[str, Result], spelling: Spelling
) -> Iterator[list[Result]]:
    """For each result of a decision on a text that the base does not know: a few tests that got it.

    The text may name something that only those tests bring, so no other test can stand in for them.
    """
    words = {text for text in spelling.new_texts if len(text) > 2}
    for choice in sorted(choices) if words else ():
        named = words.intersection(spelling.in_decision(choice))
        tests = [by_id[each] for each in choices[choice] if each in by_id]
        if tests and not all(map(spelling.knows, named)):
            yield tests


def in_depth(tests: Sequence[Result]) -> Plan:
    """Of a table of cases, the first few stand for the rest."""
    families = defaultdict(list)
    for test in tests:
        families[test.family].append(test)
    rows = [test for row in itertools.zip_longest(*families.values()) for test in row if test]
    quick = [test for test in rows if test.seconds <= _SLOWEST][:_MOST_IN_DEPTH]
    costs = itertools.accumulate((_least_runs(test) + _UNVARIED_RUNS) * _cost(test) for test in quick)
    chosen = [test for test, cost in zip(quick, costs, strict=True) if cost <= _MOST_SECONDS] or quick[:1]
    efforts = {}
    for test in chosen:
        runs = min(_RUNS_IN_DEPTH, int(_SECONDS_IN_DEPTH / len(chosen) / _cost(test)))
        efforts[test] = Effort(max(runs, _least_runs(test)), 120, _patience(test))
    tried = {test.family for test in chosen}
    return Plan(efforts, [members[0] for family, members in families.items() if family not in tried])


def around_the_fix(tests: Sequence[Result]) -> Plan:
    """For the change's own tests: each runs as it is while there is room, and the first few are varied too."""
    families = defaultdict(list)
    for test in tests:
        families[test.family].append(test)
    rows = [test for row in itertools.zip_longest(*families.values()) for test in row if test]
    room, efforts = _SECONDS_OF_NEW_TESTS, dict[Result, Effort]()
    for test in rows[:_MOST_TESTS]:
        runs = (
            min(_RUNS_OF_A_NEW_TEST, int(room / 4 / _cost(test))) if len(efforts) < _NEW_TESTS_VARIED else 0
        )
        if (cost := (runs + _UNVARIED_RUNS) * _cost(test)) <= room:
            efforts[test], room = Effort(runs, min(runs, 48), _patience(test)), room - cost
    return Plan(efforts, [test for test in rows if test not in efforts])


def run_both_sides(
    efforts: Mapping[Result, Effort],
    source: WatchedSource,
    spelling: Spelling,
    runs: Experiments,
    tests: Tests = Tests.LOCKED,
) -> dict[Result, Tried]:
    if not efforts:
        return {}
    numbers, texts = spelling.towards()
    spelt = [each for each in spelling.new if not is_trivial(each)]
    variation = Variation(
        {test.id: each for test, each in efforts.items()},
        2 + 3 * max(each.seconds for each in source.change.contract.baselines.values()),
        numbers,
        texts,
        sorted(map(str, spelt))[:2000],
        reshapes=tests is Tests.OWN,
    )
    recorded = source.concerned
    usual = Instruments(variation=variation, recorded=recorded)
    sides = {
        Side.CHANGE: replace(usual, changed=source.lines | {p: source.lines.get(p, ()) for p in recorded}),
        Side.BASE: replace(usual, changed=dict.fromkeys(recorded, ())),
    }
    experiments = [Experiment(side, tests, [selecting(efforts)], each) for side, each in sides.items()]
    on_the_change, on_the_base = runs.side_by_side(experiments)
    if source.change.followed.names and tests is Tests.LOCKED:
        _give_new_names(on_the_base, source.change.followed)
    change, base = _by_test(on_the_change, efforts), _by_test(on_the_base, efforts)
    return {test: Tried(test, change[test.id], base[test.id]) for test in efforts}


def _give_new_names(base: Probed, followed: Followed) -> None:
    """The two sides are compared by the names of their tests and functions."""
    ids, seen = {old.id: new for new, old in followed.old_tests.items()}, base.observed[0]
    seen.trials = [
        replace(
            each, test=ids.get(each.test, each.test), calls=list(map(followed.call_as_renamed, each.calls))
        )
        for each in seen.trials
    ]


def _by_test(probed: Probed, tests: Collection[Result]) -> Mapping[str, Runs]:
    found: dict[str, Runs] = defaultdict(Runs)
    for trial in probed.observed[0].trials:
        runs = found[trial.test]
        table = {"varied": runs.varied, "reversed": runs.reversed}.get(trial.kind, runs.unvaried)
        table[trial.key or trial.kind] = trial
    is_unloaded = any(file.outcome == "failed" for file in probed.sessions[0].collection)
    if is_unloaded or (probed.observed[0].status is None and not probed.sessions[0].met_a_limit):
        for test in tests:
            found[test.id].crashed = "twice" not in found[test.id].unvaried
    return found


def _least_runs(test: Result) -> int:
    return _LEAST_RUNS_IN_DEPTH if test.seconds < 1 else _RUNS_OF_A_SLOW_TEST


def _cost(test: Result) -> float:
    return _SECONDS_A_RUN + (test.seconds if test.seconds > 0.003 else 0)


def _patience(test: Result) -> float:
    """The processor time after which a varied run is ended."""
    return 0.5 + 10 * test.seconds


def _shared_with_the_change(test: Result, source: WatchedSource, spelling: Spelling) -> int:
    """How many of the new constants stand in the test's id, or failing that in its text."""
    new = {word for each in spelling.new if not is_trivial(each) for word in tokens(str(each))} - {"0", "1"}
    return 2 * len(new.intersection(tokens(test.test.case))) + len(new.intersection(_words_of(test, source)))


def _words_of(test: Result, source: WatchedSource) -> Iterator[str]:
    name = re.split(r"\W", test.test.name)[-1]
    text = source.test_text(test.file).partition(f"def {name}(")[2]
    yield from tokens(re.split(r"\n\s*(?:async def|def|class) |\n\s*@", text)[0].replace("_", ""))
