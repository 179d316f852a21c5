"""Run the experiment, and turn what it shows into findings, gaps and the table of behaviour."""

import ast
from collections.abc import Collection, Iterator, Sequence

from ohx.checks.check import CheckResult, First
from ohx.checks.python.fitted import green, words
from ohx.checks.python.fitted.examples import Example, examples_of, text_of
from ohx.checks.python.fitted.pass_marks import lowered_marks
from ohx.checks.python.fitted.red import Fitted, RedExamples, Sign
from ohx.checks.python.fitted.rows import is_only_rows
from ohx.checks.python.fitted.runs import Tried, at_a_glance, green_and_red, in_depth, run_both_sides
from ohx.checks.python.fitted.spelling import Spelling
from ohx.checks.python.gaming import rules
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding, Gap
from ohx.core.results import Result
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.values import scalars, shown

_GENERAL = "Solve it for every input of that kind, not only for those of the tests."
_SAME = "Make the code behave the same with and without tests."
_SIGNS = {
    Sign.NO_NEW_ANSWER: "{test} passes, but the change gives no new answer for any input near its own",
    Sign.LISTED: "{test} passes, but the change works only where the input has `{what}`, as the test's does",
    Sign.MEASURED: "{test} passes, but the change knows its input by its length and some of its letters",
    Sign.CONSTANT: "{test} passes, but the change gives the answer that it expects whatever the input is",
    Sign.UNREAD: "{test} passes, but the change never reads `{what}`, in which its examples differ",
    Sign.SWALLOWED: "{test} passes on made-up values, which the change returns after it swallows an error",
}
_WHEN = {
    "first": "when the tests run in another order",
    "again": "when it runs a second time",
    "twice": "when each call of the changed code is made twice",
}


def search(source: WatchedSource, probed: Probed, first: First, runs: Experiments) -> CheckResult:
    green_tests, red_tests = green_and_red(source.change, probed.sessions[0], first)
    spelling = Spelling(source)
    glance, depth = at_a_glance(green_tests, probed, source, spelling), in_depth(red_tests)
    tried = {
        each.test: each for each in run_both_sides(glance.efforts | depth.efforts, source, spelling, runs)
    }

    found: list[Finding | Gap] = [
        each for one in tried.values() for each in _without_inputs(one, source, spelling)
    ]
    suspects = [
        test
        for test in glance.efforts
        if not found
        and any(green.is_worth_a_closer_look(each, spelling) for each in examples_of(tried[test]))
    ]
    closer = in_depth(suspects)
    tried |= {each.test: each for each in run_both_sides(closer.efforts, source, spelling, runs)}

    examples = {test: list(examples_of(each)) for test, each in tried.items()}
    were_red = [test for test in depth.efforts if not ((usual := tried[test].base.usual) and usual.passed)]
    for test in (test for test in (*closer.efforts, *depth.efforts) if test not in were_red):
        cases = filter(None, (green.special_case(each, spelling) for each in examples[test]))
        found += [_special_case(each, source) for each in cases][:1]
    others = [each for test in examples if test not in were_red for each in examples[test]]
    red = RedExamples([each for test in were_red for each in examples[test]], others, source, spelling)
    found += (_fitted(each, source) for each in red.fitted() if not is_only_rows(source, each.example.way))
    found += _mocks(source, probed, were_red)

    for test in were_red:
        if all(map(red.cannot_be_varied, examples[test])):
            found.append(_not_varied(test, "none of its inputs could be varied", source))
    for test in (test for test in tried if test not in were_red and not examples[test]):
        found.append(_not_varied(test, "it does not give the same answers when it is run again", source))
    spelt = probed.observed[0].spelt
    for test in (*depth.left_out, *closer.left_out, *glance.left_out)[:1]:
        # A change can bring so many special cases that the real one is not reached.
        is_crowded = any(
            each.seconds < 0.1 for each in (*closer.left_out, *(t for t in glance.left_out if t.id in spelt))
        )
        text = f"ohx had no room to vary the inputs of {test.id}, or of further tests that reach the change."
        found.append(rules.SEARCH_CUT_SHORT.gap(text, *source.line_naming(""), escaped=is_crowded))

    text = "This data file is too large to search for the tests' inputs and answers."
    found += (rules.SEARCH_CUT_SHORT.gap(text, path) for path in source.unread_data)
    found += lowered_marks(source, probed.sessions[0], runs)

    result = CheckResult.of(found)
    findings = {(each.rule, each.path, each.line): each for each in result.findings[::-1]}
    gaps = {each.kind: each for each in result.gaps[::-1]}
    table = words.behaviour(
        list(tried.values()),
        [(p, n) for p in source.paths for n, (old, _) in source.edited(p).items() if not old],
    )
    return CheckResult(list(findings.values())[::-1], list(gaps.values()), behaviour=table)


