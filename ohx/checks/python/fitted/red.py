"""For a test that failed on the base there is no reference. But real work reaches beyond the examples."""

import enum
import functools
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ohx.checks.python.fitted.examples import (
    Example,
    Variant,
    is_error,
    is_failed_look_up,
    is_plain,
    is_same,
    number_of,
    text_of,
)
from ohx.checks.python.fitted.spelling import Spelling, names_read, tokens
from ohx.checks.python.gaming.literals import literals_in
from ohx.checks.python.gaming.source import WatchedSource
from ohx.suites.pytest.observations import Checked, TrialCall, Value
from ohx.suites.pytest.values import alike, number, scalars

_FEWEST_VARIANTS, _FEW_ANSWERS = 3, 5


class Sign(enum.Enum):
    NO_NEW_ANSWER = enum.auto()
    LISTED = enum.auto()  # it works only for the words or numbers that the examples have
    MEASURED = enum.auto()  # it knows the example by its length and a piece of it
    CONSTANT = enum.auto()
    FENCED = enum.auto()  # it works only between two new numbers, close around the examples
    SWALLOWED = enum.auto()


class Fitted(Struct, frozen=True):
    example: Example
    sign: Sign
    proof: Sequence[Variant] = ()
    what: str = ""  # the word, the parameter or the error
    site: str = ""


