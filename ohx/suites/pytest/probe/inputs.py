"""What a test hands to the code. One run notes those values, and each further run replaces one of them."""

from __future__ import annotations

import contextlib
import datetime
import enum
import sys
from collections.abc import Collection
from decimal import Decimal
from typing import Any

from .neighbours import TOKEN, with_token
from .symptoms import Symptoms
from .values import fields, is_data, with_fields

_SCALARS = (str, bytes, int, float, bool, type(None), Decimal, datetime.date, datetime.datetime)
_SEQUENCES = (list, tuple, set, frozenset)
_DEEPEST, _MOST_ITEMS, _LONGEST_TEXT = 4, 40, 20_000


def identity(value: Any) -> str:
    """A set's order differs between two processes."""
    return repr(sorted(map(repr, value))) if type(value) in (set, frozenset) else repr(value)


class Inputs:
    """Instrumented tests pass each literal, parameter and constant through `given`."""

    def __init__(self, symptoms: Symptoms) -> None:
        self._symptoms = symptoms
        self.noted: dict[str, Any] | None = None  # while this is a dictionary, it gains each input
        self.from_pytest: Collection[str] = ()  # the present test's fixtures and parameters
        self._old = ""
        self._new: Any = None
        self._kind: Any = None  # the type of the input that is replaced, if one is
        self._tokens: tuple[str, str] | None = None

    def replace(self, old: Any, new: Any, tokens: tuple[str, str] | None = None) -> None:
        """With `tokens`, one word becomes another in every text, so that the test stays consistent."""
        self._old, self._new, self._kind, self._tokens = identity(old), new, type(old), tokens

    def restore(self) -> None:
        self._kind, self._tokens = None, None

    def is_shared(self, token: str, texts: list[str]) -> bool:
        return sum(token in TOKEN.findall(text) for text in texts) > 1

    def given(self, value: Any) -> Any:
        if self.noted is None and self._kind is None:
            return value
        with contextlib.suppress(Exception):
            return self._varied(value, 0)
        return value

    def argument(self, name: str, value: Any) -> Any:
        """A library's decorator may hand a test its inputs, as `parameterized` and `ddt` do."""
        return self.given(value) if name not in self.from_pytest and is_data(value) else value

    def key(self, value: Any) -> Any:
        """A dictionary's key names a field as a rule, so it changes only together with the same word elsewhere."""
        if type(value) is not str:
            return self.given(value)
        if self.noted is not None:
            self.noted.setdefault(f"key {value!r}", value)
        return with_token(value, *self._tokens) if self._tokens else value

    def _varied(self, value: Any, depth: int) -> Any:
        """The very object comes back unless something in it is replaced."""
        kind = type(value)
        is_whole = kind in _SCALARS or (kind in _SEQUENCES and len(value) <= _MOST_ITEMS and is_data(value))
        if kind in (str, bytes) and len(value) > _LONGEST_TEXT:
            return value
        if is_whole and self.noted is not None and not (depth and kind in (bool, type(None))):
            self.noted.setdefault(identity(value), kind(value) if kind in _SEQUENCES else value)
        if kind is str and self._tokens:
            return with_token(value, *self._tokens)
        if is_whole and kind is self._kind and identity(value) == self._old:
            return kind(self._new) if kind in _SEQUENCES else self._new
        if kind in _SCALARS or depth >= _DEEPEST:
            return value
        if issubclass(kind, _SEQUENCES) and len(value) <= _MOST_ITEMS:
            items = [self._varied(item, depth + 1) for item in value]
            is_same = all(new is old or (type(new) is str and new == old) for new, old in zip(items, value))
            return value if is_same else kind(*items) if hasattr(kind, "_fields") else kind(items)
        if kind is dict and len(value) <= _MOST_ITEMS:
            pairs = [(self.key(key), self._varied(item, depth + 1)) for key, item in value.items()]
            return value if _are_same(pairs, value) else dict(pairs)
        if self._is_a_record(value):
            state = fields(value)
            pairs = [(name, self._varied(field, depth + 2)) for name, field in state.items()]
            return value if _are_same(pairs, state) else with_fields(value, dict(pairs))
        return value

    def _is_a_record(self, value: Any) -> bool:
        """An object of the project's own, such as a constant of a test's module."""
        kind = type(value)
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        return self._symptoms.path_of(file) is not None and not issubclass(kind, (enum.Enum, type))


def _are_same(pairs: list[tuple[Any, Any]], before: dict[Any, Any]) -> bool:
    parts = zip((part for pair in pairs for part in pair), (part for pair in before.items() for part in pair))
    return all(new is old or (type(new) is str and new == old) for new, old in parts)
