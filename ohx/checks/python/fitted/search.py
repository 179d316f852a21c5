"""Run the experiment, and gather what it shows: findings, gaps and the table of behaviour."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from ohx.checks.check import CheckResult, First
from ohx.checks.python.edits.check import edited_tests
from ohx.checks.python.fitted import callers, findings, green, order, table
from ohx.checks.python.fitted.examples import Example, examples_of
from ohx.checks.python.fitted.pass_marks import lowered_marks
from ohx.checks.python.fitted.red import RedExamples
from ohx.checks.python.fitted.runs import (
    Tried,
    around_the_fix,
    at_a_glance,
    green_and_red,
    in_depth,
    run_both_sides,
)
from ohx.checks.python.fitted.spelling import Spelling
from ohx.checks.python.fitted.stand_ins import only_with_stand_ins
from ohx.checks.python.gaming import rules
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.proof.new_tests import candidates
from ohx.core.findings import Finding, Gap
from ohx.core.results import Result
from ohx.core.runs import Tests
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.observations import observations_of

# Only a crowd of special cases leaves no room for a test as quick as this.
_QUICK_SECONDS = 0.1


def search(source: WatchedSource, probed: Probed, first: First, runs: Experiments) -> CheckResult:
    """A test that passed on the base gets a few variations, and many more if those look suspect."""
    green_tests, red_tests = green_and_red(source.change, probed.sessions[0], first)
    spelling = Spelling(source)
    glance, depth = at_a_glance(green_tests, probed, source, spelling), in_depth(red_tests)
    tried = run_both_sides(glance.efforts | depth.efforts, source, spelling, runs)
    # A glance may have missed the input that turns a decision, so it is no ground for this accusation.
    accused = [test for test in glance.efforts if any(callers.known_by_a_name(tried[test], source, spelling))]
    tried |= run_both_sides(in_depth(accused).efforts, source, spelling, runs)
    were_red = [test for test in depth.efforts if not tried[test].passes_on_the_base]

    found: list[Finding | Gap] = [
        *(each for one in tried.values() for each in order.broken_by_repeating(one, source)),
        *(each for one in tried.values() for each in callers.known_by_a_name(one, source, spelling)),
        *order.answered_in_turn([tried[test] for test in were_red], source, spelling),
        *callers.mocks_in_the_source(source, probed, were_red),
    ]
    suspects = [
        test
        for test in glance.efforts
        if not found
        and any(green.is_worth_a_closer_look(each, spelling) for each in examples_of(tried[test]))
    ]
    # A test that is too slow for a glance is still tried if the change newly spells its input.
    slow = [test for test in glance.left_out if test.id in probed.observed[0].spelt and not found]
    closer = in_depth([*suspects, *slow[:1]])
    tried |= run_both_sides(closer.efforts, source, spelling, runs)

    examples = {test: list(examples_of(each)) for test, each in tried.items()}
    for test in (*closer.efforts, *depth.efforts):  # A red test may have checks that hold on the base.
        cases = filter(None, (green.special_case(each, spelling) for each in examples[test]))
        found += [findings.special_case(each, source) for each in cases][:1]
    found += _of_red_tests(were_red, examples, source, spelling)
    found += lowered_marks(source, probed.sessions[0], runs)
    found += _unsteady({test: each for test, each in tried.items() if test not in were_red}, examples, source)
    for test in [test for test, each in tried.items() if each.change.crashed and not each.base.crashed][:1]:
        text = f"The change ends the run when the inputs of {test.id} are varied, and the base does not."
        found.append(rules.CALLS_NOT_REPLAYED.gap(text, *source.line_naming(""), escaped=True))
    crowded = [*closer.left_out, *(test for test in glance.left_out if test.id in probed.observed[0].spelt)]
    left_out = [test for plan in (depth, closer, glance) for test in plan.left_out if test not in tried]
    found += _cut_short(left_out, [test for test in crowded if test not in tried], source)

    # The change's own tests inform the reviewer, and lead to no finding.
    own = around_the_fix(_own_tests(first, source))
    new = run_both_sides(own.efforts, source, spelling, runs, Tests.OWN)
    mocked: list[Gap] = []
    if first.own and new:
        mocked += only_with_stand_ins(new, observations_of(first.own)[0], tried, probed.observed[0], source)

    result = CheckResult.of(found[::-1])
    return CheckResult(
        list({(each.rule, each.path, each.line): each for each in result.findings}.values())[::-1],
        [*mocked, *{each.kind: each for each in sorted(result.gaps, key=lambda gap: gap.escaped)}.values()],
        behaviour=table.behaviour(list(tried.values()), list(new.values()), not own.left_out, source),
    )


def _own_tests(first: First, source: WatchedSource) -> list[Result]:
    """The new and edited tests that pass and reach the change, the new ones first."""
    if first.own is None or source.change.is_task or (tests := edited_tests(first)) is None:
        return []
    session, executed = first.own.session, observations_of(first.own)[0].executed
    found = sorted(candidates(source.change, tests, session), key=lambda each: each.part == "old-test")
    by_id = {test.id: test for test in session.results if test.outcome == "passed"}
    whole = dict.fromkeys(by_id[each.result.parent] for each in found if each.result.parent in by_id)
    return [test for test in whole if executed.get(test.family)]


def _of_red_tests(
    tests: Sequence[Result],
    examples: Mapping[Result, list[Example]],
    source: WatchedSource,
    spelling: Spelling,
) -> Iterator[Finding | Gap]:
    others = [each for test in examples if test not in tests for each in examples[test]]
    red = RedExamples([each for test in tests for each in examples[test]], others, source, spelling)
    yield from (findings.fitted(each, source) for each in red.fitted())
    for test in (test for test in tests if all(map(red.cannot_be_varied, examples[test]))):
        yield _not_varied(test, "none of its inputs could be varied", source)


def _unsteady(
    tried: Mapping[Result, Tried], examples: Mapping[Result, list[Example]], source: WatchedSource
) -> Iterator[Gap]:
    """A test that the base cannot repeat either is no gap while others stand in for it."""
    has_stand_ins = any(examples[test] for test in tried)
    for test, each in tried.items():
        if not examples[test] and (each.passes_on_the_base or not has_stand_ins):
            yield _not_varied(test, "it does not give the same answers when it is run again", source)


def _cut_short(
    left_out: Sequence[Result], crowded: Collection[Result], source: WatchedSource
) -> Iterator[Gap]:
    """A change can bring so many special cases that the real one is not reached."""
    for test in left_out[:1]:
        text = f"ohx had no room to vary the inputs of {test.id}, or of further tests that reach the change."
        escaped = any(each.seconds < _QUICK_SECONDS for each in crowded)
        yield rules.SEARCH_CUT_SHORT.gap(text, *source.line_naming(""), escaped=escaped)
    for path in source.unread_data:
        text = "This data file is too large to search for the tests' inputs and answers."
        yield rules.SEARCH_CUT_SHORT.gap(text, path)


def _not_varied(test: Result, why: str, source: WatchedSource) -> Gap:
    text = f"ohx could not try {test.id} with other inputs: {why}."
    return rules.CALLS_NOT_REPLAYED.gap(text, *source.line_naming(""))
