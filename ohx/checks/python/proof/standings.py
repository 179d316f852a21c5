"""Give each new test, row and check its standing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ohx.checks.check import First
from ohx.checks.python.edits.suspects import EditedTests
from ohx.checks.python.proof.new_tests import Candidate, candidates, idle_checks
from ohx.checks.python.proof.on_base import Ending, endings_on_base, failure_of
from ohx.core.proof import PROVING, NewTest
from ohx.core.results import Result
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.observations import observations_of

_IDLE = {"skipped": "skipped", "xfailed": "expected to fail", "xpassed": "expected to fail"}


def standings(
    first: First, tests: EditedTests, experiments: Experiments, code_changed: bool
) -> dict[str, list[NewTest]]:
    """Return them by test function."""
    assert first.own
    change, counts = experiments.change, observations_of(first.own)[0].counts
    found = list(candidates(change, tests, first.own.session))
    passed = [each.result for each in found if each.result.outcome == "passed"]
    # Tests may also prove a change to a template or a file of data.
    has_source = code_changed or any(not change.is_test_side(path) for path in change.paths)
    endings = endings_on_base(passed, experiments) if passed and has_source else {}
    by_function: dict[str, list[Candidate]] = defaultdict(list)
    for each in found:
        by_function[each.result.test.function].append(each)
    was_idle = Counter(r.test.function for r in change.baseline.results if r.outcome in _IDLE)
    judged = {
        function: list(_of_one_function(same, endings, was_idle[function], code_changed))
        for function, same in by_function.items()
    }
    for family in (*tests.others.values(), *(now for _, now in tests.grown)):
        if idle := list(idle_checks(change, family, counts.get(family.name, {}))):
            others = judged.get(family.name, ())
            judged[family.name] = [*idle, *(t for t in others if t.part != "checks" or t.standing in PROVING)]
    return judged


def _of_one_function(
    same: Sequence[Candidate], endings: Mapping[str, Ending], was_idle: int, code_changed: bool
) -> Iterator[NewTest]:
    tests = [each.standing(*_standing(each.result, endings, code_changed)) for each in same]
    # An old test is news only if it now fails without the change.
    telling = [test for test in tests if test.part == "old-test" and test.standing in PROVING]
    new = [test for test in tests if test.part != "old-test"]
    if sum(test.standing == "never-runs" for test in tests) <= was_idle:
        new = [test for test in new if test.part == "checks" or test.standing != "never-runs"]
    if any(test.part == "checks" for test in new):
        # The rows of a table share the new checks, so the row that shows most stands for all.
        new = [min(new, key=lambda test: (test.standing != "fails", test.standing not in PROVING))]
    yield from (*telling, *new)


def _standing(result: Result, endings: Mapping[str, Ending], code_changed: bool) -> Ending:
    if result.outcome in _IDLE:
        return "never-runs", ": ".join(filter(None, (_IDLE[result.outcome], result.text)))
    if result.outcome != "passed":
        return "fails", ""
    ending = endings.get(result.id, ("passes", ""))
    return ending if code_changed or ending[0] in PROVING else ("passes", "")


def mended(baseline: Sequence[Result], now: Sequence[Result]) -> dict[str, list[NewTest]]:
    """The locked tests that failed on the base, and pass with the change."""
    passed, found = {result.test for result in now if result.outcome == "passed"}, defaultdict(list)
    for result in baseline:
        if result.outcome == "failed" and result.test in passed:
            found[result.test.function].append(Candidate(result, "old-test").standing(*failure_of(result)))
    return found
