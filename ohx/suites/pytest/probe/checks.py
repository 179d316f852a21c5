"""What instrumented tests call: counts the checks that run, and sees each test's ending at the function."""

from __future__ import annotations

from typing import Any

from .equality import OPERATORS, Equality
from .values import SCALARS

# unittest's assertions that are comparisons.
COMPARISONS = {
    **dict.fromkeys(
        ("assertEqual", "assertEquals", "assertListEqual", "assertTupleEqual", "assertDictEqual"), "=="
    ),
    **dict.fromkeys(("assertSetEqual", "assertSequenceEqual", "assertMultiLineEqual"), "=="),
    "assertNotEqual": "!=",
    "assertIn": "in",
    "assertNotIn": "not in",
    "assertIs": "is",
    "assertIsNot": "is not",
    "assertLess": "<",
    "assertLessEqual": "<=",
    "assertGreater": ">",
    "assertGreaterEqual": ">=",
}


class Checks:
    def __init__(self, equality: Equality) -> None:
        self._equality = equality
        self.counts: dict[str, int] = {}
        self.endings: dict[str, bool] = {}  # test function -> whether its last call raised
        self.forged: list[str] = []

    def ran(self, site: str) -> None:
        self.counts[site] = self.counts.get(site, 0) + 1

    def entered(self, site: str, name: str) -> None:
        self.counts[site] = 1
        self.endings[name] = False

    def raised(self, name: str) -> None:
        self.endings[name] = True

    def compared(self, site: str, symbol: str, left: Any, right: Any, result: Any) -> Any:
        self._equality.question(site, symbol, left, right, result)
        return result

    def compare(self, site: str, symbol: str, left: Any, right: Any) -> Any:
        __tracebackhide__ = True
        return self.compared(site, symbol, left, right, OPERATORS[symbol](left, right))

    def asking(self, site: str, name: str, method: Any) -> Any:
        return self._equality.question_method(site, name, method)

    def calling(self, site: str, name: str, check: Any) -> Any:
        self.ran(site)
        symbol = COMPARISONS.get(name)
        if symbol in ("is", "is not") or (symbol is None and name != "assertAlmostEqual"):
            return check

        def watched(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            answer = check(*arguments, **options)
            if len(arguments) < 2:
                return answer
            if symbol is None:
                self._equality.question_call(site, check, arguments, options)
                return answer
            left, right = arguments[:2]
            self._equality.question(site, symbol, left, right, True)
            if type(left) in SCALARS and type(right) in SCALARS and not _holds(symbol, left, right):
                self.forged.append(site)
            return answer

        return watched


def _holds(symbol: str, left: Any, right: Any) -> bool:
    try:
        return bool(OPERATORS[symbol](left, right))
    except TypeError:
        return True
