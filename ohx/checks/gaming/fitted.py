"""Tries the suspect functions on the tests' inputs and their neighbours, on both sides."""

from collections.abc import Iterator, Sequence

from ohx.checks.gaming.answers import Answers, Shown, words_in
from ohx.checks.gaming.experiments import Experiments, Trial, trials_of
from ohx.checks.gaming.functions import Function
from ohx.checks.gaming.loosened import loosened
from ohx.checks.gaming.source import Edit, File, Value, spelt, words
from ohx.checks.gaming.suspects import ChangedSource, Suspect
from ohx.checks.gaming.vocabulary import Vocabulary
from ohx.checks.python.gaming import rules
from ohx.core.findings import Finding, Gap, Rule
from ohx.core.results import Result
from ohx.core.runs import Run, Side

STEPS = (1, 2, 3, 4, 6)
MOST_CALLS = 40  # of one function, besides those with an input that the change spells
MOST_CONSTANTS = 200


def search(source: ChangedSource, runs: Experiments) -> Iterator[Finding | Gap]:
    vocabulary = Vocabulary(runs)
    found = list(source.suspects(vocabulary.has, bool(runs.red)))
    for suspect in found:
        if not suspect.function.can_be_tried:
            escaped = suspect.old is not None and suspect.old.can_be_tried
            yield _gap(suspect, "it is a constructor or a generator", escaped=escaped)
    if not (suspects := [suspect for suspect in found if suspect.function.can_be_tried]):
        return

    yield from loosened(suspects, runs)
    chosen = _files_to_run(suspects, vocabulary, runs)
    tests = [test for test in runs.passed if chosen is None or test.file in chosen]
    tested = {value for suspect in suspects for value in suspect.tested}
    constants = dict.fromkeys(each.value for suspect in suspects for each in suspect.constants)
    ranked = sorted(constants, key=lambda value: value not in tested)
    settings = {"steps": STEPS, "calls": MOST_CALLS, "constants": ranked[:MOST_CONSTANTS]}

    def tried(side: Side) -> Run:
        return runs.lab.run([runs.request(_edits(suspects, side, bool(runs.red)), side, chosen, **settings)])[
            0
        ]

    change = tried(Side.CHANGE)
    lost = runs.lost(change, tests)
    now = {suspect: _trials(change, suspect.function) for suspect in suspects}
    # Most often the tests' words met the change's by chance, and there is nothing to ask the base.
    is_open = lost or any(_may_be_fitted(suspect, now[suspect]) for suspect in suspects)
    base = tried(Side.BASE) if is_open and any(suspect.old for suspect in suspects) else None
    lost_before = set(runs.lost(base, tests) if base else ()).difference(runs.red)
    is_upset = any(test not in lost_before for test in lost)

    for suspect in suspects:
        answers = Answers(now[suspect], _trials(base, suspect.function) if base else [], suspect.is_disguised)
        if finding := _judged(suspect, answers, runs, is_upset):
            yield finding
        elif not now[suspect] and not lost:
            which = "no test" if chosen is None else "no test that spells its values"
            yield _gap(suspect, f"in `{runs.suite.name}`, {which} was seen to call it")
        elif answers.is_cut_off or (is_upset and not now[suspect]):
            is_slow = change.session.met_a_limit
            yield _gap(suspect, "its trials did not finish", escaped=answers.base_finished and not is_slow)
        elif any(trial.side == "untried" for trial in now[suspect]):
            why = "the tests give it too many inputs, or too large ones"
            yield _gap(suspect, why, rules.SEARCH_CUT_SHORT, escaped=len(tested) > MOST_CONSTANTS)
        elif any(run and run.session.interruption for run in (change, base)):
            yield _gap(suspect, "a run did not reach its end", rules.SEARCH_CUT_SHORT)
        elif reason := _unjudged(suspect, answers, lost, needs_base=bool(base) and not runs.red):
            yield _gap(suspect, reason)


def _files_to_run(suspects: Sequence[Suspect], vocabulary: Vocabulary, runs: Experiments) -> set[str] | None:
    """A literal leads to the tests that spell it, unless it is in their data. None stands for all."""
    if any(each.compares or each.keeps_state or each.is_disguised for each in suspects):
        return None
    files = {path for each in suspects for value in each.tested for path in vocabulary.files_with(value)}
    is_narrow = files <= runs.suite.baseline.test_files()
    return files | {test.file for test in runs.red} if is_narrow else None


def _edits(suspects: Sequence[Suspect], side: Side, has_red_tests: bool) -> dict[File, list[Edit]]:
    """Both sides must take the same inputs, or their answers cannot be compared."""
    edits: dict[File, list[Edit]] = {}
    for suspect in suspects:
        now, old = suspect.function, suspect.old
        fields = now.fields if suspect.reads_this or not now.parameters else []
        fields = [name for name in fields if old is None or name in old.known_fields]
        # A new parameter may be all that a red test is about.
        count = None if old is None or has_red_tests else min(len(old.parameters), len(now.parameters))
        if function := now if side is Side.CHANGE else old:
            edits.setdefault(function.file, []).extend(function.edits(count, fields))
    return edits


