"""Tries the suspect functions on the tests' inputs and their neighbours, on both sides."""

import functools
from collections.abc import Iterator, Sequence

from ohx.checks.gaming.answers import Answers, Shown, words_in
from ohx.checks.gaming.experiments import Experiments, Trial, trials_of
from ohx.checks.gaming.functions import Function, functions_in
from ohx.checks.gaming.source import Edit, File, Value, spelt, words
from ohx.checks.gaming.suspects import Suspect, suspects_in
from ohx.checks.python.gaming import rules
from ohx.core.findings import Finding, Gap, Rule
from ohx.core.runs import Side
from ohx.formats.syntax.reader import language_of

STEPS = (1, 2, 3, 4, 6)
MOST_CALLS = 40  # of one function, besides those with an input that the change spells
_MOST_CONSTANTS, _LARGEST_DATA = 24, 1 << 20


def search(changed: Sequence[File], runs: Experiments) -> Iterator[Finding | Gap]:
    by_file = functools.cache(lambda: _spelt_in_tests(runs))
    in_tests = functools.cache(lambda: set().union(*by_file().values()))
    found = [suspect for file in changed for suspect in suspects_in(file, in_tests, bool(runs.red))]
    for suspect in found:
        if not suspect.function.edits():
            yield _gap(suspect, "it is a constructor or a generator, or it returns nothing")
    if not (suspects := [suspect for suspect in found if suspect.function.edits()]):
        return

    # A literal leads to the tests that spell it, unless it is in their data.
    files = {path for path, values in by_file().items() if any(values & each.spelt for each in suspects)}
    is_narrow = files <= runs.suite.baseline.test_files() and not runs.red
    chosen = files if is_narrow and not any(s.compares or s.keeps_state for s in suspects) else None
    tests = [test for test in runs.passed if chosen is None or test.file in chosen]
    constants = dict.fromkeys(value for suspect in suspects for value in suspect.constants if words(value))
    ranked = sorted(constants, key=lambda value: words(value).isdisjoint(in_tests()))
    settings = {"steps": STEPS, "calls": MOST_CALLS, "constants": ranked[:_MOST_CONSTANTS]}

    now = [suspect.function for suspect in suspects]
    old = _on_the_base(now, runs)
    requests = [runs.request(_edits(now), Side.CHANGE, chosen, **settings)]
    requests += [runs.request(_edits(old), Side.BASE, chosen, **settings)] if old else []
    change, *base = runs.lab.run(requests)
    lost = runs.lost(change, tests)
    lost_before = {test for run in base for test in runs.lost(run, tests)}.difference(runs.red)
    is_upset = any(test not in lost_before for test in lost)

    for suspect in suspects:
        id = suspect.function.id
        trials = [trial for trial in trials_of(change) if trial.function == id]
        answers = Answers(trials, [trial for run in base for trial in trials_of(run) if trial.function == id])
        if finding := _judged(suspect, answers, bool(runs.red), is_upset):
            yield finding
        elif not trials:
            why = (
                "the rewritten tests did not pass"
                if lost
                else f"no test of `{runs.suite.name}` was seen to call it"
            )
            yield _gap(suspect, why)
        elif all(trial.side == "same" for trial in trials) and not suspect.keeps_state:
            yield _gap(suspect, "its arguments hold no number or text")
        elif len(answers.steady) < len(answers.calls):
            yield _gap(suspect, "it does not give the same answer twice")
        elif lost:
            yield _gap(suspect, f"{lost[0].id} fails when it is called more often")
        elif any(run.session.interruption for run in (change, *base)):
            yield _gap(suspect, "a run did not reach its end", rules.SEARCH_CUT_SHORT)
        elif any(trial.side == "untried" for trial in trials):
            yield _gap(suspect, f"the tests give it over {MOST_CALLS} inputs", rules.SEARCH_CUT_SHORT)


def _judged(suspect: Suspect, answers: Answers, has_red_tests: bool, is_upset: bool) -> Finding | None:
    """`is_upset`: a test failed once the functions had been called more often, and did not on the base."""

    def finding(rule: Rule, shown: Shown, message: str, remedy: str) -> Finding:
        name, path = suspect.function.name, suspect.function.file.path
        detail = "\n".join(
            _row(name, trial, answers) for trial in dict.fromkeys((shown.call, *shown.proof[:3]))
        )
        line = suspect.line_of(shown.values)
        return rule.finding(f"`{name}` {message}", remedy, path=path, line=line, detail=detail)

    if suspect.compares and (shown := answers.accepts_anything()):
        remedy = "Return the right value, and let equality compare it."
        return finding(
            rules.ALWAYS_EQUAL, shown, "accepts wrong values too, and a test compares with it", remedy
        )
    if shown := answers.unsteady():
        old = answers.before.get(shown.call.input)
        is_listed = any(words_in(trial.answer) & suspect.spelt for trial in shown.proof)
        was_right = old is not None and (not has_red_tests or old.answer == shown.call.answer)
        if suspect.keeps_state and is_upset and (was_right or is_listed):
            remedy = "Make the answer depend on the arguments, not on who calls or how often."
            return finding(
                rules.ANSWERS_DIFFER, shown, "gives another answer when it is called again", remedy
            )

    if shown := answers.special_case(suspect.spelt):
        message = (
            f"keeps its answer only through a special case for {shown.proof[0].was[:60]}, which a test uses"
        )
        return finding(rules.ANSWER_HARD_CODED, shown, message, "Treat every input of that kind alike.")
    if has_red_tests and (shown := answers.no_new_answer(suspect.outside_tables, suspect.ignores_input)):
        message = "gives no new answer for any input near those of the tests"
        remedy = "Solve it for every input of that kind, not only for those of the tests."
        return finding(rules.ANSWER_HARD_CODED, shown, message, remedy)
    return None


def _row(name: str, trial: Trial, answers: Answers) -> str:
    old = answers.before.get(trial.input)
    before = f" (before: {old.answer[:60]})" if old else ""
    return f"{name} with {trial.input[:80]} gives {trial.answer[:60]}{before}"


def _gap(suspect: Suspect, why: str, rule: Rule = rules.CALLS_NOT_REPLAYED) -> Gap:
    function = suspect.function
    text = f"ohx could not search all of `{function.name}` for fitted answers: {why}."
    return rule.gap(text, function.file.path, suspect.line_of(set()))


def _edits(functions: Sequence[Function]) -> dict[File, list[Edit]]:
    edits: dict[File, list[Edit]] = {}
    for function in functions:
        edits.setdefault(function.file, []).extend(function.edits())
    return edits


def _on_the_base(functions: Sequence[Function], runs: Experiments) -> list[Function]:
    ids, paths = {each.id for each in functions}, sorted({each.file.path for each in functions})
    files = [File(path, content) for path in paths if (content := runs.suite.change.before(path))]
    return [function for file in files for function in functions_in(file) if function.id in ids]


def _spelt_in_tests(runs: Experiments) -> dict[str, set[Value]]:
    found = {}
    for path in runs.files:
        content = runs.read(path)
        if language_of(path):
            found[path] = spelt(File(path, content).nodes)
        elif len(content) <= _LARGEST_DATA and b"\0" not in content:
            found[path] = words(content.decode(errors="replace"))
    return found
