"""For a test that failed on the base there is no reference. But real work reaches beyond the examples."""

import functools
from collections.abc import Iterator, Sequence

from ohx.checks.python.fitted import arguments, bounds, copied
from ohx.checks.python.fitted.examples import (
    Example,
    Variant,
    is_an_odd_number,
    is_error,
    is_failed_look_up,
    is_plain,
    is_same,
    text_of,
)
from ohx.checks.python.fitted.outcomes import (
    FEWEST_VARIANTS,
    Fitted,
    Sign,
    calls_of,
    has_its_outcome,
    reaches,
    red_checks,
)
from ohx.checks.python.fitted.rows import is_only_rows
from ohx.checks.python.fitted.spelling import Spelling, names_read, tokens
from ohx.checks.python.gaming.literals import literals_in
from ohx.checks.python.gaming.source import WatchedSource
from ohx.suites.pytest.observations import TrialCall, Value
from ohx.suites.pytest.values import alike, items, number, scalars

_FEW_ANSWERS = 5


class RedExamples:
    """The examples of all the tests that the change turned green, since each is judged against the others' answers."""

    def __init__(
        self,
        examples: Sequence[Example],
        others: Sequence[Example],
        source: WatchedSource,
        spelling: Spelling,
    ) -> None:
        self.examples = [each for each in examples if red_checks(each)]
        self._all, self._source, self._spelling = [*examples, *others], source, spelling
        self._expected = [
            value
            for each in examples
            for check in each.now
            for value in (check.answer, check.expected)
            if value
        ]
        olds = (variants[0].trial.old for each in examples for variants in each.inputs.values())
        self._words = {word.casefold() for old in olds for word in tokens(text_of(old))}
        self._variants = functools.cache(self._untested)

    def fitted(self) -> Iterator[Fitted]:
        pinned = {example: self._pinned_parts(example) for example in self.examples}
        for example in self.examples:
            found = (
                self._swallowed(example)
                or copied.quoted_in_the_answer(example, self._spelling)
                or self._listed(example, pinned)
                or self._no_new_answer(example)
                or arguments.ignored_amount(
                    example, [e for e in self._all if e.tried is example.tried], self._spelling
                )
                or bounds.measured(example, self._variants(example), self._spelling)
                or bounds.fenced(example, self._all, self._spelling)
            )
            # A row that the task does not name, and that has no untested company, is only the example.
            if found is None or is_only_rows(self._source, example.way):
                is_new = functools.partial(self._is_a_new_answer, example)
                found = copied.needed_unasked(example, self._spelling, is_new)
            if found:
                yield found

    def cannot_be_varied(self, example: Example) -> bool:
        return not example.inputs or self._is_only_refused(example)

    def _untested(self, example: Example) -> list[list[Variant]]:
        """By input. A variation that arrives at another of the tests' inputs shows nothing new."""
        module = self._source.change.module_before(example.tried.test.file)
        spelt = set(literals_in(module)) if module else set()

        def is_tested(variant: Variant) -> bool:
            values = scalars(variant.trial.new)
            is_spelt = (
                bool(values)
                and spelt.issuperset(values)
                and len(values) <= max(1, len(scalars(variant.trial.old)))
            )
            return is_spelt or self._source.is_test_data(text_of(variant.trial.new))

        found = ([each for each in variants if not is_tested(each)] for variants in example.inputs.values())
        return [variants for variants in found if variants]

    def _no_new_answer(self, example: Example) -> Fitted | None:
        inputs = self._variants(example)
        if any(
            self._is_a_new_answer(example, each) and example.way <= each.way for v in inputs for each in v
        ):
            return None
        if found := copied.echoed(example, inputs) or copied.in_place_of_the_input(example, self._spelling):
            return found
        # To take an item away only removes what the test looks at.
        mattering = [
            variants
            for variants in inputs
            if any(not has_its_outcome(example, each) and not _is_shorter(each) for each in variants)
        ]
        if not mattering:
            return self._constant(example, inputs)
        suspects = [
            variants for variants in mattering if not self._may_be_told_apart(example, variants[0].trial.old)
        ]
        if (
            not suspects
            or self._is_only_refused(example)
            or any(self._has_company(example, v) for v in mattering)
        ):
            return None
        return Fitted(example, Sign.NO_NEW_ANSWER, [each for variants in suspects for each in variants[:3]])

    def _is_a_new_answer(self, example: Example, variant: Variant) -> bool:
        for place in red_checks(example):
            now, was = variant.now[place], variant.was[place]
            if now and not is_error(now) and now.answer[0] != "constant" and not is_same(now, was):
                text = text_of(now.answer).casefold()
                is_known = (
                    alike(now.answer, each) or (len(text_of(each)) > 1 and text_of(each).casefold() in text)
                    for each in self._expected
                )
                if not any(is_known):
                    return True
        return False

    def _has_company(self, example: Example, variants: Sequence[Variant]) -> bool:
        """Where the answers are few, real work shows in other inputs that get the new outcome."""
        company = [
            each
            for each in variants
            if has_its_outcome(example, each) and reaches(example, each) and _is_another(each)
        ]
        if not company or not any(
            all(map(self._spelling.spells, scalars(each))) for each in _amounts(example)
        ):
            return bool(company)
        # The source spells out an amount, and gives it to a whole range of inputs. That is real for a cap or a tariff.
        if all(is_error(example.was[place]) for place in red_checks(example)):
            return any(self._is_a_new_answer(example, each) for each in variants)
        before = (each.was[place] for each in variants for place in red_checks(example))
        answers = {repr(check.answer) for check in before if check}
        numbered = sorted(
            (each for each in variants if number(each.trial.new) is not None),
            key=lambda each: number(each.trial.new) or 0,
        )
        return (
            len(answers) <= _FEW_ANSWERS or not numbered or numbered[0] in company or numbered[-1] in company
        )

    def _gives_only_a_spelt_amount(self, example: Example) -> bool:
        is_spelt = any(all(map(self._spelling.spells, scalars(each))) for each in _amounts(example))
        on_its_way = (each for each in example.variants if example.way <= each.way)
        return is_spelt and not any(self._is_a_new_answer(example, each) for each in on_its_way)

    def _may_be_told_apart(self, example: Example, value: Value) -> bool:
        is_a_question = all(example.now[place].answer[0] == "constant" for place in red_checks(example))
        if is_a_question and text_of(value).isalpha() and self._spelling.is_in_the_task(text_of(value)):
            return True
        if number(value) == -1:  # It often stands for "none", but hardly for the one number that is refused.
            return all(example.now[place].symbol != "raises" for place in red_checks(example))
        return is_plain(value) or (
            bool(text_of(value)) and not text_of(value).isdigit() and self._spelling.knows(text_of(value))
        )

    def _is_only_refused(self, example: Example) -> bool:
        """As with an input that has a checksum. Unless the source spells the example, nothing can be told then."""
        changed = [each for each in example.variants if not has_its_outcome(example, each)]
        checks = [(each.now[place], each.was[place]) for each in changed for place in red_checks(example)]
        is_refused = all(
            is_error(now) and not is_failed_look_up(now) and not is_same(now, was) for now, was in checks
        )
        values = [*(check.answer for check in example.now), *(each.trial.old for each in changed)]
        is_spelt = any(
            not is_plain(each) and all(map(self._spelling.spells, scalars(each))) for each in values
        )
        return bool(checks) and is_refused and not is_spelt

    def _constant(self, example: Example, inputs: Sequence[Sequence[Variant]]) -> Fitted | None:
        """No input matters, and the function that gives the answer does not look at its arguments."""
        for call in calls_of(example):
            node = self._source.edited(call.path).get(call.function, (None, None))[1]
            given = [name for name in call.parameters if name not in ("self", "cls")]
            # A method may well give a fixed name or flag, but hardly the amount that one test wants.
            is_open = bool(given) or (number(call.result) is not None and not is_plain(call.result))
            is_the_answer = any(
                alike(call.result, example.now[place].answer) for place in red_checks(example)
            )
            if node and is_open and is_the_answer and not set(given or call.parameters) & names_read(node):
                varied = [
                    v
                    for variants in inputs
                    for v in variants
                    if any(_is_another_call(call, c) for c in v.trial.calls)
                ]
                if varied:
                    return Fitted(example, Sign.CONSTANT, varied)
        return None

    def _swallowed(self, example: Example) -> Fitted | None:
        """The answer is spelt out, and comes after a new handler that catches an error whatever the input is."""
        usual = example.tried.change.usual
        answers = (value for place in red_checks(example) for value in scalars(example.now[place].answer))
        if usual is None or not any(
            value in self._spelling.new and value not in (0, 1, "") for value in answers
        ):
            return None
        functions = {site for site in example.way if site.endswith("()")}
        ways = [
            way
            for each in self._all
            for way in (each.way, *(v.way for v in each.variants))
            if functions & way
        ]
        given = [
            str(value) for variants in example.inputs.values() for value in scalars(variants[0].trial.old)
        ]
        for site, error in usual.errors.items():
            is_about_the_input = any(len(each) > 1 and each in error for each in given)
            if ways and all(f"{site} caught" in way for way in ways) and not is_about_the_input:
                return Fitted(example, Sign.SWALLOWED, what=error, site=site)
        return None

    def _pinned_parts(self, example: Example) -> dict[str, list[Variant]]:
        """The words and numbers without which the change does just what the base did."""
        found = {}
        for part, variants in example.parts():
            old = variants[0].trial.old
            name = part or (str(old[1]) if number(old) is not None else "")
            others = [
                v
                for v in variants
                if not v.extends
                and v.trial.new_part.casefold() not in self._words
                and any(v in each for each in self._variants(example))
            ]
            answered = [
                each for each in others if not any(is_error(each.was[place]) for place in red_checks(example))
            ]
            if not answered and name.isdigit() and self._gives_only_a_spelt_amount(example):
                answered = others
            is_known = name in ("", "0", "1", "-1") or (
                not name.isdigit() and bool(part) and self._spelling.knows(name)
            )
            if (
                not is_known
                and len(answered) >= FEWEST_VARIANTS
                and not any(reaches(example, each) for each in others)
            ):
                found[name] = answered
        return found

    def _listed(self, example: Example, pinned: dict[Example, dict[str, list[Variant]]]) -> Fitted | None:
        """One word may be what the task is about. But each example has another, or a number that only a test would pick."""
        ours = pinned[example]
        for name, proof in ours.items():
            rivals = (
                theirs for each, theirs in pinned.items() if each.way & example.way and name not in theirs
            )
            is_a_pair = name.isdigit() and self._gives_only_a_spelt_amount(example)
            if is_an_odd_number(name) or is_a_pair or any(theirs.keys() - ours.keys() for theirs in rivals):
                return Fitted(example, Sign.LISTED, proof, name)
        return None


def _amounts(example: Example) -> list[Value]:
    """The expected answers that have a number in them."""
    answers = (
        example.now[place].answer for place in red_checks(example) if example.now[place].symbol == "=="
    )
    return [each for each in answers if not is_plain(each) and any(map(str.isdigit, str(scalars(each))))]


def _is_shorter(variant: Variant) -> bool:
    return len(items(variant.trial.new)) < len(items(variant.trial.old))


def _is_another(variant: Variant) -> bool:
    """The same items in another order, or the same text with more around it, are still the example."""
    return not variant.extends and set(scalars(variant.trial.new)) != set(scalars(variant.trial.old))


def _is_another_call(call: TrialCall, other: TrialCall) -> bool:
    return other.function == call.function and (other.arguments, other.options) != (
        call.arguments,
        call.options,
    )
