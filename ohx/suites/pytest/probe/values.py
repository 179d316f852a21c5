"""Look into values without running any of their code."""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType
from typing import Any

SCALARS: tuple[type, ...] = (bool, int, float, complex, str, bytes, type(None))
NOTHING: Any = object()
_AS_PLAIN: dict[type, Any] = {
    int: lambda value: int.__add__(value, 0),
    float: lambda value: float.__mul__(value, 1.0),
    str: lambda value: str.__getitem__(value, slice(None)),
    bytes: lambda value: bytes(memoryview(value)),
}
# The standard library's values, and how to get the exact type out of a subclass.
_AS_STANDARD: dict[str, dict[str, Any]] = {
    "decimal": {"Decimal": lambda kind, value: kind(value)},
    "fractions": {"Fraction": lambda kind, value: kind(value)},
    "datetime": dict.fromkeys(
        ("datetime", "date", "timedelta"), lambda kind, value: kind(*kind.__reduce__(value)[1])
    ),
}
_SPELT_OUT = ("decimal", "fractions", "datetime", "pathlib", "uuid", "ipaddress", "re", "builtins")
# Addresses, the run's folder, pytest's folders that carry the test's name, and local classes' homes.
_VOLATILE = re.compile(
    r"0x[0-9a-f]{6,}|/[^\s'\"]*/pytest-\d+/[^/\s'\"]+|/[^\s'\"]*/ohx-run-\w+|[\w.]+\.<locals>"
)
_VIEWS = tuple(type(view()) for view in ({0: 0}.keys, {0: 0}.values, {0: 0}.items))
_MAX_TEXT, _MAX_ITEMS, _MAX_DEPTH = 2000, 100, 5
MOST_YIELDED, MOST_CALLS = 100, 12


def plain(value: Any) -> Any:
    """The built-in number or text underneath, or NOTHING."""
    kind = type(value)
    if kind in SCALARS:
        return value
    for base, convert in _AS_PLAIN.items():
        if issubclass(kind, base):
            return convert(value)
    return NOTHING


def standard(value: Any) -> Any:
    """The decimal, fraction, date or duration underneath, or NOTHING."""
    for module, kinds in _AS_STANDARD.items():
        for name, convert in kinds.items():
            kind = getattr(sys.modules.get(module), name, None)
            if isinstance(kind, type) and issubclass(type(value), kind):
                return convert(kind, value)
    return NOTHING


def contents(value: Any, kind: type) -> Any:
    """What a subclass of the container `kind` shows when it is gone through, or NOTHING."""
    if kind not in (list, tuple, set, frozenset, dict) or not issubclass(type(value), kind):
        return NOTHING
    found = dict(value.items()) if kind is dict else kind(value)
    return found if is_data(found) else NOTHING


