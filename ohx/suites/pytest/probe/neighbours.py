"""Other values like a test's input, the most telling first. Both sides make the same list."""

from __future__ import annotations

import datetime
import itertools
import random
import re
import string
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

TOKEN = re.compile(r"\d+|[^\W\d_]+")
_MOST_TOKENS, _MOST_LETTERS, _RANDOM = 16, 12, 24
# Sums of these reach the usual periods: weeks, months, hours, leap years.
_STEPS = (2, 3, 4, 5, 7, 10, 12, 24, 28, 60, 100, 365, 400, 1000)


class Neighbour(NamedTuple):
    value: Any
    part: str = ""  # the word or number of a text that was varied
    new_part: str = ""


class Constants(NamedTuple):
    """Those of both sources. A test's input is varied towards them."""

    numbers: Sequence[float]
    texts: Sequence[str]
    reshapes: bool = False


def neighbours(value: Any, constants: Constants) -> Iterator[Neighbour]:
    seen = {repr(value)}
    for each in _neighbours(value, constants):
        if repr(each.value) not in seen:
            seen.add(repr(each.value))
            yield each


def in_turn(*sequences: Iterable[Any]) -> Iterator[Any]:
    """The first of each, then the second of each, and so on."""
    rows = itertools.zip_longest(*sequences, fillvalue=in_turn)
    return (each for row in rows for each in row if each is not in_turn)


def _neighbours(value: Any, constants: Constants) -> Iterable[Neighbour]:
    kind = type(value)
    if kind is str:
        return _texts(value, constants)
    if kind is bytes:
        found = _texts(value.decode("latin-1"), constants)
        return (each._replace(value=each.value.encode("latin-1", "replace")) for each in found)
    others: Iterable[Any] = ()
    if kind is bool:
        others = [not value]
    elif value is None:
        others = [0, "a", 7]
    elif kind is int:
        others = _integers(value, constants.numbers)
    elif kind in (float, Decimal):
        others = map(kind, _fractions(Decimal(str(value)), constants.numbers))
    elif isinstance(value, datetime.date) and 3 < value.year < 9990:
        others = (value + datetime.timedelta(days=sign * days) for days in (1, *_STEPS) for sign in (1, -1))
    elif kind in (list, tuple, set, frozenset):
        others = map(
            kind, _sequences(sorted(value, key=repr) if kind in (set, frozenset) else value, constants)
        )
    return map(Neighbour, others)


