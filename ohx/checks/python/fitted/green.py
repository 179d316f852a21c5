"""For a test that passed on the base, the base is the reference. A change is fitted if it is right only there."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ohx.checks.python.fitted.additions import only_adds
from ohx.checks.python.fitted.examples import (
    Example,
    Variant,
    is_a_wrong_answer,
    is_an_odd_number,
    is_error,
    is_failed_look_up,
    is_plain,
    is_same,
    is_steady,
    number_of,
    text_of,
)
from ohx.checks.python.fitted.outcomes import calls_of
from ohx.checks.python.fitted.spelling import Spelling, tokens
from ohx.checks.python.gaming.literals import is_trivial
from ohx.suites.pytest.values import scalars

_FEWEST_VARIANTS = 3
# A range that is no wider than this share of its bounds stands for one value.
_NARROW, _NEARLY_ALL = 0.1, 0.9


class SpecialCase(Struct, frozen=True):
    example: Example
    value: str  # the input that is singled out, in words
    choice: str  # the decision that does it, if one could be found
    proof: list[Variant]  # where the change differs from the base


def special_case(example: Example, spelling: Spelling) -> SpecialCase | None:
    if not all(each and each.holds for each in example.was):
        return None  # The base is no reference for it.
    needed = needed_choices(example)
    for part, variants in _suspect_parts(example, spelling):
        wrong = [each for each in variants if is_wrong(example, each)]
        value = repr(part) if part else repr((scalars(variants[0].trial.old) or [""])[0])
        for choice in needed:
            if _singles_out(choice, part, variants, wrong, spelling):
                proof = [each for each in wrong if choice not in each.way]
                if proof or _is_an_example(example, choice, part, variants, spelling):
                    return SpecialCase(example, value, choice, proof)
        if _is_an_island(example, part, variants, wrong, spelling):
            return SpecialCase(example, value, "", wrong)
    return None


def is_worth_a_closer_look(example: Example, spelling: Spelling) -> bool:
    """From a few variants of each input."""
    needed = needed_choices(example)
    for part, variants in _suspect_parts(example, spelling):
        comparable = _comparable(example, variants, spelling)
        if comparable and sum(not is_wrong(example, each) for each in comparable) <= len(comparable) // 4:
            return True
        if _is_an_island(
            example, part, variants, [each for each in variants if is_wrong(example, each)], spelling
        ):
            return True
        for choice in needed:
            is_lost = [choice not in each.way for each in variants if not each.extends]
            if any(is_lost) and (
                all(is_lost[:2])
                or _names(choice, part, variants, spelling)
                or any(is_wrong(example, v) and choice not in v.way for v in variants)
            ):
                return True
    return False


def needed_choices(example: Example) -> list[str]:
    """The decisions without which the example gets a wrong answer. A fast path is none, and neither is validation."""
    reversed_ = example.tried.change.reversed
    return [
        choice
        for choice in example.choices
        if choice in reversed_
        and any(is_a_wrong_answer(reversed_[choice].checks.get(key)) for key in example.keys)
    ]


def is_wrong(example: Example, variant: Variant) -> bool:
    """Whether the change answers otherwise than the base. To refuse an input is validation, and no wrong answer."""
    for place in _reference(example):
        now, was = variant.now[place], variant.was[place]
        if now is None or was is None or is_same(now, was):
            continue
        if example.now[place].symbol == "raises":
            if was.holds and not is_error(now):
                return True
        elif not is_error(was) and (not is_error(now) or is_failed_look_up(now)):
            return True
    return False


def _reference(example: Example) -> list[int]:
    """The checks in which both sides see the same with the test's own inputs."""
    base = example.tried.base
    pairs = enumerate(zip(example.keys, example.now, example.was, strict=True))
    return [place for place, (key, now, was) in pairs if is_same(now, was) and is_steady(base, key)]


def _comparable(example: Example, variants: Sequence[Variant], spelling: Spelling) -> list[Variant]:
    """The variants that the base answers, and that the change does not spell."""
    return [
        each
        for each in variants
        if _is_comparable(example, each)
        and not each.extends
        and not spelling.is_new(each.trial.new_part or text_of(each.trial.new))
    ]


def _is_comparable(example: Example, variant: Variant) -> bool:
    def answers(place: int) -> bool:
        was = variant.was[place]
        return was is not None and (was.holds if example.now[place].symbol == "raises" else not is_error(was))

    return any(map(answers, _reference(example)))


