"""Repeat each check that passed with wrong values for its operands, and report what it rejects."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from .facts import Facts
from .operand_syntax import CHANGED
from .strictness import Isolation, in_a_copy, strictness
from .values import SCALARS, Describer

RESULT = "result of "  # begins the origin of a value that is as the source returned it
_MOST_MEASURED = 400
_CODE = (ModuleType, type, FunctionType, BuiltinFunctionType)


class _Evaluation:
    """One execution of a check, with the value of each operand."""

    def __init__(self, shape: str, body: Any, facts: Facts) -> None:
        self.asserted, self.spelling, self.table = json.loads(shape)
        self.values: dict[int, Any] = {}
        self.body, self._facts = body, facts
        self._entries_of_parts = 0

    def value_of(self, index: int, compute: Callable[[], Any]) -> Any:
        facts, row = self._facts, self.table[index]
        entries, helpers, of_parts = facts.entries, facts.helpers, self._entries_of_parts
        value = self.values[index] = compute()
        entered = facts.entries - entries
        # What goes into the source cannot stand for what comes out.
        row["closed"] |= entered > self._entries_of_parts - of_parts
        self._entries_of_parts = of_parts + entered
        # A helper, or a function that answers yes or no, may itself be the check.
        is_answer = type(value).__name__ in ("bool", "bool_")
        row["judges"] = facts.helpers > helpers or (is_answer and not row["closed"])
        row["closed"] |= facts.helpers > helpers and row["on_self"]
        row["context"] = facts.context
        return value

    def above(self, index: int) -> list[int]:
        parent = self.table[index]["parent"]
        return [] if parent is None else [parent, *self.above(parent)]

    def open_operands(self, callers: list[_Evaluation]) -> list[int]:
        """Return the operands that a variable or the source has a part in, and that are no input of the source."""
        # A helper's expected value or tolerance is a constant if its caller got it from no variable.
        passed = [value for caller in callers for value in caller.variable_values()]
        constant = {
            index
            for index, value in self.values.items()
            if callers and self.table[index]["parameter"] and type(value) in SCALARS
            if not any(value is other for other in passed)
        }
        varying = self._varying(constant)
        return [i for i in sorted(varying) if not any(self.table[up]["closed"] for up in self.above(i))]

    def variable_values(self) -> list[Any]:
        return [self.values[index] for index in self._varying(set()) if index in self.values]

    def _varying(self, constant: set[int]) -> set[int]:
        return {
            each
            for index, value in self.values.items()
            if self.table[index]["closed"] or (self.table[index]["named"] and not isinstance(value, _CODE))
            if index not in constant
            for each in (index, *self.above(index))
        }

    def has_a_copy(self, index: int) -> bool:
        """Whether another variable was computed from this operand, and so would be wrong with it."""
        origin = self.table[index]["origin"]
        within = re.compile(rf"(?<![\w.]){re.escape(origin)}(?!\w)")
        others = (row for row in self.table if row["named"] and row["origin"] != origin)
        return not self.table[index]["given"] and any(within.search(row["origin"]) for row in others)

    def accepts(self, varied: int, value: Any) -> bool:
        # A value that is compared with itself is wrong on both sides.
        origin = self.table[varied]["origin"]
        alike = [index for index, row in enumerate(self.table) if row["origin"] == origin]
        above = {up for index in alike for up in self.above(index)}

        def value_of(index: int, compute: Callable[[], Any]) -> Any:
            if index in alike:
                return value
            return self.values[index] if index in self.values and index not in above else compute()

        try:
            answer = self.body(value_of)
            return not self.asserted or bool(answer)
        except BaseException as error:
            # A check that skips its test has not failed it.
            return type(error).__name__ in ("Skipped", "SkipTest", "XFailed", "Exit")


class Operands:
    def __init__(self, facts: Facts, describe: Describer, literals: list[Any]) -> None:
        self._facts, self._describe, self._literals = facts, describe, literals
        self._running: list[_Evaluation] = []
        self._left = _MOST_MEASURED
        facts.keeps_results = True

    def unmeasured(self, site: str, end: int, answer: Any) -> Any:
        self._facts.measured(site, {"end": end})
        return answer

    def check(self, site: str, end: int, shape: str, body: Any) -> Any:
        evaluation = _Evaluation(shape, body, self._facts)
        self._running.append(evaluation)
        try:
            answer = body(evaluation.value_of)
        finally:
            self._running.remove(evaluation)
        if self._facts.found is not None:
            operands = self._measure(evaluation)
            self._facts.measured(site, {"end": end, "spelling": evaluation.spelling, "operands": operands})
        return self._facts.require(site, answer if evaluation.asserted else True)

    def _origin(self, evaluation: _Evaluation, index: int) -> str:
        """Say how the test came by a value, in a way that does not depend on how it spells the check."""
        row = evaluation.table[index]
        callers = itertools.takewhile(lambda outer: outer is not evaluation, self._running)
        for outer in callers if row["given"] else ():
            for other, value in outer.values.items():
                if value is evaluation.values[index] and outer.table[other]["parent"] == 0:
                    return self._origin(outer, other)  # A helper's parameter is its caller's argument.
        for value, function, context in reversed(self._facts.handed):
            is_passed_on = row["given"] or (row["on_self"] and not row["callee"])
            # A function such as `strip` or `max` may hand on the very scalar that it was given.
            is_passed_on |= type(value) not in SCALARS and row["callee"] != CHANGED
            if value is evaluation.values[index] and (row["callee"] == function or is_passed_on):
                return RESULT + str(context)
        return hashlib.sha256(ascii([row["origin"], row["context"]]).encode()).hexdigest()[:16]

    def _measure(self, evaluation: _Evaluation) -> list[dict[str, Any]]:
        indices = evaluation.open_operands(self._running[-1:])
        wanted = [index for index in indices if not evaluation.table[index]["judges"]]
        wanted = [
            index for index in wanted if (index or evaluation.asserted) and not evaluation.has_a_copy(index)
        ]

        def work(isolation: Isolation) -> Iterator[Any]:
            self._facts.found = None
            for index in wanted:
                value, isolation.looked = evaluation.values[index], False
                # A path or a key cannot stand for what the check finds under it.
                if evaluation.accepts(index, value) and not isolation.looked:
                    accepts = lambda wrong: evaluation.accepts(index, wrong)  # noqa: B023, E731
                    try:
                        yield index, strictness(value, accepts, self._literals, self._describe)
                    except Exception:
                        continue

        self._left -= bool(wanted)
        measured = dict(in_a_copy(work)) if wanted and self._left >= 0 else {}
        return [
            {
                "index": index,
                "parent": evaluation.table[index]["parent"],
                "text": evaluation.table[index]["text"],
                "origin": self._origin(evaluation, index),
                **measured.get(index, {}),
            }
            for index in indices
        ]
