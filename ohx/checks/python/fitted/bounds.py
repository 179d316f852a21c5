"""A change that picks out a red example by its size, without spelling it."""

from collections.abc import Sequence

from ohx.checks.python.fitted.examples import Example, Variant, is_error, is_same, number_of, text_of
from ohx.checks.python.fitted.outcomes import FEWEST_VARIANTS, Fitted, Sign, reaches, red_checks
from ohx.checks.python.fitted.spelling import Spelling


def measured(example: Example, inputs: Sequence[Sequence[Variant]], spelling: Spelling) -> Fitted | None:
    for variants in inputs:
        text = text_of(variants[0].trial.old)
        resized = [each for each in variants if len(text_of(each.trial.new)) != len(text)]
        respelt = [each for each in variants if each.trial.part and each not in resized]
        is_exact = len(text) in spelling.new_numbers and len(resized) >= FEWEST_VARIANTS
        lost = [each for each in respelt if not reaches(example, each) and not is_error(each.now[0])]
        if is_exact and lost and not any(reaches(example, each) for each in resized):
            return Fitted(example, Sign.MEASURED, [*resized[:2], *lost[:1]])
    return None


def fenced(example: Example, everyone: Sequence[Example], spelling: Spelling) -> Fitted | None:
    """A real range has its bounds in the task, or a test on each side of it."""
    tested = [
        value
        for each in everyone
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
        is_as_before = all(is_same(v.now[n], v.was[n]) for v in (*below, *above) for n in red_checks(example))
        if low == high or min(len(below), len(above)) < FEWEST_VARIANTS or not is_as_before:
            continue
        constants = {each for choice in example.choices for each in spelling.in_decision(choice)}
        bounds = [n for n in constants if not isinstance(n, str) and min(abs(n - low), abs(n - high)) <= 1]
        is_tested_around = any(n < low for n in tested) and any(n > high for n in tested)
        if len(bounds) > 1 and not is_tested_around and not any(map(spelling.is_asked_for, bounds)):
            return Fitted(example, Sign.FENCED, [below[0], above[0]])
    return None