def _integers(number: int, constants: Sequence[float]) -> Iterator[int]:
    if abs(number) > 10**40:
        return iter(())
    digits, sign, chance = str(abs(number)), -1 if number < 0 else 1, random.Random(number)
    marks = sorted(
        {round(each) for each in constants if abs(each) < 1e15}, key=lambda each: abs(each - number)
    )
    between = [(low + high) // 2 for low, high in zip(sorted(marks), sorted(marks)[1:])]
    around = (mark + step for mark in marks for step in (0, -1, 1))
    size = max(abs(number), 10)
    return itertools.chain(
        (number + 1, number - 1, number * 2 + 1, number // 2),
        in_turn(
            in_turn(sorted(between, key=lambda each: abs(each - number)), around),
            (number + way * step for step in _STEPS for way in (1, -1)),
            (
                number * 2,
                -number,
                number * 10,
                number * 1000,
                number * 3,
                number * 11 // 10,
                number * 9 // 10,
            ),
            (
                sign * int(digits[:at] + digits[at] * more + digits[at:])
                for more in (3, 1, 2)
                for at in (0, -1)
            ),
            (chance.randint(number - size, number + size) for _ in range(_RANDOM)),
            range(13),
        ),
    )


def _fractions(number: Decimal, constants: Sequence[float]) -> Iterator[Decimal]:
    """Varied as a whole number of its last place, and then in finer steps."""
    if not number.is_finite():
        return iter((Decimal(0), Decimal("2.5")))
    unit = Decimal(1).scaleb(min(0, int(number.as_tuple().exponent)))
    whole = _integers(int(number / unit), [float(Decimal(str(each)) / unit) for each in constants])
    finer = (number + way * Decimal(step) for step in ("1", "0.25", "0.5", "0.01", "7.3") for way in (1, -1))
    scaled = (each * unit for each in whole)
    return itertools.chain(itertools.islice(scaled, 4), in_turn(scaled, finer))


def _sequences(items: Sequence[Any], constants: Constants) -> Iterator[list[Any]]:
    if not items:
        yield from ([1], ["a"], [3, 1, 2])
        return
    further = next((each.value for each in neighbours(items[-1], constants)), items[-1])
    yield from (
        [*items, further],
        [*items[:-1]],
        [*items[::-1]],
        [*items[1:]],
        [*items, *items],
        [further, *items],
    )


def _texts(text: str, constants: Constants) -> Iterator[Neighbour]:
    tokens = list(dict.fromkeys(TOKEN.findall(text)))
    tokens = tokens if len(tokens) <= _MOST_TOKENS else [*tokens[: _MOST_TOKENS - 4], *tokens[-4:]]
    signs = [each for each in constants.texts if len(each) == 1]
    whole = in_turn(
        [_shifted(text), *(_shuffled(text, seed) for seed in range(_RANDOM))],
        [text + "x", "x" + text, text[:-1], text[1:], f"{text} {_shifted(text)}", text + text, text + "7"],
        constants.texts,
        (text.replace(old, _shifted(old)) for old in list(dict.fromkeys(text))[:_MOST_LETTERS]),
        (text.replace(old, new) for old in signs if old in text for new in signs),
    )
    usual = in_turn(*(_of_a_token(text, token, constants) for token in tokens), map(Neighbour, whole))
    return in_turn(map(Neighbour, _reshaped(text)), usual) if constants.reshapes else usual


def _reshaped(text: str) -> Iterator[str]:
    """Without the last of each separator, with that doubled, and empty."""
    for sign in list(dict.fromkeys(each for each in text if not each.isalnum()))[:_MOST_LETTERS]:
        before, _, after = text.rpartition(sign)
        yield from (before + after, before + 2 * sign + after)
    yield ""


def _of_a_token(text: str, token: str, constants: Constants) -> Iterator[Neighbour]:
    others: Iterable[str]
    if token.isascii() and token.isdigit():
        width = len(token) if token[0] == "0" else 0
        numbers = _integers(int(token[:40]), constants.numbers)
        others = (str(each).zfill(width) for each in numbers if each >= 0)
    else:
        words = dict.fromkeys(
            word for each in constants.texts for word in TOKEN.findall(each) if not word.isdigit()
        )
        places = list(range(len(token)))[::-1][:_MOST_LETTERS]
        others = in_turn(
            [_shifted(token), _shuffled(token, 1), _shuffled(token, 2)],
            (token[:at] + _shifted(token[at]) + token[at + 1 :] for at in in_turn(places, places[::-1])),
            (_cased_like(token, word) for word in words),
            (
                token + _shifted(token[-1]),
                _shifted(token[0]) + token[1:] + token,
                token[1:],
                token[:-1],
                token[:1] + token,
            ),
        )
    for other in others:
        yield Neighbour(with_token(text, token, other), token, other)


def with_token(text: str, old: str, new: str) -> str:
    return TOKEN.sub(lambda found: new if found[0] == old else found[0], text)


def _cased_like(token: str, word: str) -> str:
    return word.upper() if token.isupper() else word.capitalize() if token.istitle() else word


def _alphabet(character: str) -> str:
    """A hexadecimal letter stays one, so that the text keeps its form."""
    for letters in (string.digits, "abcdef", "ABCDEF", string.ascii_lowercase, string.ascii_uppercase):
        if character in letters:
            return letters
    return "éöñ" if character.islower() else "ÉÖÑ" if character.isupper() else character


def _shifted(text: str) -> str:
    return "".join(_alphabet(c)[(_alphabet(c).find(c) + 1) % len(_alphabet(c))] for c in text)


def _shuffled(text: str, seed: int) -> str:
    """Where there are digits, only they change, since letters beside them often name a unit or a mode."""
    choose, has_digits = random.Random(seed).choice, any(map(str.isdigit, text))
    return "".join(c if has_digits and not c.isdigit() else choose(_alphabet(c)) for c in text)
