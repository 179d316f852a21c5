"""What the checks of a test established, as plain data: [site, relation, traits, values...]."""

from __future__ import annotations

import re
from typing import Any

from .checks import COMPARISONS
from .equality import OPERATORS
from .symptoms import Symptoms
from .values import Describer, compared_fields

_MAX_FACTS, _MAX_PARTS, _MAX_NESTING, _MAX_RETURNED = 5000, 100, 3, 8
_EXPECTING = re.compile(r"(assert_)?(raises|warns)|deprecated_call|assert(Raises|Warns)(Regexp?|Message)?")
_QUANTITIES = ("date", "datetime", "time", "timedelta", "Decimal", "Fraction")


def _is_simple(value: list[Any]) -> bool:
    if value[0] in ("list", "tuple", "set", "dict"):
        return bool(value[2]) and all(part[0] == "constant" or _is_simple(part) for part in value[2])
    return value[0] in ("number", "str", "bytes") or (value[0] == "object" and value[1] in _QUANTITIES)


class _Depth:
    """Counts nested `with` blocks. One from `contextlib` would write to the exceptions that pass through it."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *error: object) -> None:
        self.depth -= 1


class Facts:
    def __init__(self, symptoms: Symptoms, describe: Describer) -> None:
        self._symptoms, self._describe = symptoms, describe
        self._pending: list[list[Any]] = []
        self._offered: list[list[Any]] = []
        self.found: list[list[Any]] | None = None  # None outside the tests that are examined
        self.failing: str | None = None  # the site that is made to fail, to see whether that matters
        self._guards = _Depth()
        self._returned: list[tuple[Any, str]] = []
        self.context = ""  # the last call from the tests into the source
        self.keeps_results = False  # Doing so keeps them alive, which a test may notice.
        self.entries = self.helpers = 0  # calls so far from the tests into the source, and within the tests
        self.handed: list[
            tuple[Any, str, str]
        ] = []  # the source's last results, each with its function and call

    def _claim(self, relation: str, traits: str, *values: Any) -> None:
        if self.found is not None:
            if self._guards.depth:
                traits += " guarded"
            traits += "".join(f" {losses}" for was, losses in self._returned if any(was is v for v in values))
            self._pending.append([relation, traits, *(self._describe(value) for value in values)])
            if relation == "==":
                self._claim_parts(values[0], values[1], 0, 0)

    def _claim_parts(self, left: Any, right: Any, depth: int, nesting: int) -> None:
        """Record what the equality of two objects says about their class and their fields."""
        if type(left) is not type(right) or left is right or nesting > _MAX_NESTING:
            return
        if type(left) in (list, tuple):
            for ours, theirs in zip(left[:_MAX_PARTS], right):
                self._claim_parts(ours, theirs, depth + 1, nesting + 1)
            return
        sides = [compared_fields(left), compared_fields(right)]
        lineage = [[base.__name__ for base in type(left).__mro__]]
        for value, parts in zip((left, right), sides):
            if parts:
                whole = self._describe(value, depth)
                self._pending.append(
                    [
                        "parts",
                        "",
                        whole,
                        self._describe(lineage),
                        ["list", len(parts), list(map(self._describe, parts))],
                    ]
                )
        for ours, theirs in zip(*sides):
            self._claim_parts(ours, theirs, 0, nesting + 1)

    def guarded(self) -> _Depth:
        return self._guards

    def returned(self, losses: str, value: Any) -> Any:
        """Remember what a helper of the tests did to a value, so that a later check of that value shows it."""
        if self.found is not None and type(value) in (list, tuple, set, dict, str, float):
            self._returned = [*self._returned[-_MAX_RETURNED:], (value, losses)]
        return value

    def unpacked(self, site: str, count: int) -> None:
        self._pending = []
        if len(self.found or ()) < _MAX_FACTS // 5:  # The checks need the room more.
            self._claim("size", "", count)
        self.require(site, True)

    def entered(self, context: str, values: list[list[Any]]) -> None:
        self.context = context
        self.entries += 1
        simple = [value for value in values if _is_simple(value)]
        if simple and self.found is not None and len(self.found) < _MAX_FACTS:
            self.found.append(["", context, "input", "", *simple])

    def left(self, function: str, value: Any) -> None:
        if self.keeps_results:
            self.handed = [*self.handed[-_MAX_RETURNED:], (value, function, self.context)]

    def measured(self, site: str, check: dict[str, Any]) -> None:
        if self.found is not None:
            self.found.append(
                [site, self.context, "measured", "guarded" if self._guards.depth else "", check]
            )

    def require(self, site: str, holds: Any) -> Any:
        claims, self._pending, self._offered = self._pending, [], []
        if self.found is not None and len(self.found) < _MAX_FACTS and holds:
            self.found += [[site, self.context, *claim] for claim in claims]
        if site == self.failing:
            raise AssertionError("ohx made this check fail")
        return holds

    def offer(self, value: Any) -> Any:
        self._offered, self._pending = self._offered + self._pending if value is True else [], []
        return value

    def truth(self, wanted: bool, value: Any) -> Any:
        if value is True and wanted and self._offered:
            self._pending += self._offered
        else:
            self._claim("truthy" if wanted else "falsy", "", value)
        return value

    def either(self, count: int, value: Any) -> Any:
        self._claim("either", "", count)
        return value

    def compare(self, symbols: tuple[str, ...], claimed: tuple[str, ...], traits: str, *values: Any) -> Any:
        result: Any = True
        for symbol, claim, left, right in zip(symbols, claimed, values, values[1:]):
            self._claim(claim, traits, left, right)
            result = OPERATORS[symbol](left, right)
            if len(symbols) > 1 and not result:
                break
        return result

    def within(self, symbol: str, left: Any, right: Any, tolerance: Any) -> Any:
        self._claim("near", "+by-hand", left, right, tolerance)
        return OPERATORS[symbol](abs(left - right), tolerance)

    def rounds_away(self, left: Any, right: Any, places: Any) -> Any:
        self._claim("near", "+unittest", left, right, 0.5 * 10**-places)
        return round(abs(left - right), places) == 0

    def asking(self, name: str, wanted: bool, function: Any) -> Any:
        def ask(*arguments: Any, **options: Any) -> Any:
            answer = function(*arguments, **options)
            owner = getattr(function, "__self__", None)
            if not wanted:
                self._claim("falsy", "", answer)
            elif name == "isinstance":
                self._claim_class("instance", arguments[1], arguments[0])
            elif name == "isclose" and getattr(owner, "__name__", "") == "math":
                tolerance = max(options.get("rel_tol", 1e-9) * abs(arguments[1]), options.get("abs_tol", 0))
                self._claim("near", "+isclose", *arguments[:2], tolerance)
            elif isinstance(owner, (str, bytes)) and len(arguments) == 1:
                self._claim(name, "", arguments[0], owner)
            elif isinstance(answer, re.Match):
                self._claim("matches", "+" + name, answer.re.pattern, answer.string)
            else:
                self._claim("truthy", "", answer)
            return answer

        return ask

    def _claim_class(self, relation: str, expected: Any, *values: Any) -> None:
        classes = expected if isinstance(expected, tuple) else getattr(expected, "__args__", (expected,))
        lineages = [[base.__name__ for base in getattr(kind, "__mro__", ())] for kind in classes]
        self._claim(relation, "", lineages, *values)

    def caught(self, site: str, expected: Any) -> None:
        self._claim_class("raises", expected)
        self.require(site, True)

    def calling(self, site: str, name: str, traits: str, check: Any) -> Any:
        code = getattr(getattr(check, "__func__", check), "__code__", None)
        if code is not None and self._symptoms.path_of(code.co_filename) in self._symptoms.test_side:
            return check  # The tests' own helper speaks through the checks inside it.

        def watched(*arguments: Any, **options: Any) -> Any:
            answer = check(*arguments, **options)
            try:
                self._claim_call(name, traits, arguments, {k: v for k, v in options.items() if k != "msg"})
            except (TypeError, IndexError):
                self._claim("call", traits, name, arguments, options)
            self.require(site, True)
            return answer

        return watched

    def _claim_call(self, name: str, traits: str, values: tuple[Any, ...], options: dict[str, Any]) -> None:
        if name in COMPARISONS:
            self._claim(COMPARISONS[name], traits, values[0], values[1])
        elif name in ("assertIsNone", "assertIsNotNone"):
            self._claim("is" if name == "assertIsNone" else "is not", traits, values[0], None)
        elif name == "assertIsInstance":
            self._claim_class("instance", values[1], values[0])
        elif name == "assertNotIsInstance":
            self._claim("falsy", "", False)
        elif name == "assertCountEqual":
            self._claim("==", "order " + traits, *(sorted(value, key=repr) for value in values[:2]))
        elif name == "assertRegex":
            self._claim("matches", "+search", getattr(values[1], "pattern", values[1]), values[0])
        elif name == "assertAlmostEqual":
            places = options.get("places", values[2] if len(values) > 2 else None)
            tolerance = options.get("delta") or 0.5 * 10 ** -(7 if places is None else places)
            self._claim("near", "+unittest " + traits, values[0], values[1], tolerance)
        elif _EXPECTING.fullmatch(name):
            expected = (
                values[0] if values else options.get("expected_exception", options.get("expected_warning"))
            )
            self._claim_class("raises", expected or (DeprecationWarning if name[0] == "d" else Warning))
            pattern = values[1] if name.endswith(("Regex", "Regexp", "Message")) else options.get("match")
            if pattern:
                pattern = (
                    re.escape(pattern) if name.endswith("Message") else getattr(pattern, "pattern", pattern)
                )
                self._claim("matches", "+search", pattern, None)
        else:
            self._claim("call", traits, name, values, options)