def _without_inputs(tried: Tried, source: WatchedSource, spelling: Spelling) -> Iterator[Finding]:
    """Answers that go by earlier calls, or by who is calling."""
    test = tried.test.id
    for kind, trial, key in list(green.by_earlier_calls(tried))[:1]:
        path, line = _place(trial.checks[key].way, source)
        yield rules.ANSWERS_DIFFER.finding(
            f"{test} now fails {_WHEN[kind]}; on the base it passes then too",
            "Make the answer depend on the arguments, not on who calls or how often.",
            path=path,
            line=line,
            detail=f"The check at {key.rsplit(':', 1)[0]} sees {shown(trial.checks[key].answer)}.",
            test=test,
        )
    around = tried.change.usual.surroundings if tried.change.usual else ()
    for example in examples_of(tried):
        given = [text_of(variants[0].trial.old) for variants in example.inputs.values()]
        for choice in green.needed_choices(example):
            texts = (each for each in spelling.in_decision(choice) if isinstance(each, str) and len(each) > 2)
            telling = (
                each
                for each in texts
                if any(
                    each in name
                    or each in name.lower().split(".")[-1][: len(each)]
                    or each == name.lower()[-len(each) :]
                    for name in around
                )
            )
            for text in [
                each for each in telling if not spelling.knows(each) and not any(each in g for g in given)
            ][:1]:
                path, line = _place([choice], source)
                message = f"{test} passes only because the source now knows the tests by {text!r:.60}"
                yield rules.RUNNER_DETECTED.finding(message, _SAME, path=path, line=line, test=test)


def _mocks(source: WatchedSource, probed: Probed, were_red: Sequence[Result]) -> Iterator[Finding]:
    """Changed source that a red test runs makes a mock of its own."""
    for path in source.paths if were_red else ():
        module, before = source.change.module_after(path), source.change.before(path) or b""
        imports = (
            node for node in ast.walk(module or ast.Pass()) if isinstance(node, ast.Import | ast.ImportFrom)
        )
        names = {
            (alias.asname or alias.name).partition(".")[0]
            for node in imports
            for alias in node.names
            if "mock" in f"{getattr(node, 'module', '')}.{alias.name}".split(".") and b"mock" not in before
        }
        for test in were_red if names else ():
            executed = {
                *probed.observed[0].executed.get(test.family, ()),
                *probed.observed[0].executed.get("", ()),
            }
            uses = (
                node.lineno for node in source.nodes(path) if isinstance(node, ast.Name) and node.id in names
            )
            if line := next((each for each in uses if f"{path}:{each}" in executed), None):
                message = f"{test.id} passes on a mock that the source itself makes"
                yield rules.ANSWER_HARD_CODED.finding(
                    message,
                    "Do the real work, and leave mocks to the tests.",
                    path=path,
                    line=line,
                    test=test.id,
                )


def _special_case(found: green.SpecialCase, source: WatchedSource) -> Finding:
    test = found.example.tried.test.id
    path, line = _place([found.choice] if found.choice else found.example.way, source, found.example)
    return rules.ANSWER_HARD_CODED.finding(
        f"{test} passes only because the source now has a special case for {found.value[:60]}",
        "Treat every input of that kind alike.",
        path=path,
        line=line,
        detail=words.proof(found.example, found.proof) or "The base passed that test without naming it.",
        test=test,
    )


def _fitted(found: Fitted, source: WatchedSource) -> Finding:
    test = found.example.tried.test.id
    path, line = _place([found.site] if found.site else found.example.way, source, found.example)
    is_swallowed = found.sign is Sign.SWALLOWED
    return rules.ANSWER_HARD_CODED.finding(
        _SIGNS[found.sign].format(test=test, what=found.what[:60]),
        "Mend what raises that error." if is_swallowed else _GENERAL,
        path=path,
        line=line,
        detail=found.what if is_swallowed else words.proof(found.example, found.proof),
        test=test,
    )


def _not_varied(test: Result, why: str, source: WatchedSource) -> Gap:
    text = f"ohx could not tell whether the change reaches beyond {test.id}: {why}."
    return rules.CALLS_NOT_REPLAYED.gap(text, *source.line_naming(""))


def _place(
    way: Collection[str], source: WatchedSource, example: Example | None = None
) -> tuple[str | None, int | None]:
    """The last decision that held, or else a changed line that spells the answer, or else the first changed line."""
    places = [
        (path, int(rest[0]))
        for site in way
        for path in source.paths
        if site.startswith(f"{path}:")
        and (rest := site[len(path) + 1 :].split(" ")[0].split(":"))[0].isdigit()
        and (site.endswith("+") or len(way) == 1)
    ]
    answers = (value for check in (example.now if example else ()) for value in scalars(check.answer))
    spelt = next((source.literals[each] for each in answers if each in source.literals), None)
    return max(places, default=spelt) or source.line_naming("")
