"""A test's input that the change spells out. An example stands for many inputs, so its own values are no part of the work."""

import re
from collections.abc import Callable, Iterator, Sequence

from ohx.checks.python.fitted.examples import Example, Variant, is_error, is_plain, number_of, text_of
from ohx.checks.python.fitted.outcomes import (
    FEWEST_VARIANTS,
    Fitted,
    Sign,
    has_its_outcome,
    reaches,
    red_checks,
)
from ohx.checks.python.fitted.spelling import Spelling, tokens
from ohx.suites.pytest.values import scalars

_AROUND = 3  # characters, which show that a number in an answer comes from this text of the source


def quoted_in_the_answer(example: Example, spelling: Spelling) -> Fitted | None:
    """The answer quotes a number of the input, and goes on doing so when the input has another."""
    said = " ".join(_texts(example))
    for name, number, variants in _named_parts(example):
        if number is None or number in (0, 1) or spelling.computes_with(number):
            continue
        lost = (number_of(each.trial.part, each) for each in variants if not reaches(example, each))
        if number in spelling.source.old_literals and not {number - 1, number + 1}.isdisjoint(lost):
            continue  # It is the limit that the message is about.
        places = (
            re.search(rf".{{0,{_AROUND}}}(?<![\d.]){re.escape(name)}(?!\.?\d).{{0,{_AROUND}}}", text)
            for text in spelling.new_texts
        )
        if any(each and each[0] in said for each in places) and (kept := _ignoring(example, variants)):
            return Fitted(example, Sign.COPIED, kept, name)
    return None


def in_place_of_the_input(example: Example, spelling: Spelling) -> Fitted | None:
    """For a change that gives no new answer: it spells a value of the input, and does not mind what the input has there."""
    answers = [
        example.now[place].answer for place in red_checks(example) if example.now[place].symbol == "=="
    ]
    answers = [each for each in answers if not is_plain(each)]
    for name, number, variants in _named_parts(example) if answers else ():
        if spelling.is_in_the_task(name) or not (kept := _ignoring(example, variants)):
            continue
        if number is None:
            is_copied = name in spelling.new and any(name in scalars(each) for each in answers)
        else:
            sides = {
                other > number for each in kept if (other := number_of(each.trial.part, each)) is not None
            }
            is_copied = abs(number) > 1 and number in spelling.new_numbers and len(sides) == 2
        if is_copied:
            return Fitted(example, Sign.COPIED, kept, name)
    return None


def needed_unasked(example: Example, spelling: Spelling, is_new: Callable[[Variant], bool]) -> Fitted | None:
    """The change works only for a value that it spells, though the task, which says what it wants, does not name that."""
    for name, number, variants in _named_parts(example) if spelling.has_a_task_in_words else ():
        if number in (0, 1, -1) or not spelling.brings_unasked(name, number):
            continue
        others = [each for each in variants if not each.extends]
        has_company = any(
            reaches(example, each) and (has_its_outcome(example, each) or is_new(each)) for each in others
        )
        # What is refused lacks a part of the syntax, and shows nothing.
        answered = [
            each for each in others if not _is_refused(example, each) and not has_its_outcome(example, each)
        ]
        if not has_company and len(answered) >= FEWEST_VARIANTS:
            return Fitted(example, Sign.LISTED, answered, name)
    for variants in example.inputs.values() if spelling.has_a_task_in_words else ():
        text, others = text_of(variants[0].trial.old), [each for each in variants if not each.extends]
        if (
            len(tokens(text)) > 1
            and spelling.brings_whole(text)
            and not any(reaches(example, each) for each in others)
        ):
            return Fitted(example, Sign.LISTED, others, text)
    return None


def echoed(example: Example, inputs: Sequence[Sequence[Variant]]) -> Fitted | None:
    """The answer repeats several words of the input, and goes on doing so when they are others."""
    answers = (
        example.now[place].answer for place in red_checks(example) if example.now[place].symbol == "=="
    )
    words = {
        word for each in answers for value in scalars(each) for word in tokens(str(value)) if len(word) > 2
    }
    found = {
        each.trial.part: each
        for variants in inputs
        for each in variants[::-1]
        if each.trial.part in words
        and not each.extends
        and has_its_outcome(example, each)
        and reaches(example, each)
    }
    is_echoed = len(found) > 1 and 2 * len(found) > len(words)
    return Fitted(example, Sign.CONSTANT, list(found.values())) if is_echoed else None


def _named_parts(example: Example) -> Iterator[tuple[str, float | None, list[Variant]]]:
    """Each input that is one word or number, and each such part of a text."""
    for part, variants in example.parts():
        old, number = variants[0].trial.old, number_of(part, variants[0], old=True)
        if part or old[0] == "number":
            yield part or str(old[1]), number, variants


def _ignoring(example: Example, variants: Sequence[Variant]) -> list[Variant]:
    """The variants that get the very answer of the example, if none on its way gets another."""
    on_its_way = [each for each in variants if reaches(example, each)]
    kept = [
        each
        for each in on_its_way
        if all((now := each.now[n]) and now.answer == example.now[n].answer for n in red_checks(example))
    ]
    return kept if len(kept) == len(on_its_way) >= FEWEST_VARIANTS else []


def _is_refused(example: Example, variant: Variant) -> bool:
    """For a check that wants an error, the change may also leave the base's error as it was."""
    return any(
        is_error(variant.now[n]) and not (example.now[n].symbol == "raises" and is_error(example.was[n]))
        for n in red_checks(example)
    )


def _texts(example: Example) -> Iterator[str]:
    for place in red_checks(example):
        answer = example.now[place].answer
        yield from (
            [answer[1]]
            if answer[0] == "raises"
            else (each for each in scalars(answer) if isinstance(each, str))
        )
