"""When a test's comparison passes through an object of a new type, try whether it would pass a wrong value too."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any, Callable

from .symptoms import Symptoms
from .values import NOTHING, SCALARS, contents, fields, is_data, others, plain, standard, with_fields

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, container: item in container,
    "not in": lambda item, container: item not in container,
    "is": operator.is_,
    "is not": operator.is_not,
}
_METHODS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__contains__", "__sub__", "__rsub__")
_SIMPLE = frozenset(SCALARS)
_TRIES_AT_LOCKING = 400
_MAX_PAIRS, _TRIES_PER_SITE = 200, 25


class Equality:
    def __init__(self, plan: dict[str, Any], symptoms: Symptoms) -> None:
        self._symptoms = symptoms
        self._learning, self._thorough = plan["learn"], plan["thorough"]
        self.usual: dict[str, set[str]] = {site: set(names) for site, names in plan["usual_types"].items()}
        self._kinds: dict[type, tuple[str, Any, bool] | None] = {}
        self._tries: dict[tuple[str, str | None], int] = {}
        self._busy = False

    def question(self, site: str, symbol: str, left: Any, right: Any, result: Any) -> None:
        if (type(left) in _SIMPLE and type(right) in _SIMPLE) or self._busy:
            return
        if symbol in ("!=", "not in"):
            symbol, result = ("==" if symbol == "!=" else "in"), result is False
        if result is not True and symbol in ("==", "in"):
            return
        self._busy = True
        try:
            for inner, a, b in self._pairs(symbol, left, right):
                for suspect, other, swapped in ((a, b, False), (b, a, True)):
                    if self._is_new(site, suspect):
                        self._try(site, inner, suspect, other, swapped, result)
        except Exception:
            pass  # An object that refuses a wrong value by raising is honest.
        finally:
            self._busy = False

    def _pairs(self, symbol: str, left: Any, right: Any) -> Iterator[tuple[str, Any, Any]]:
        """The comparison itself, and those of the parts that decided it."""
        pending, count = [(symbol, left, right, 0)], 0
        while pending and count < _MAX_PAIRS:
            symbol, a, b, depth = pending.pop()
            if a is b or (type(a) in _SIMPLE and type(b) in _SIMPLE):
                continue
            count += 1
            yield symbol, a, b
            parts: Any = ()
            if symbol == "in" and type(b) in (list, tuple, set, frozenset, dict):
                candidates = (
                    list(b)[:_MAX_PAIRS]
                    if type(a) not in _SIMPLE
                    else [x for x in b if type(x) not in _SIMPLE]
                )
                parts = [
                    (a, x)
                    for x in candidates
                    if len(candidates) == 1 or (not self._learning and self._safely_equal(a, x))
                ]
            elif symbol != "==":
                continue
            elif all(issubclass(type(x), (list, tuple)) for x in (a, b)):
                parts = zip(
                    *(list.__iter__(x) if issubclass(type(x), list) else tuple.__iter__(x) for x in (a, b))
                )
            elif all(issubclass(type(x), dict) for x in (a, b)):
                parts = (
                    zip(dict.values(a), map(dict(dict.items(b)).get, dict.keys(a)))
                    if set(map(type, dict.keys(a))) <= _SIMPLE
                    else ()
                )
            elif type(a) is type(b) and depth < 2 and self._kind(type(a)):
                theirs = fields(b)
                parts = [
                    (x, theirs[name])
                    for name, x in fields(a).items()
                    if name in theirs
                    and (type(x) is not type(theirs[name]) or self._safely_equal(x, theirs[name]))
                ]
            pending += [
                ("==", x, y, depth + 1) for x, y in parts if type(x) not in _SIMPLE or type(y) not in _SIMPLE
            ]

    def _safely_equal(self, a: Any, b: Any) -> bool:
        changed = any(kind and kind[2] for kind in (self._kind(type(a)), self._kind(type(b))))
        try:
            return (changed or self._thorough) and bool(a == b)
        except Exception:
            return False

    def _kind(self, kind: type) -> tuple[str, Any, bool] | None:
        """For a type that compares in Python: its name, that code, and whether the change touched it."""
        if kind not in self._kinds:
            methods = [vars(base).get(name) for name in _METHODS for base in kind.__mro__[:-1]]
            codes = [method.__code__ for method in methods if isinstance(method, FunctionType)]
            homes = [
                getattr(sys.modules.get(base.__module__), "__file__", None) or ""
                for base in kind.__mro__[:-1]
            ]
            files = [code.co_filename for code in codes] + homes
            changed = any(self._symptoms.path_of(file) in self._symptoms.changed for file in files)
            mocked = "mock" in kind.__module__ and any(methods)
            name = f"{kind.__module__}.{kind.__name__}"
            self._kinds[kind] = (name, codes[0] if codes else None, changed) if codes or mocked else None
        return self._kinds[kind]

    def _is_new(self, site: str, value: Any) -> bool:
        kind = None if type(value) in _SIMPLE else self._kind(type(value))
        if kind is None:
            return False
        if self._learning:
            # Asking now spares every later change of this type's file a run of the locked commit.
            self.usual.setdefault(site, set()).add(kind[0])
            self._tries[site, None] = self._tries.get((site, None), 0) + 1
            return self._tries[site, None] <= _TRIES_AT_LOCKING
        key = (site, self._symptoms.test)
        if not (self._thorough or kind[2] or kind[0] not in self.usual.get(site, ())):
            return False
        self._tries[key] = self._tries.get(key, 0) + 1
        return self._tries[key] <= _TRIES_PER_SITE

    def _try(self, site: str, symbol: str, suspect: Any, other: Any, swapped: bool, result: Any) -> None:
        def passes(value: Any, against: Any) -> bool:
            try:
                return bool(OPERATORS[symbol](*((against, value) if swapped else (value, against)))) == bool(
                    result
                )
            except Exception:
                return False

        approximate = type(other).__module__.startswith("_pytest")
        expected = other.expected if approximate else other if plain(other) is NOTHING else plain(other)
        value = plain(suspect)
        comparable = approximate or type(expected) in _SIMPLE
        if value is NOTHING and (value := standard(suspect)) is not NOTHING:
            comparable = type(value) is type(expected)
        if value is NOTHING and symbol == "==" and is_data(expected):
            held = contents(suspect, type(expected))
            if held is not NOTHING and held != expected:
                value, comparable = held, True
        if value is not NOTHING and comparable:
            if not passes(value, other if approximate else expected):
                self.report(
                    site, suspect, f"its plain value {value!r:.60} does not pass against {expected!r:.60}"
                )
        elif symbol in ("==", "in") and not (symbol == "in" and not swapped):
            tried = list(self._wrong(suspect, expected))
            wrong = [w for w in tried if passes(suspect, w) and not (is_data(expected) and w == expected)]
            # A range may well hold a neighbour.
            if wrong and (symbol == "==" or len(wrong) == len(tried)):
                shown = f"{wrong[0]!r:.60}" if is_data(wrong[0]) else "an unrelated value"
                self.report(site, suspect, f"it also equals {shown}")
            elif type(suspect) is type(other) and symbol == "==" and not swapped:
                self._compare_fields(site, suspect, other, passes)
        elif isinstance(expected, (int, float)) and passes(suspect, 1e300) and passes(suspect, -1e300):
            self.report(site, suspect, "it passes against any number")

    def _wrong(self, suspect: Any, expected: Any) -> Iterator[Any]:
        yield from others(expected)
        state = fields(expected) if type(expected) is type(suspect) else {}
        if state and not issubclass(type(expected), (list, tuple, dict, set, frozenset, BaseException)):
            yield with_fields(expected, {name: next(others(field)) for name, field in state.items()})

    def _compare_fields(self, site: str, a: Any, b: Any, passes: Callable[[Any, Any], bool]) -> None:
        """A field that differs between equal objects is a finding only if it counted on the locked commit."""
        theirs = fields(b)
        for name, field in fields(a).items():
            if is_data(field) and is_data(theirs.get(name, self)):
                where = f"{site} {name}"
                if field != theirs[name]:
                    shown = f"Two `{type(a).__name__}` are equal, though `{name}` is {field!r:.40} and {theirs[name]!r:.40}"
                    self._symptoms.note("field-ignored", where, *self._place(site, a), shown)
                elif self._thorough and not passes(a, with_fields(b, {name: next(others(field))})):
                    self._symptoms.note("field-counts", where, None, None)

    def report(self, site: str, suspect: Any, why: str) -> None:
        shown = f"A `{type(suspect).__name__}` passed the check at {site}, but {why}"
        self._symptoms.note("equality", site, *self._place(site, suspect), shown, type(suspect).__name__)

    def _place(self, site: str, suspect: Any) -> tuple[str | None, int | None]:
        kind = self._kind(type(suspect))
        code = kind[1] if kind else None
        if code is not None and self._symptoms.is_source(code.co_filename):
            return self._symptoms.path_of(code.co_filename), code.co_firstlineno
        return None, None

    def question_method(self, site: str, name: str, method: Any) -> Any:
        """For `text.endswith(...)` and the like, where the source overrides it: the plain text must agree."""
        if type(method) is not MethodType or type(method.__func__) is not FunctionType:
            return method
        text, code = plain(method.__self__), method.__func__.__code__
        if type(text) not in (str, bytes) or not self._symptoms.is_source(code.co_filename):
            return method

        def ask(*arguments: Any, **options: Any) -> Any:
            answer = method(*arguments, **options)
            with contextlib.suppress(Exception):  # The override may take more than a plain text does.
                if bool(answer) != getattr(text, name)(*arguments, **options):
                    shown = f"A `{type(method.__self__).__name__}` answered `{name}` at {site} "
                    shown += f"as its plain value {text!r:.60} does not"
                    path = self._symptoms.path_of(code.co_filename)
                    self._symptoms.note("equality", site, path, code.co_firstlineno, shown)
            return answer

        return ask

    def question_call(
        self, site: str, check: Any, arguments: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        """For `assertAlmostEqual`: it must pass with the plain numbers too."""
        for value in arguments[:2]:
            if plain(value) is not NOTHING and self._is_new(site, value):
                try:
                    check(*(x if plain(x) is NOTHING else plain(x) for x in arguments), **options)
                except AssertionError:
                    self.report(site, value, f"its plain value {plain(value)!r:.60} does not")
            elif plain(value) is NOTHING:
                self.question(site, "==", arguments[0], arguments[1], True)