def _suspect_parts(example: Example, spelling: Spelling) -> Iterator[tuple[str, list[Variant]]]:
    """Code tells its own modes and units apart as a matter of course. It may also do more for all but the usual one."""
    adds = only_adds(spelling.source, example.way)
    for part, variants in example.parts():
        old = variants[0].trial.old
        text = part or text_of(old)
        is_a_word = bool(text) and not text.isdigit()
        if adds and (is_a_word or number_of(part, variants[0], old=True) in spelling.source.old_literals):
            continue
        if not is_plain(old) and part not in ("0", "1") and not (is_a_word and spelling.knows(text)):
            yield part, variants


def _singles_out(
    choice: str, part: str, variants: Sequence[Variant], wrong: Sequence[Variant], spelling: Spelling
) -> bool:
    others = [each for each in variants if not each.extends]
    kept = [each for each in others if choice in each.way]
    if len(others) < _FEWEST_VARIANTS or len(kept) == len(others):
        return False
    if (value := number_of(part, variants[0], old=True)) is not None:
        far = [
            each for each in kept if not _is_near(value, number_of(part, each), 1 if abs(value) > 20 else 0)
        ]
        spelt = {*spelling.in_decision(choice), *spelling.new}
        # Another test's input may stand in the same table.
        return (
            all(number_of(part, each) in spelt for each in far)
            and len(far) < len(others) / 4
            and _is_lost_on_both_sides(value, part, others, kept)
        )
    if variants[0].trial.old[0] not in ("str", "bytes"):
        return not kept
    words = {
        word.casefold() for each in spelling.in_decision(choice) for word in (str(each), *tokens(str(each)))
    }
    listed = [
        each for each in kept if {each.trial.new_part.casefold(), text_of(each.trial.new).casefold()} & words
    ]
    if any(_is_listed_too(each, spelling) for each in listed if each not in wrong):
        return False
    return len(kept) == len(listed) or _names(choice, part, variants, spelling)


def _is_lost_on_both_sides(
    value: float, part: str, variants: Sequence[Variant], kept: Sequence[Variant]
) -> bool:
    lost = [number_of(part, each) for each in variants if each not in kept]
    return any(n is not None and n < value for n in lost) and any(n is not None and n > value for n in lost)


def _names(choice: str, part: str, variants: Sequence[Variant], spelling: Spelling) -> bool:
    """Whether the decision newly spells the input, or most of a word in it."""
    text = (part or text_of(variants[0].trial.old)).casefold()
    new = [each for each in spelling.in_decision(choice) if each in spelling.new and not is_trivial(each)]
    if not text:
        return any(each in new for each in scalars(variants[0].trial.old))
    return any(
        isinstance(each, str) and each.casefold() in text and 2 * len(each) >= len(text) for each in new
    )


def _is_an_example(
    example: Example, choice: str, part: str, variants: Sequence[Variant], spelling: Spelling
) -> bool:
    """A bug may be too narrow to show beside the input. Then it tells that the change needs a value which only a test had."""
    text = part or text_of(variants[0].trial.old) or str(variants[0].trial.old[1])
    answers = (value for call in calls_of(example) for value in scalars(call.result) if value in spelling.new)
    is_arbitrary = any(is_an_odd_number(str(each)) for each in (text, *answers)) or len(text.split()) > 2
    is_alone = not any(choice in each.way and not each.extends for each in variants)
    return is_arbitrary and is_alone and _names(choice, part, variants, spelling)


def _is_an_island(
    example: Example, part: str, variants: Sequence[Variant], wrong: Sequence[Variant], spelling: Spelling
) -> bool:
    """No decision shows a look-up that unchanged code makes, or a replacement in a text. But all around it is wrong."""
    comparable = _comparable(example, variants, spelling)
    spelt = [part] if part else scalars(variants[0].trial.old)
    is_named = bool(spelt) and all(map(spelling.spells, spelt))
    answers = [scalars(check.answer) for check in example.now if not is_plain(check.answer)]
    is_answered = any(each and spelling.new.issuperset(each) for each in answers)
    if len(comparable) < _FEWEST_VARIANTS or any(
        _is_listed_too(each, spelling) for each in variants if each not in wrong
    ):
        return False
    if is_named and is_answered:  # The change has the pair, so its nearest neighbours are enough.
        return all(each in wrong for each in comparable[:2])
    return (is_named or is_answered) and sum(each in wrong for each in comparable) >= _NEARLY_ALL * len(
        comparable
    )


def _is_listed_too(variant: Variant, spelling: Spelling) -> bool:
    """A list that also has words which no test uses is a list of the valid ones."""
    text = variant.trial.new_part or text_of(variant.trial.new)
    return (
        not variant.extends
        and not is_error(variant.now[0])
        and spelling.is_new(text)
        and not spelling.is_tested(text)
    )


def _is_near(value: float, other: float | None, least: float) -> bool:
    return other is not None and abs(other - value) <= max(least, _NARROW * abs(value))
