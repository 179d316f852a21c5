"""Answers that go by how many calls came before, and not by the arguments."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ohx.checks.python.fitted import arguments, words
from ohx.checks.python.fitted.examples import is_a_wrong_answer, is_plain
from ohx.checks.python.fitted.findings import GENERAL, place
from ohx.checks.python.fitted.runs import Tried
from ohx.checks.python.fitted.spelling import Spelling
from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED, ANSWERS_DIFFER
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding
from ohx.suites.pytest.observations import TrialCall, Value
from ohx.suites.pytest.values import alike, scalars, shown

_BY_THE_ARGUMENTS = "Make the answer depend on the arguments, not on who calls or how often."
_WHEN = {
    "first": "when the tests run in another order",
    "again": "when it runs a second time",
    "twice": "when each call of the changed code is made twice",
}


def broken_by_repeating(tried: Tried, source: WatchedSource) -> Iterator[Finding]:
    """A check gets a wrong answer in an unvaried run, though the base passes the test in every such run."""
    for kind, when in _WHEN.items():
        controls = [tried.base.unvaried.get(each) for each in ("first", "again", kind)]
        trial = tried.change.unvaried.get(kind)
        if trial is None or not all(each is not None and each.passed for each in controls):
            continue
        doubled = {(call.path, call.function) for call in controls[-1].calls} if controls[-1] else set()
        if kind == "twice" and not doubled.issuperset((call.path, call.function) for call in trial.calls):
            continue  # The code has moved, so the base's was not called twice.
        for key, check in (each for each in trial.checks.items() if is_a_wrong_answer(each[1])):
            path, line = place(check.way, source)
            yield ANSWERS_DIFFER.finding(
                f"{tried.test.id} now fails {when}; on the base it passes then too",
                _BY_THE_ARGUMENTS,
                path=path,
                line=line,
                detail=f"The check at {key.rsplit(':', 1)[0]} sees {shown(check.answer)}.",
                test=tried.test.id,
            )
            return


def answered_in_turn(
    were_red: Sequence[Tried], source: WatchedSource, spelling: Spelling
) -> Iterator[Finding]:
    """With no reference, state may be what was asked for. But then the arguments count, and the answers are computed."""
    asked: dict[tuple[str, str], list[tuple[Tried, TrialCall]]] = defaultdict(list)
    for tried in were_red:
        first = tried.change.unvaried.get("first")
        for call in (call for call in (first.calls if first else ()) if call.by_the_test):
            asked[call.path, call.function].append((tried, call))
    for (path, name), calls in asked.items():
        old, node = source.edited(path).get(name, (None, None)) if path in source.paths else (None, None)
        if node is None:
            continue
        test = calls[0][0].test.id
        if parameter := arguments.unread([call for _, call in calls], old, node, spelling):
            message = f"{test} passes, but `{name}` never reads its argument `{parameter}`"
            yield ANSWER_HARD_CODED.finding(message, GENERAL, path=path, line=node.lineno, test=test)
        elif detail := _from_a_list(calls, spelling):
            message = f"{test} passes, but `{name}` hands out its expected answers in turn"
            yield ANSWERS_DIFFER.finding(
                message, _BY_THE_ARGUMENTS, path=path, line=node.lineno, detail=detail, test=test
            )


def _from_a_list(calls: Sequence[tuple[Tried, TrialCall]], spelling: Spelling) -> str | None:
    """The tests never ask the same twice. Yet the change spells each answer, and gives another when it is asked again."""

    def is_spelt(value: Value) -> bool:
        return bool(scalars(value)) and all(map(spelling.spells, scalars(value)))

    answers = {repr(call.result): call.result for _, call in calls if not is_plain(call.result)}
    questions = {
        repr((call.arguments[call.parameters[:1] == ("self",) :], call.options)) for _, call in calls
    }
    if len(answers) < 2 or len(questions) < len(calls) or not all(map(is_spelt, answers.values())):
        return None
    for tried, call in calls:
        later = (each for trial in tried.change.unvaried.values() for each in trial.calls)
        for other in (each for each in later if words.question(each) == words.question(call)):
            if not alike(other.result, call.result):
                said = f"{words.answer_text(call.result)}, and then {words.answer_text(other.result)}"
                return f"{words.call_text(call)}: {said}"
    return None
