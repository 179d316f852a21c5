"""Wrong values that lie near a right one. Each has a label, which is the same in any run."""

from __future__ import annotations

import copy
import datetime
import enum
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, cast
from uuid import UUID

from .values import fields, with_fields

Rebuild = Callable[[Any], Any]
MOST_PLACES, _DEEPEST, _MOST_LETTERS = 200, 6, 400
_NUMBERS = (int, float, complex, Decimal, Fraction)
_TIMES = (datetime.date, datetime.timedelta)
_WHOLE = (*_NUMBERS, *_TIMES, str, bytes, type(None), enum.Enum, PurePath, UUID, set, frozenset)


def places(value: Any, label: str, rebuild: Rebuild, depth: int = 0) -> Iterator[tuple[str, Any, Rebuild]]:
    """Yield a value and each part of it, with the function that makes the whole with another part there."""
    yield label, value, rebuild
    if depth > _DEEPEST:
        raise RecursionError
    for step, part, put in _parts(value):
        yield from places(part, label + step, lambda new, put=put: rebuild(put(new)), depth + 1)  # type: ignore[misc]


def is_understood(value: Any) -> bool:
    """Whether its wrong values and those of its parts cover all that a check could ask of it."""
    known = isinstance(value, (*_WHOLE, list, tuple, dict)) or _is_mock(value) or _is_array(value)
    return known or bool(_state(value))


def _is_mock(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("unittest.mock"), "NonCallableMock", ()))


def _is_array(value: Any) -> bool:
    """Arrays and tables of any library are known by what they can do."""
    return all(hasattr(type(value), name) for name in ("shape", "astype", "__setitem__")) and bool(
        value.shape
    )


def _state(value: Any) -> dict[str, Any]:
    # A class that is written in C may hold more than its fields.
    in_python = all(
        "__slots__" in vars(base) or "__module__" in vars(base) for base in type(value).__mro__[:-1]
    )
    return fields(value) if in_python and not callable(value) else {}


def _parts(value: Any) -> Iterator[tuple[str, Any, Rebuild]]:
    def item(key: Any) -> Rebuild:
        return lambda new: _with_item(value, key, new)

    def field(name: str) -> Rebuild:
        return lambda new: with_fields(value, {name: new})

    if isinstance(value, _WHOLE):
        return
    if _is_mock(value):
        yield ".calls", [(tuple(call[0]), dict(call[1])) for call in value.call_args_list], _called
    elif _is_array(value):
        for index in itertools.product(*map(range, value.shape)):
            key = index if len(index) > 1 else index[0]
            part = getattr(value, "iat", value)[key]
            yield str(list(index)), part.item() if hasattr(part, "item") else part, item(key)
    elif isinstance(value, (list, tuple)):
        yield from ((f"[{index}]", part, item(index)) for index, part in enumerate(value))
    elif isinstance(value, dict):
        yield from ((f"[{key!r}]", part, item(key)) for key, part in value.items())
    else:
        yield from ((f".{name}", part, field(name)) for name, part in _state(value).items())


def _called(calls: Any) -> Any:
    mock = sys.modules["unittest.mock"].Mock()
    for arguments, options in calls:
        mock(*arguments, **options)
    return mock


def _with_item(whole: Any, key: Any, new: Any) -> Any:
    if isinstance(whole, tuple):
        return tuple.__new__(type(whole), (*whole[:key], new, *whole[key + 1 :]))
    changed = copy.deepcopy(whole) if _is_array(whole) else copy.copy(whole)
    cells = getattr(changed, "iat", changed)
    cells[key] = new
    if _is_array(whole) and cells[key] == getattr(whole, "iat", whole)[key]:
        raise ValueError("The array's type has rounded the difference away.")
    return changed


def is_graded(value: Any) -> bool:
    """Whether it can be wrong by any amount."""
    if isinstance(value, _NUMBERS):
        return not isinstance(value, (bool, enum.Enum)) and bool(abs(cast(Any, value)) < math.inf)
    return isinstance(value, _TIMES)


def moved(value: Any, amount: float) -> Any:
    if isinstance(value, _TIMES):
        return value + datetime.timedelta(seconds=amount)
    if isinstance(value, (Decimal, Fraction)):
        return cast(Any, value) + type(value)(amount)
    return value + (int(amount) if isinstance(value, int) and abs(amount) >= 1 else amount)


