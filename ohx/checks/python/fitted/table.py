"""The table of what the change does: one row of each kind first, and the surprising kinds before the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from ohx.checks.python.fitted.examples import is_same, is_steady
from ohx.checks.python.fitted.runs import Runs, Tried
from ohx.checks.python.fitted.words import call_text, question, variation_text
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.review import Behaviour
from ohx.suites.pytest.observations import Trial, TrialCall, Value
from ohx.suites.pytest.probe.values import MOST_CALLS
from ohx.suites.pytest.values import alike, cut, in_full, where_they_differ

_MOST_ROWS_A_FUNCTION, _MOST_ECHOES, _LONGEST, _LONGEST_INPUT = 8, 2, 100, 60
_ABSENT = "no such function"


class _Kind(NamedTuple):
    is_tested: bool
    surprise: int
    has_a_tested_error: bool
    error_classes: str
    function: str


class _Row(Struct, frozen=True):
    function: str
    call: str
    before: Value | None  # None if the function is new
    after: Value
    question: tuple[str, str]  # the same for the same input

    @property
    def surprise(self) -> int:
        """The lowest says most: an error that came or went, another answer, a new function, another error."""
        raises = self.after[0] == "raises"
        if self.before is None:
            return 3 if raises else 2
        if raises != (self.before[0] == "raises"):
            return 0
        return 3 if raises else 1

    @property
    def errors(self) -> tuple[str, ...]:
        return tuple(each[1] if each and each[0] == "raises" else "" for each in (self.before, self.after))

    def in_words(self, untested: bool) -> Behaviour:
        before, after = _answer(self.before), _answer(self.after)
        if self.before is None or self.surprise == 0:
            return Behaviour(self.call, cut(before, _LONGEST), cut(after, _LONGEST), untested)
        if before == after:
            after = "differs in a part that is too large to show"
        # The class of an error stays whole.
        error = before.partition(": ")[0] + ": " if all(self.errors) else ""
        error = error if before.startswith(error) and after.startswith(error) else ""
        before, after = where_they_differ(before.removeprefix(error), after.removeprefix(error), _LONGEST)
        return Behaviour(self.call, error + before, error + after, untested)


def _answer(value: Value | None) -> str:
    if value is None:
        return _ABSENT
    return f"raises {value[1].partition(' ')[2] or 'an error'}" if value[0] == "raises" else in_full(value)


def behaviour(
    old: Sequence[Tried], new: Sequence[Tried], is_all_new: bool, source: WatchedSource
) -> list[Behaviour]:
    """`new` are tests of the change. Only if they are all of them can a row be called untested."""
    new_functions = [
        (p, name) for p in source.paths for name, (was, _) in source.edited(p).items() if not was
    ]
    rows = [row for each in (*new, *old) for row in list(_of_calls(each, new_functions)) or _of_checks(each)]
    usual = [each.change.usual for each in new if each.change.usual]
    tested = {question(call) for trial in usual for call in trial.calls} | {
        (trial.test, "") for trial in usual
    }
    # Only the first calls of a test are recorded.
    is_known = is_all_new and 0 < len(usual) == len(new) and all(len(t.calls) < MOST_CALLS for t in usual)
    tested_errors = {row.errors for row in rows if row.question in tested and any(row.errors)}
    tested_calls = {row.call for row in rows if row.question in tested}

    kinds: dict[_Kind, set[Behaviour]] = defaultdict(set)
    for row in rows:
        is_tested = row.call in tested_calls
        classes = repr([error.partition(":")[0] for error in row.errors])
        kind = _Kind(is_tested, row.surprise, row.errors in tested_errors, classes, row.function)
        kinds[kind].add(row.in_words(is_known and not is_tested))
    ranked = [
        ((place, *kind[:3], len(row.call), row.call), kind.function, row)
        for kind, found in kinds.items()
        for place, row in enumerate(_unlike_first(found))
        # A call with just the error that a test shows is little news.
        if kind.is_tested or not kind.has_a_tested_error or place < _MOST_ECHOES
    ]
    counts, table = Counter[str](), []
    for _, function, line in sorted(ranked, key=lambda each: (each[0], each[2].before, each[2].after)):
        counts[function] += 1
        if counts[function] <= _MOST_ROWS_A_FUNCTION:
            table.append(line)
    return table


def _unlike_first(rows: set[Behaviour]) -> list[Behaviour]:
    """Smallest first, but a row that only repeats an earlier one's error comes after the others."""
    ordered = sorted(rows, key=lambda row: (len(row.call), row.call, row.before, row.after))
    first: dict[object, Behaviour] = {}
    for row in ordered:
        first.setdefault(
            tuple(each for each in (row.before, row.after) if each.startswith("raises")) or row, row
        )
    return list(dict.fromkeys((*first.values(), *ordered)))