def is_data(value: Any, depth: int = 0) -> bool:
    """Whether comparing it runs none of the project's code."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset, dict):
        parts = value.items() if kind is dict else value
        small = depth < _MAX_DEPTH and len(value) <= _MAX_ITEMS
        return small and all(is_data(part, depth + 1) for part in parts)
    return (
        kind in SCALARS or kind.__module__ in (*_AS_STANDARD, "uuid", "pathlib", "enum") or _is_member(kind)
    )


def _is_member(kind: type) -> bool:
    return type(kind).__module__ == "enum" and "__eq__" not in vars(kind)


def compared_fields(value: Any) -> list[Any]:
    """The fields that the object's `__eq__` names, as a dataclass's does, if it looks at the class too."""
    method = next(vars(base)["__eq__"] for base in type(value).__mro__ if "__eq__" in vars(base))
    names = set(method.__code__.co_names) if type(method) is FunctionType else set()
    if not names & {"__class__", "isinstance", "type"}:
        return []
    state = fields(value)
    whole = names & {"__dict__", "vars"}
    if not whole and any(
        name not in state and name[:2] != "__" and hasattr(type(value), name) for name in names
    ):
        return []  # A method or a property takes part, and could compare anything.
    return [field for name, field in state.items() if whole or name in names]


def fields(value: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for base in type(value).__mro__[:-1]:
        for name, member in vars(base).items():
            if type(member) is MemberDescriptorType and "__slots__" in vars(base):
                try:
                    found[name] = member.__get__(value)
                except AttributeError:
                    continue
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return found
    return found | attributes if type(attributes) is dict else found


def with_fields(value: Any, changes: dict[str, Any]) -> Any:
    copy = object.__new__(type(value))
    for name, field in (fields(value) | changes).items():
        object.__setattr__(copy, name, field)
    return copy


def others(value: Any) -> Iterator[Any]:
    """Values of the same sort that are clearly not this one."""
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, (int, float)):
        yield from (
            value + 1 if isinstance(value, int) else abs(value) * 1.5 + 1,
            abs(value) * 1000 + 100_003,
        )
    elif isinstance(value, str):
        yield from (value + "q7", "q7" + value[1:])
    elif isinstance(value, bytes):
        yield value + b"q7"
    elif type(value) in (list, tuple):
        yield type(value)([*value, "q7"])
        if value:
            yield type(value)(["q7"] * len(value))
    elif type(value) is dict:
        yield {**value, "q7": 7}
        if value:
            yield dict.fromkeys(value, "q7")
    else:
        yield from (object(), *_neighbours(standard(value)))


def _neighbours(value: Any) -> list[Any]:
    kind = type(value)
    if kind.__name__ == "Decimal" and value.is_finite():
        return [value + kind("0.01" if value.as_tuple().exponent < -1 else 1)]
    if kind.__name__ == "Fraction":
        return [value + 1]
    if kind.__module__ == "datetime":
        return [value + sys.modules["datetime"].timedelta(days=1)]
    return []


class Describer:
    """A value as plain JSON that is the same in any run: [sort, ...]."""

    def __init__(self, places: list[str]) -> None:
        self._places = places

    def __call__(self, value: Any, depth: int = 0) -> list[Any]:
        kind = type(value)
        scalar = plain(value)
        if scalar is not NOTHING:
            return self._scalar(scalar)
        if depth > _MAX_DEPTH:
            return ["object", kind.__name__]
        for base in (list, tuple, set, frozenset, dict):
            if issubclass(kind, base):
                return self._container(base, value, depth + 1)
        if issubclass(kind, type):
            return ["class", value.__name__]
        if kind.__name__.startswith("Approx") and kind.__module__.startswith("_pytest"):
            return self._approximate(value, depth)
        if issubclass(kind, BaseException):
            return ["object", kind.__name__, self(BaseException.args.__get__(value), depth + 1)]  # type: ignore[attr-defined]
        if kind in _VIEWS:
            return ["object", kind.__name__, self(list(value), depth + 1)]
        if kind.__module__.partition(".")[0] in _SPELT_OUT and not callable(value):
            try:
                return ["object", kind.__name__, self._scalar(repr(value).removeprefix("datetime."))]
            except Exception:
                return ["object", kind.__name__]
        state = {} if callable(value) or "mock" in kind.__module__ else fields(value)
        return ["object", kind.__name__, self._container(dict, state, depth + 3)]

    def answer(self, value: Any, arguments: Any) -> list[Any]:
        """A call that returns nothing answers by what it does to its arguments."""
        return ["object", "effect", self(arguments, -3)] if value is None else self(value)

    def error(self, error: BaseException) -> list[Any]:
        lookup = issubclass(type(error), (LookupError, NotImplementedError))
        given = BaseException.args.__get__(error)  # type: ignore[attr-defined]
        message = ", ".join(self._scalar(each)[1][:200] for each in given[:3] if type(each) in SCALARS)
        return ["raises", f"{'lookup' if lookup else 'refusal'} {type(error).__name__}: {message}"]

    def _scalar(self, value: Any) -> list[Any]:
        if isinstance(value, (str, bytes)):
            text = value if isinstance(value, str) else value.decode("latin-1")
            for place in self._places:
                text = text.replace(place, "")
            text = _VOLATILE.sub("?", text)
            if len(text) > _MAX_TEXT:
                text = text[:_MAX_TEXT] + hashlib.sha256(text.encode(errors="replace")).hexdigest()
            return [type(value).__name__, text]
        if isinstance(value, bool) or value is None:
            return ["constant", repr(value)]
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
            value = int(value)
        return ["number", hex(value) if isinstance(value, int) and value.bit_length() > 4000 else repr(value)]

    def _container(self, base: Any, value: Any, depth: int) -> list[Any]:
        items = list(dict.items(value) if base is dict else base.__iter__(value))
        shown = [self(item, depth) for item in (items if base in (set, frozenset) else items[:_MAX_ITEMS])]
        if base in (set, frozenset, dict):
            shown.sort(key=repr)
        return ["set" if base is frozenset else base.__name__, len(items), shown[:_MAX_ITEMS]]

    def _approximate(self, value: Any, depth: int) -> list[Any]:
        def each(expected: Any) -> list[Any]:
            if isinstance(expected, dict):
                rows = [["tuple", 2, [self(key), each(item)]] for key, item in expected.items()]
                return ["dict", len(expected), sorted(rows, key=repr)]
            if isinstance(expected, (list, tuple)):
                return [
                    type(expected).__name__,
                    len(expected),
                    [each(item) for item in expected[:_MAX_ITEMS]],
                ]
            try:
                return ["near", self(expected, depth), float(value._approx_scalar(expected).tolerance)]
            except Exception:
                return ["object", "approx", self([expected, value.abs, value.rel], depth + 1)]

        return each(value.expected)