def wrong_values(value: Any, literals: list[Any]) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Yield ways to make a wrong value. One that does not suit the value raises an error."""
    yield "None", lambda: None
    for label, change in _changes(value, literals):
        yield label, lambda change=change: change(value)  # type: ignore[misc]


def _becoming(others: Any) -> Iterator[tuple[str, Rebuild]]:
    for other in others:
        yield repr(other)[:40], lambda _, other=other: other  # type: ignore[misc]


def _changes(value: Any, literals: list[Any]) -> Iterator[tuple[str, Rebuild]]:
    if isinstance(value, enum.Enum):
        yield from _becoming([*type(value), value.value, value.name])
    elif value is None or isinstance(value, bool):
        yield from _becoming([True, False, 0, 1, 2, "", "X", [], *literals])
    elif isinstance(value, _NUMBERS):
        # A check that allows a second value has to spell it.
        numbers = [each for each in literals if not isinstance(each, str)]
        others = [0, -value, value * 2, value + 1, value + 2, value - 1, value + 3, math.nan, math.inf]
        yield from _becoming([*others, *numbers, *(moved(value, each) for each in numbers), str(value)])
        yield from {"as a float": float, "as an integer": int}.items()
        if isinstance(value, complex):
            yield from _becoming(value + 10.0**power * 1j for power in range(-16, 3))
    elif isinstance(value, datetime.datetime):
        zone = datetime.timezone(datetime.timedelta(minutes=7))
        yield "in another zone", lambda v: v.replace(tzinfo=zone)
        yield "told in another zone", lambda v: v.astimezone(zone)
        yield "without a zone", lambda v: v.replace(tzinfo=None)
        yield "in another year", lambda v: v.replace(year=v.year + 4)
    elif isinstance(value, str):
        yield from _becoming(each for each in literals if isinstance(each, str))
        yield from _of_a_text(value, str)
    elif isinstance(value, bytes):
        yield from _of_a_text(value.decode("latin-1"), lambda text: text.encode("latin-1"))
    elif isinstance(value, (PurePath, UUID)):
        yield "as a text", str
        yield from _of_a_text(str(value), type(value))
    elif isinstance(value, (set, frozenset)):
        yield "with one more", lambda v: v | {"X"}
        yield "as a list", lambda v: sorted(v, key=repr)
        for each in sorted(value, key=repr):
            yield f"without {each!r}", lambda v, each=each: v - {each}  # type: ignore[misc]
            yield f"with another for {each!r}", lambda v, each=each: v - {each} | {"X"}  # type: ignore[misc]
    elif isinstance(value, dict):
        yield "with one more", lambda v: _with_item(v, "X", None)
        yield "empty", lambda v: type(v)()
        for key in value:
            yield f"without {key!r}", lambda v, key=key: {k: v[k] for k in v if k != key}  # type: ignore[misc]
    elif isinstance(value, (list, tuple)):
        yield from _OF_A_SEQUENCE.items()
        yield from _OF_A_LIST.items()
    elif _is_array(value):
        yield from _OF_A_SEQUENCE.items()
        yield from _OF_AN_ARRAY.items()
        for kind in ("float64", "float32", "int64", "int32", "object"):
            yield f"as {kind}", lambda v, kind=kind: v.astype(kind)  # type: ignore[misc]
    elif _state(value) and not _is_mock(value):
        yield "of another class", lambda v: SimpleNamespace(**fields(v))


def _of_a_text(text: str, convert: Rebuild) -> Iterator[tuple[str, Rebuild]]:
    texts = {
        "empty": "",
        "in the other case": text.swapcase(),
        "with wider spaces": text.replace(" ", "  "),
        "with its words reversed": " ".join(text.split(" ")[::-1]),
        "with its lines reversed": "\n".join(text.split("\n")[::-1]),
        "reversed": text[::-1],
        "twice": text * 2,
        "cut short": text[:-1],
    }
    for extra in ("X", "0", " ", "\n"):
        texts |= {f"with {extra!r} before": extra + text, f"with {extra!r} after": text + extra}
    for index, letter in enumerate(text[:_MOST_LETTERS]):
        other = chr(ord(letter) ^ 1) if re.fullmatch("[0-9b-yB-Y]", letter) else "e"
        texts[f"with {other!r} at {index}"] = text[:index] + other + text[index + 1 :]
    for label, other in texts.items():
        yield label, lambda _, other=other: convert(other)  # type: ignore[misc]


def is_too_long(value: Any) -> bool:
    return isinstance(value, (str, bytes, set, frozenset)) and len(value) > _MOST_LETTERS


_OF_A_SEQUENCE: dict[str, Rebuild] = {
    "reversed": lambda v: v[::-1],
    "without its first": lambda v: v[1:],
    "without its last": lambda v: v[:-1],
    "empty": lambda v: v[:0],
}
_OF_A_LIST: dict[str, Rebuild] = {
    "with its last twice": lambda v: v + v[-1:],
    "with its first two swapped": lambda v: v[1::-1] + v[2:],
    "with one more": lambda v: v + type(v)(["X"]),
    # This is also a further call of a mock.
    "with one before": lambda v: type(v)([((), {})]) + v,
    "with one after": lambda v: v + type(v)([((), {})]),
    "as another sequence": lambda v: tuple(v) if isinstance(v, list) else list(v),
}
_OF_AN_ARRAY: dict[str, Rebuild] = {
    "with its last twice": lambda v: v.take([*range(len(v)), len(v) - 1], axis=0),
    "with another axis": lambda v: v[None],
    "transposed": lambda v: v.T,
    "flat": lambda v: v.ravel(),
    "as a list": lambda v: v.tolist(),
    "with its columns reversed": lambda v: v.iloc[:, ::-1],
    "with other row labels": lambda v: v.set_axis(range(7, len(v) + 7), axis=0),
    "with other column labels": lambda v: v.add_suffix("X"),
    "with one more column": lambda v: v.assign(X=0),
    "with a named index": lambda v: v.rename_axis("X"),
    "with another name": lambda v: v.rename("X"),
}
