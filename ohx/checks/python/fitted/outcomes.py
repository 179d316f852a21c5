"""What the variants of a red example did, held against the example and against the base."""

import enum
from collections.abc import Sequence

from msgspec import Struct

from ohx.checks.python.fitted.examples import Example, Variant, error_class, is_error, is_same
from ohx.suites.pytest.observations import Checked, TrialCall

FEWEST_VARIANTS = 3


class Sign(enum.Enum):
    NO_NEW_ANSWER = enum.auto()
    LISTED = enum.auto()  # it works only for the words or numbers that the examples have
    MEASURED = enum.auto()  # it knows the example by its length and a piece of it
    FENCED = enum.auto()  # it works only between two new numbers, close around the examples
    IGNORED = enum.auto()  # the amount that the change is about makes no difference
    CONSTANT = enum.auto()
    COPIED = (
        enum.auto()
    )  # the answer has a value of the input, which the source spells out instead of reading it
    SWALLOWED = enum.auto()


class Fitted(Struct, frozen=True):
    example: Example
    sign: Sign
    proof: Sequence[Variant] = ()
    what: str = ""  # the word, the number or the error
    site: str = ""


def red_checks(example: Example) -> list[int]:
    """The places of the checks that do not hold on the base."""
    return [place for place, was in enumerate(example.was) if was is None or not was.holds]


def has_its_outcome(example: Example, variant: Variant) -> bool:
    def is_alike(usual: Checked, now: Checked | None, was: Checked | None) -> bool:
        if usual.symbol == "raises":
            return _raises_anew(usual, now, was) or is_same(usual, now)
        # Only a test of equality looks at the whole answer.
        if now is None or usual.symbol == "==" or is_error(usual) != is_error(now):
            return is_same(usual, now)
        return usual.holds == now.holds

    return all(is_alike(example.now[n], variant.now[n], variant.was[n]) for n in red_checks(example))


def reaches(example: Example, variant: Variant) -> bool:
    """Whether it takes the example's way through the change, to another end than the base's."""

    def differs(usual: Checked, now: Checked | None, was: Checked | None) -> bool:
        if usual.symbol == "raises":
            return _raises_anew(usual, now, was)
        return not is_error(now) and not is_same(now, was)

    places = red_checks(example)
    return example.way <= variant.way and any(
        differs(example.now[n], variant.now[n], variant.was[n]) for n in places
    )


def _raises_anew(usual: Checked, now: Checked | None, was: Checked | None) -> bool:
    """A message may quote the input, and then no longer be the one that the test asks for."""
    if now is None or not is_error(now) or error_class(now) != error_class(usual):
        return False
    return was is None or (was.answer != now.answer and not was.holds)


def calls_of(example: Example) -> list[TrialCall]:
    usual = example.tried.change.usual
    return [
        call for call in (usual.calls if usual else ()) if f"{call.path} {call.function}()" in example.way
    ]
