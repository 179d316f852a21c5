"""What one run of a test shows: each check's answer, the way that it took through the change, and the calls."""

from __future__ import annotations

import contextlib
import hashlib
import io
import logging
import operator
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType
from typing import Any

from .stand_ins import StandIns
from .symptoms import Symptoms, getframe
from .values import MOST_CALLS, MOST_YIELDED, Describer, fields

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "is": operator.is_,
    "is not": operator.is_not,
    "in": lambda item, whole: item in whole,
    "not in": lambda item, whole: item not in whole,
}
_GENERATOR, _COROUTINE = 0x20 | 0x200, 0x80
_MOST_CHECKS, _MOST_REVERSALS, _LARGEST = 200, 1000, 4000
_NOTHING = ["constant", "nothing raised"]


class Trial:
    """Instrumented code finds this through the built-in. It also stands in for `Calls`."""

    def __init__(self, symptoms: Symptoms, describe: Describer, executed: dict[str, None]) -> None:
        self._symptoms, self._describe, self._way = symptoms, describe, executed
        self.begin()

    def begin(
        self, reversed_: str = "", twice: bool = False, first: bool = False, with_calls: bool = True
    ) -> None:
        """`reversed_` names a decision and its usual result. In the `first` run, the expected values are kept too."""
        self._reversed, self._twice, self._first = reversed_, twice, first
        self._with_calls = with_calls
        self.checks: dict[str, dict[str, Any]] = {}
        self.calls: list[dict[str, Any]] = []
        self.errors: dict[
            str, str
        ] = {}  # a changed handler -> what it caught, unless a test double raised that
        self.surroundings: set[str] = set()
        self.stand_ins = StandIns(self._symptoms)
        self.failed = False
        self._counts: Counter[str] = Counter()
        self._broken: list[Any] | None = None
        self._open: tuple[FrameType, dict[str, Any]] | None = None
        self._way.clear()

    # What the tests show.

    @contextlib.contextmanager
    def step(self, site: str) -> Iterator[None]:
        """`site` is empty unless the statement is a check. The checks after a failed statement get its error."""
        self._broken = self._broken if site else None
        try:
            yield
        except Exception as error:
            self.failed = True
            if site:
                self.record(site, "", self._describe.error(error), False)
            else:
                self._broken = self._describe.error(error)

    def compared(self, site: str, symbol: str, answer: int, *operands: Any) -> None:
        holds = bool(_COMPARISONS[symbol](*operands))
        self.record(site, symbol, self._described(operands[answer]), holds, operands[1 - answer])

    def held(self, site: str, value: Any) -> None:
        self.record(site, "", ["constant", repr(holds := bool(value))], holds)

    def calling(self, site: str, answer: int, check: Any) -> Any:
        code = getattr(check, "__code__", None)
        if code is not None and self._symptoms.path_of(code.co_filename) is not None:
            return check  # The project's own helper has checks inside.

        def checking(*arguments: Any, **options: Any) -> Any:
            holds, result, name = True, None, getattr(check, "__name__", "")
            try:
                result = check(*arguments, **options)
            except AssertionError:
                holds = False
            calls = getattr(getattr(check, "__self__", None), "call_args_list", None)
            if calls is not None:
                self.record(site, "==", self._described([tuple(each) for each in calls]), holds, arguments)
            elif len(arguments) > 1 and not callable(arguments[1]):
                symbol = "==" if re.search(r"(?<!Not)(?<!er)(?<!ess)Equal|_equal|close", name) else name
                self.record(site, symbol, self._described(arguments[answer]), holds, arguments[1 - answer])
            elif not hasattr(result, "__enter__"):
                self.record(site, "", ["constant", repr(holds)], holds)
            return result

        return checking

    @contextlib.contextmanager
    def expecting(self, site: str, manager: Any) -> Iterator[Any]:
        answer, holds = _NOTHING, True
        try:
            with manager as entered:
                try:
                    yield entered
                except (Exception, SystemExit) as error:
                    answer = self._describe.error(error)
                    raise
        except BaseException as error:
            if (
                not isinstance(error, (Exception, SystemExit))
                and answer is _NOTHING
                and "DID NOT" not in str(error)
            ):
                raise
            holds = False
        self._broken = None
        self.record(site, "raises", answer, holds)
        self._broken = None if holds else ["raises", "lookup no error to examine"]

    def record(self, site: str, symbol: str, answer: list[Any], holds: bool, expected: Any = None) -> None:
        self._counts[site] += 1
        self.failed |= not holds
        if self._broken:
            answer, holds = self._broken, False
        if len(self.checks) < _MOST_CHECKS:
            check = {"answer": answer, "holds": holds, "way": list(self._way)}
            if self._first:
                check |= {"symbol": symbol, "expected": self._described(expected)}
            self.checks[f"{site}#{self._counts[site]}"] = check
        self._way.clear()

    def _described(self, value: Any) -> list[Any]:
        found = self._describe(value)
        text = repr(found)
        if len(text) <= _LARGEST:
            return found
        digest = ["str", hashlib.sha256(text.encode(errors="replace")).hexdigest()]
        return ["object", type(value).__name__, ["tuple", 2, [digest, _abridged(found, _LARGEST)]]]

    def _argument(self, value: Any) -> list[Any]:
        """A file in memory is known by its content."""
        if type(value) in (io.StringIO, io.BytesIO) and not value.closed:
            return ["object", type(value).__name__, self._describe([value.getvalue()])]
        return self._described(value)

    # What the changed source shows.

    def decided(self, site: str, value: Any) -> Any:
        if type(value).__module__.partition(".")[0] not in ("builtins", "re", "decimal", "collections"):
            return value  # An array or a query has no truth.
        choice = site + ("+" if value else "-")
        self._way[choice] = None
        if choice != self._reversed or self._counts[choice] >= _MOST_REVERSALS:  # A loop must end.
            return value
        self._counts[choice] += 1
        return not value

    def looking_up(self, site: str, get: Any) -> Any:
        table: Any = getattr(get, "__self__", None)

        def look_up(key: Any, default: Any = None) -> Any:
            is_there = key in table
            return default if not self.decided(site, is_there) and is_there else get(key, default)

        return look_up if issubclass(type(table), dict) else get

    def caught(self, site: str) -> None:
        error, trace = sys.exc_info()[1:]
        while trace is not None and trace.tb_next is not None:
            trace = trace.tb_next
        file = trace.tb_frame.f_code.co_filename if trace else ""
        self._way[f"{site} caught"] = None
        if self._symptoms.path_of(file) not in self._symptoms.test_side and not file.endswith("mock.py"):
            self.errors[site] = f"{type(error).__name__}: {error}"[:200]

    def called(self, path: str, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        frame = getframe(1)
        self._way[f"{path} {name}()"] = None
        if self._first:
            self.stand_ins.entered(f"{path} {name}", frame)
            self._look_around((*arguments, *options.values()), 0)
        if not self._with_calls or self._is_inside_a_call(frame):
            return
        caller = frame.f_back.f_code.co_filename if frame.f_back else ""
        call = {
            "path": path,
            "function": name,
            "parameters": frame.f_code.co_varnames[: frame.f_code.co_argcount],
            "arguments": [self._argument(each) for each in arguments] if len(self.calls) < MOST_CALLS else [],
            "options": {key: self._argument(each) for key, each in options.items()},
            "by_the_test": self._symptoms.path_of(caller) in self._symptoms.test_side,
        }
        self._open = frame, call
        if self._twice and not frame.f_code.co_flags & _GENERATOR and not name.endswith("__init__"):
            cells = tuple(_cell(frame.f_locals.get(free)) for free in frame.f_code.co_freevars)
            result = FunctionType(frame.f_code, frame.f_globals, closure=cells)(*arguments, **options)
            if frame.f_code.co_flags & _COROUTINE:  # It runs until it has to wait.
                with contextlib.closing(result), contextlib.suppress(StopIteration):
                    result.send(None)

    def _is_inside_a_call(self, frame: FrameType) -> bool:
        above = frame.f_back
        while self._open and above is not None and above is not self._open[0]:
            above = above.f_back
        return bool(self._open) and above is not None

    def yielded(self, value: Any) -> Any:
        if self._open and self._open[0] is getframe(1):
            items = self._open[1].setdefault("items", [])
            items += [self._described(value)] if len(items) < MOST_YIELDED else []
        return value

    def returned(self, value: Any) -> Any:
        if self._open and self._open[0] is getframe(1):
            items = self._open[1].pop("items", [])
            is_generator = self._open[0].f_code.co_flags & _GENERATOR
            self._close(["list", len(items), items] if is_generator else self._described(value))
        return value

    def raised(self) -> None:
        error = sys.exc_info()[1]
        if self._open and self._open[0] is getframe(1) and isinstance(error, Exception):
            self._close(self._describe.error(error))

    def _close(self, result: list[Any]) -> None:
        if self._open and len(self.calls) < MOST_CALLS:
            self._open[1].pop("items", None)
            self.calls.append(self._open[1] | {"result": result})
        self._open = None

    def _look_around(self, values: Any, depth: int) -> None:
        """Note the names by which code could tell that a test is calling."""
        if not self.surroundings:
            handlers = (*logging.root.handlers, sys.stdin, sys.stdout, sys.stderr)
            self.surroundings = {_name_of(each) for each in handlers if "_pytest" in type(each).__module__}
            self.surroundings |= {self._symptoms.file.rpartition("/")[0] + "/test_", "pytest-of-", "unittest"}
        for value in values:
            owner = value if issubclass(type(value), (type, FunctionType)) else type(value)
            file = getattr(sys.modules.get(owner.__module__), "__file__", None) or ""
            if "mock" in owner.__module__:
                self.surroundings |= {
                    _name_of(value),
                    *(each for each in dir(owner) if "mock" in each or "call" in each),
                }
            elif self._symptoms.path_of(file) in self._symptoms.test_side:
                self.surroundings |= {_name_of(value), *(each for each in vars(owner) if each[0] != "_")}
            elif depth < 2 and self._symptoms.is_source(file) and owner is not value:
                self._look_around(list(fields(value).values())[:40], depth + 1)


def _abridged(value: list[Any], room: int) -> list[Any]:
    """As much of a described value as fits. An object's lists come first, since they hold its data as a rule."""
    if value[0] == "object" and len(value) > 2 and value[2][0] == "dict":
        pairs = sorted(value[2][2], key=lambda pair: pair[0] != "tuple" or pair[2][1][0] != "list")
        return ["object", value[1], _abridged(["dict", value[2][1], pairs], room)]
    if value[0] not in ("list", "tuple", "set", "dict"):
        return value if value[0] != "object" else value[:2]
    kept = []
    for item in value[2]:
        if room > 0:
            kept.append(item if len(repr(item)) <= room else _abridged(item, room))
            room -= len(repr(kept[-1]))
    return [value[0], value[1], kept]


def _name_of(value: Any) -> str:
    owner = value if issubclass(type(value), (type, FunctionType)) else type(value)
    scope = "<locals>." if "<locals>" in owner.__qualname__ else ""
    return f"{owner.__module__.partition('test_')[0]}.{scope}{owner.__name__}"


def _cell(value: Any) -> Any:
    return (lambda: value).__closure__[0]  # type: ignore[index]