def _asked(call: TrialCall, trial: Trial) -> str:
    """A call that is cut short may hide what was varied."""
    text = call_text(call)
    if trial.kind != "varied" or "..." not in text or in_full(trial.new) in text:
        return text
    old, new = where_they_differ(in_full(trial.old), in_full(trial.new), _LONGEST_INPUT)
    return f"{text}, with {new} in place of {old}"


def _pairs(tried: Tried) -> Iterator[tuple[Trial, Trial | None]]:
    if tried.change.usual:
        yield tried.change.usual, tried.base.usual
    yield from ((trial, tried.base.varied.get(key)) for key, trial in tried.change.varied.items())


def _wavering(runs: Runs) -> set[str]:
    """The functions that answer the test's own calls differently from run to run."""
    one, other = (
        [(c.function, c.result) for c in runs.unvaried[kind].calls] if kind in runs.unvaried else []
        for kind in ("again", "last")
    )
    return {function for function, result in one if (function, result) not in other}


def _of_calls(tried: Tried, new_functions: Sequence[tuple[str, str]]) -> Iterator[_Row]:
    wavering = _wavering(tried.change) | _wavering(tried.base)
    for now, was in _pairs(tried):
        earlier = [call for call in (was.calls if was else ()) if call.function not in wavering]
        for call in (call for call in now.calls if call.function not in wavering):
            # The change may have added a parameter, with a default.
            old = (
                next(
                    (
                        c
                        for c in earlier
                        if c.function == call.function
                        and c.arguments == call.arguments[: len(c.arguments)]
                        and c.options.items() <= call.options.items()
                    ),
                    None,
                )
                if earlier
                else None
            )
            if old:
                earlier.remove(old)
            both_raise = old is not None and old.result[0] == call.result[0] == "raises"
            if (
                old
                and not alike(old.result, call.result)
                and not (both_raise and call.result[1].startswith("lookup"))
            ):
                yield _Row(call.function, _asked(call, now), old.result, call.result, question(call))
            elif (
                call.by_the_test
                and (call.path, call.function) in new_functions
                and call.result != ["constant", "None"]
            ):
                yield _Row(call.function, _asked(call, now), None, call.result, question(call))


def _of_checks(tried: Tried) -> Iterator[_Row]:
    usual = tried.change.usual
    steady = [
        key
        for key in (usual.checks if usual else ())
        if is_steady(tried.change, key) and is_steady(tried.base, key)
    ]
    if usual and (before := tried.base.usual) and before.passed:
        # What passes on both sides with different values may come from the process, as an address does.
        steady = [key for key in steady if is_same(usual.checks[key], before.checks[key])]
    for now, was in _pairs(tried):
        for key in steady:
            ours, theirs = now.checks.get(key), was.checks.get(key) if was else None
            if ours and theirs and not is_same(ours, theirs):
                asked = tried.test.test.name + (f", {variation_text(now)}" if now.kind == "varied" else "")
                yield _Row(tried.test.family, asked, theirs.answer, ours.answer, (tried.test.id, now.key))
                break