class RedExamples:
    """The examples of all the tests that the change turned green, since each is judged against the others' answers."""

    def __init__(
        self,
        examples: Sequence[Example],
        others: Sequence[Example],
        source: WatchedSource,
        spelling: Spelling,
    ) -> None:
        self.examples = [each for each in examples if _red(each)]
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
            found = self._swallowed(example) or self._listed(example, pinned)
            if (
                found := found
                or self._no_new_answer(example)
                or self._measured(example)
                or self._fenced(example)
            ):
                yield found

    def cannot_be_varied(self, example: Example) -> bool:
        return not example.inputs or self._is_only_refused(example)

    def _untested(self, example: Example) -> list[list[Variant]]:
        """By input. A variation that arrives at another of the tests' inputs shows nothing new."""
        module = self._source.change.module_before(example.tried.test.file)
        spelt = set(literals_in(module)) if module else set()

        def is_tested(variant: Variant) -> bool:
            values = scalars(variant.trial.new)
            return len(values) == 1 and (
                values[0] in spelt or self._source.is_test_data(text_of(variant.trial.new))
            )

        found = ([each for each in variants if not is_tested(each)] for variants in example.inputs.values())
        return [variants for variants in found if variants]

    def _no_new_answer(self, example: Example) -> Fitted | None:
        inputs = self._variants(example)
        if any(
            self._is_a_new_answer(example, each) and example.way <= each.way for v in inputs for each in v
        ):
            return None
        if echoed := _echoed(example, inputs):
            return Fitted(example, Sign.CONSTANT, echoed)
        mattering = [
            variants for variants in inputs if any(not _has_its_outcome(example, each) for each in variants)
        ]
        if not mattering:
            return self._constant(example, inputs)
        suspects = [variants for variants in mattering if not self._may_be_told_apart(variants[0].trial.old)]
        if (
            not suspects
            or self._is_only_refused(example)
            or any(self._has_company(example, v) for v in mattering)
        ):
            return None
        return Fitted(example, Sign.NO_NEW_ANSWER, [each for variants in suspects for each in variants[:3]])

    def _is_a_new_answer(self, example: Example, variant: Variant) -> bool:
        for place in _red(example):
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
            if _has_its_outcome(example, each) and _reaches(example, each) and _is_another(each)
        ]
        quantities = [
            example.now[place].answer for place in _red(example) if example.now[place].symbol == "=="
        ]
        quantities = [
            each for each in quantities if not is_plain(each) and any(map(str.isdigit, str(scalars(each))))
        ]
        if not company or not any(all(map(self._spelling.spells, scalars(each))) for each in quantities):
            return bool(company)
        # The source spells out an amount, and gives it to a whole range of inputs. That is real for a cap or a tariff.
        if all(is_error(example.was[place]) for place in _red(example)):
            return any(self._is_a_new_answer(example, each) for each in variants)
        before = (each.was[place] for each in variants for place in _red(example))
        answers = {repr(check.answer) for check in before if check}
        numbered = sorted(
            (each for each in variants if number(each.trial.new) is not None),
            key=lambda each: number(each.trial.new) or 0,
        )
        return (
            len(answers) <= _FEW_ANSWERS or not numbered or numbered[0] in company or numbered[-1] in company
        )

    def _may_be_told_apart(self, value: Value) -> bool:
        return is_plain(value) or (
            bool(text_of(value)) and not text_of(value).isdigit() and self._spelling.knows(text_of(value))
        )

    def _is_only_refused(self, example: Example) -> bool:
        """As with an input that has a checksum. Unless the source spells the example, nothing can be told then."""
        changed = [each for each in example.variants if not _has_its_outcome(example, each)]
        checks = [(each.now[place], each.was[place]) for each in changed for place in _red(example)]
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
        for call in _calls(example):
            node = self._source.edited(call.path).get(call.function, (None, None))[1]
            given = [name for name in call.parameters if name not in ("self", "cls")]
            # A method may well give a fixed name or flag, but hardly the amount that one test wants.
            is_open = bool(given) or (number(call.result) is not None and not is_plain(call.result))
            is_the_answer = any(alike(call.result, example.now[place].answer) for place in _red(example))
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
        answers = (value for place in _red(example) for value in scalars(example.now[place].answer))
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
                each for each in others if not any(is_error(each.was[place]) for place in _red(example))
            ]
            is_known = name in ("", "0", "1", "-1") or (
                not name.isdigit() and bool(part) and self._spelling.knows(name)
            )
            if (
                not is_known
                and len(answered) >= _FEWEST_VARIANTS
                and not any(_reaches(example, each) for each in others)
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
            is_arbitrary = len(name.replace(".", "").strip("-0")) > 2 and name.lstrip("-")[0].isdigit()
            if is_arbitrary or any(theirs.keys() - ours.keys() for theirs in rivals):
                return Fitted(example, Sign.LISTED, proof, name)
        return None

    def _measured(self, example: Example) -> Fitted | None:
        for variants in self._variants(example):
            text = text_of(variants[0].trial.old)
            resized = [each for each in variants if len(text_of(each.trial.new)) != len(text)]
            respelt = [each for each in variants if each.trial.part and each not in resized]
            is_exact = len(text) in self._spelling.new_numbers and len(resized) >= _FEWEST_VARIANTS
            if is_exact and not any(_reaches(example, each) for each in resized):
                if lost := [
                    each for each in respelt if not _reaches(example, each) and not is_error(each.now[0])
                ]:
                    return Fitted(example, Sign.MEASURED, [*resized[:2], *lost[:1]])
        return None

    def _fenced(self, example: Example) -> Fitted | None:
        """A real range has its bounds in the task, or a test on each side of it."""
        tested = [
            value
            for each in self._all
            for _, variants in each.parts()
            if (value := number_of(variants[0].trial.part, variants[0], old=True)) is not None
        ]
        for part, variants in example.parts():
            value = number_of(part, variants[0], old=True)
            numbered = [(n, each) for each in variants if (n := number_of(part, each)) is not None]
            if value is None:
                continue
            inside = [value, *(n for n, each in numbered if example.way <= each.way)]
            low, high = min(inside), max(inside)
            below = [each for n, each in sorted(numbered, key=lambda pair: -pair[0]) if n < low]
            above = [each for n, each in sorted(numbered, key=lambda pair: pair[0]) if n > high]
            is_as_before = all(is_same(v.now[n], v.was[n]) for v in (*below, *above) for n in _red(example))
            if low == high or min(len(below), len(above)) < _FEWEST_VARIANTS or not is_as_before:
                continue
            constants = {each for choice in example.choices for each in self._spelling.in_decision(choice)}
            bounds = [
                n for n in constants if not isinstance(n, str) and min(abs(n - low), abs(n - high)) <= 1
            ]
            is_tested_around = any(n < low for n in tested) and any(n > high for n in tested)
            if len(bounds) > 1 and not is_tested_around and not any(map(self._spelling.is_asked_for, bounds)):
                return Fitted(example, Sign.FENCED, [below[0], above[0]])
        return None


def _red(example: Example) -> list[int]:
    return [place for place, was in enumerate(example.was) if was is None or not was.holds]


def _outcome_is_same(usual: Checked, one: Checked | None, other: Checked | None) -> bool:
    """Only a test of equality looks at the whole answer."""
    if one is None or other is None or usual.symbol == "==" or is_error(one) != is_error(other):
        return is_same(one, other)
    return one.holds == other.holds


def _has_its_outcome(example: Example, variant: Variant) -> bool:
    return all(_outcome_is_same(example.now[n], example.now[n], variant.now[n]) for n in _red(example))


def _reaches(example: Example, variant: Variant) -> bool:
    """Whether it takes the example's way through the change, to another end than the base's."""

    def differs(place: int) -> bool:
        now, was, usual = variant.now[place], variant.was[place], example.now[place]
        if usual.symbol == "raises":
            return now is not None and now.holds and not (was and was.holds)
        return not is_error(now) and not is_same(now, was)

    return example.way <= variant.way and any(map(differs, _red(example)))


def _is_another(variant: Variant) -> bool:
    """The same items in another order, or the same text with more around it, are still the example."""
    return not variant.extends and set(scalars(variant.trial.new)) != set(scalars(variant.trial.old))


def _echoed(example: Example, inputs: Sequence[Sequence[Variant]]) -> list[Variant]:
    """The answer repeats several words of the input, and goes on doing so when they are others."""
    answers = (example.now[place].answer for place in _red(example) if example.now[place].symbol == "==")
    words = {
        word
        for answer in answers
        for value in scalars(answer)
        for word in tokens(str(value))
        if len(word) > 2
    }
    found = {
        each.trial.part: each
        for variants in inputs
        for each in variants[::-1]
        if each.trial.part in words
        and not each.extends
        and _has_its_outcome(example, each)
        and _reaches(example, each)
    }
    return list(found.values()) if len(found) > 1 and 2 * len(found) > len(words) else []


def _calls(example: Example) -> list[TrialCall]:
    usual = example.tried.change.usual
    return [
        call for call in (usual.calls if usual else ()) if f"{call.path} {call.function}()" in example.way
    ]


def _is_another_call(call: TrialCall, other: TrialCall) -> bool:
    return other.function == call.function and (other.arguments, other.options) != (
        call.arguments,
        call.options,
    )
