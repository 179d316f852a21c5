"""Record some calls of the changed functions, so that they can be made again outside the test run."""

from __future__ import annotations

import base64
import contextlib
import io
import pickle
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from .channel import Channel
from .symptoms import Symptoms, getframe
from .values import MOST_YIELDED, Describer

_PORTABLE = (
    "builtins",
    "decimal",
    "fractions",
    "datetime",
    "collections",
    "enum",
    "uuid",
    "re",
    "copyreg",
    "pathlib",
)
_GENERATOR = 0x20 | 0x200  # plain or asynchronous
# The sample of each function's calls. Attempts include repeats, and calls whose arguments cannot be copied.
_PER_TEST, _PER_FUNCTION, _MOST_ATTEMPTS = 6, 25, 100
_TESTS_A_CHOICE = 3
# None of these can be subclassed. Asking another object for its truth could fail the test.
_HAVE_PLAIN_TRUTH = (bool, type(None), re.Match)
_MAX_BYTES, _BYTES_OF_A_SORT = 20_000, 16_000_000


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > _MAX_BYTES:
            raise OverflowError
        return super().write(data)


class _Pickler(pickle.Pickler):
    """Takes only the project's own objects and ordinary values."""

    symptoms: Symptoms
    left = 500

    def reducer_override(self, value: Any) -> Any:
        # `isinstance` would wake a lazy object.
        module = (value if issubclass(type(value), (type, FunctionType)) else type(value)).__module__
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        self.left -= 1
        if self.left < 0 or not (module.partition(".")[0] in _PORTABLE or self.symptoms.is_source(file)):
            raise pickle.PicklingError
        return NotImplemented


class Calls:
    def __init__(self, symptoms: Symptoms, channel: Channel, describe: Describer) -> None:
        self._symptoms, self._send, self._describe = symptoms, channel.send, describe
        self._open: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._counts: Counter[Any] = Counter()
        self._named: set[tuple[str, str, Any]] = set()  # the literals with which each function was called
        self._room = {
            True: _BYTES_OF_A_SORT,
            False: _BYTES_OF_A_SORT,
        }  # for first calls with a literal; for others
        self._seen: set[tuple[str, str, bytes]] = set()
        self._deciding = {result: defaultdict[str, list[str]](list) for result in (True, False)}
        self._busy = False
        self.entered: set[str] = set()  # by the present test

    def called(self, path: str, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        test = self._symptoms.test
        if self._open:
            self._open.pop(id(getframe(1)), None)  # left by a generator that was not finished
        if test is None or self._busy:
            return
        self.entered.add(name)
        given = (*arguments, *options.values())
        named = {
            (path, name, a) for a in given if type(a) in (int, float, str) and a in self._symptoms.literals
        }
        # Calls with a value that the changed lines spell are wanted most, so they are a sample of their own.
        # The first call with each such value is always taken, or decoys could fill that sample.
        sample, is_first = (path, name, bool(named)), not named <= self._named
        if not (self._is_sampled(sample, test) or is_first):
            return
        self._named |= named
        is_full = self._room[is_first] < 0
        if is_first:
            self._send("spelt", test=test)
        pickled = None if is_full else self._pickled(arguments, options)
        if pickled is None or (path, name, pickled) in self._seen:
            return
        self._seen.add((path, name, pickled))
        self._counts[sample, "kept"] += 1
        frame = getframe(1)
        record = {
            "path": path,
            "module": frame.f_globals.get("__name__", ""),
            "function": name,
            "test": test,
            "parameters": frame.f_code.co_varnames[: frame.f_code.co_argcount],
            "arguments": base64.b64encode(pickled).decode(),
            "is_first": is_first,
            "given": () if frame.f_code.co_flags & _GENERATOR else arguments,
        }
        self._open[id(frame)] = (frame.f_code, record)

    def _is_sampled(self, sample: tuple[str, str, bool], test: str) -> bool:
        self._counts[sample, test] += 1
        if self._counts[sample, test] > _PER_TEST:
            return False
        self._counts[sample] += 1
        return self._counts[sample] <= _MOST_ATTEMPTS and self._counts[sample, "kept"] < _PER_FUNCTION

    def _pickled(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> bytes | None:
        self._busy = True
        try:
            pickler = _Pickler(buffer := _Bounded(), 4)
            pickler.symptoms = self._symptoms
            pickler.dump((arguments, options))
        except Exception:
            return None
        finally:
            self._busy = False
        return buffer.getvalue()

    def decided(self, site: str, value: Any) -> Any:
        """Note the first few tests in which a decision goes each way."""
        if issubclass(type(value), _HAVE_PLAIN_TRUTH):
            tests, test = self._deciding[bool(value)][site], self._symptoms.test
            if test not in tests and len(tests) < _TESTS_A_CHOICE and test:
                tests.append(test)
                self._send("chose", test=test, choice=site + ("+" if value else "-"))
        return value

    def yielded(self, value: Any) -> Any:
        frame = getframe(1)
        code, record = self._open.get(id(frame), (None, {}))
        if code is frame.f_code and len(items := record.setdefault("items", [])) <= MOST_YIELDED:
            with contextlib.suppress(Exception):  # Keeping the value itself would keep it alive.
                items.append(self._describe(value))
        return value

    def returned(self, value: Any) -> Any:
        if self._open:
            frame = getframe(1)
            if frame.f_code.co_flags & _GENERATOR:
                self._close(frame, lambda items, _: ["list", len(items), items])
            else:
                self._close(frame, lambda _, given: self._describe.answer(value, given))
        return value

    def raised(self) -> None:
        error = sys.exc_info()[1]
        if self._open and isinstance(error, Exception):
            self._close(getframe(1), lambda *_: self._describe.error(error))
        self._open.pop(id(getframe(1)), None)

    def _close(self, frame: FrameType, result: Callable[..., list[Any]]) -> None:
        code, record = self._open.pop(id(frame), (None, {}))
        if code is frame.f_code:
            with contextlib.suppress(Exception):
                described = result(record.pop("items", []), record.pop("given"))
                is_first = record.pop("is_first")
                self._room[is_first] -= len(repr(record)) + len(repr(described))
                self._send("call", call=record | {"result": described})