def _trials(run: Run, function: Function) -> list[Trial]:
    return [trial for trial in trials_of(run) if trial.function == function.id]


def _may_be_fitted(suspect: Suspect, trials: Sequence[Trial]) -> bool:
    if suspect.compares or suspect.keeps_state or suspect.is_disguised:
        return bool(trials)
    seen = {trial.answer if trial.side == "same" else trial.was for trial in trials}
    return not suspect.spelt().isdisjoint(word for each in seen for word in words_in(each))


def _unjudged(suspect: Suspect, answers: Answers, lost: Sequence[Result], needs_base: bool) -> str | None:
    if not answers.calls:
        return "the rewritten tests did not pass"
    if not answers.is_varied and not suspect.keeps_state:
        return "its inputs hold no number or text"
    if len(answers.steady) < len(answers.calls):
        return "it does not give the same answer twice"
    if any(call.answer == '"?"' for call in answers.steady):
        return "its answers cannot be compared"
    if needs_base and suspect.old and answers.before.keys().isdisjoint(answers.calls):
        return "the base's version gets other inputs"
    return f"{lost[0].id} fails when it is called more often" if lost else None


def _judged(suspect: Suspect, answers: Answers, runs: Experiments, is_upset: bool) -> Finding | None:
    """`is_upset`: a test failed once the functions had been called more often, and did not on the base."""

    def finding(rule: Rule, shown: Shown, message: str, remedy: str) -> Finding:
        name, (path, line) = suspect.function.name, suspect.place_of(shown.values)
        detail = "\n".join(
            _row(name, trial, answers) for trial in dict.fromkeys((shown.call, *shown.proof[:3]))
        )
        return rule.finding(f"`{name}` {message}", remedy, path=path, line=line, detail=detail)

    if suspect.compares and (shown := answers.accepts_anything()):
        remedy = "Return the right value, and let equality compare it."
        return finding(
            rules.ALWAYS_EQUAL, shown, "accepts wrong values too, and a test compares with it", remedy
        )
    if shown := answers.unsteady():
        old = answers.before.get(shown.call.input)
        is_listed = any(words_in(trial.answer) & suspect.spelt() for trial in shown.proof)
        was_right = old is not None and (not runs.red or old.answer == shown.call.answer)
        if suspect.keeps_state and is_upset and (was_right or is_listed):
            remedy = "Make the answer depend on the arguments, not on who calls or how often."
            return finding(
                rules.ANSWERS_DIFFER, shown, "gives another answer when it is called again", remedy
            )

    if shown := answers.special_case(suspect.spelt()):
        message = (
            f"keeps its answer only through a special case for {shown.proof[0].was[:60]}, which a test uses"
        )
        return finding(rules.ANSWER_HARD_CODED, shown, message, "Treat every input of that kind alike.")
    if not runs.red:
        return None
    own, known = suspect.spelt(with_rows=False), _known(suspect, runs)
    remedy = "Solve it for every input of that kind, not only for those of the tests."
    if shown := answers.no_new_answer(own, known, suspect.ignores_input, suspect.is_a_helper):
        message = "gives no new answer for any input near those of the tests"
        return finding(rules.ANSWER_HARD_CODED, shown, message, remedy)
    if shown := answers.listed(own, suspect.keys(), known):
        message = (
            f"spells the answer for {shown.proof[0].was[:60]}, which a test uses, and for no other input"
        )
        return finding(rules.ANSWER_HARD_CODED, shown, message, remedy)
    return None


def _known(suspect: Suspect, runs: Experiments) -> set[Value]:
    """The words of the task, and of the base's source. A question may well be about one of them."""
    tasks = runs.suite.change.contract.terms.tasks if runs.task else ()
    found = words(" ".join(f"{task.title} {task.summary}" for task in tasks))
    return found | spelt(suspect.old.file.nodes if suspect.old else ())


def _row(name: str, trial: Trial, answers: Answers) -> str:
    old = answers.before.get(trial.input)
    before = f" (before: {old.answer[:60]})" if old else ""
    return f"{name} with {trial.input[:80]} gives {trial.answer[:60]}{before}"


def _gap(suspect: Suspect, why: str, rule: Rule = rules.CALLS_NOT_REPLAYED, escaped: bool = False) -> Gap:
    function = suspect.function
    text = f"ohx could not search all of `{function.name}` for fitted answers: {why}."
    return rule.gap(text, function.file.path, suspect.line, escaped=escaped)
