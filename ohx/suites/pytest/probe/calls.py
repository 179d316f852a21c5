"""Record some calls of the changed functions, so that they can be made again outside the test run."""

from __future__ import annotations

import base64
import contextlib
import io
import pickle
import sys
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from .channel import Channel
from .signs import Signs, getframe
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
_PER_TEST, _PER_FUNCTION, _IN_ALL, _MAX_BYTES = 6, 25, 120, 20_000


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + len(data) > _MAX_BYTES:
            raise OverflowError
        return super().write(data)


class _Pickler(pickle.Pickler):
    """Takes only the project's own objects and ordinary values."""

    signs: Signs
    left = 500

    def reducer_override(self, value: Any) -> Any:
        # `isinstance` would wake a lazy object.
        module = (value if issubclass(type(value), (type, FunctionType)) else type(value)).__module__
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        self.left -= 1
        if self.left < 0 or not (module.partition(".")[0] in _PORTABLE or self.signs.is_source(file)):
            raise pickle.PicklingError
        return NotImplemented


class Calls:
    def __init__(self, signs: Signs, channel: Channel, describe: Describer) -> None:
        self._signs, self._send, self._describe = signs, channel.send, describe
        self._open: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._counts: dict[Any, int] = {}
        self._seen: set[tuple[str, bytes]] = set()
        self._busy = False
        self.reached: dict[str, None] = {}  # the tests that called a changed function

    def called(self, path: str, name: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        test = self._signs.test
        if self._open:
            self._open.pop(id(getframe(1)), None)  # left by a generator that was not finished
        if test is None or self._busy:
            return
        self.reached[test] = None
        # A call with a value that the new code spells out is wanted most, so it has a quota of its own.
        spelt = any(type(a) in (int, float, str) and a in self._signs.literals for a in arguments)
        for key, most in (((name, spelt, test), _PER_TEST), ((name, spelt), _PER_FUNCTION * 4)):
            self._counts[key] = self._counts.get(key, 0) + 1
            if self._counts[key] > most:
                return
        if (
            self._counts.get((name, spelt, "kept"), 0) >= _PER_FUNCTION
            or self._counts.get(spelt, 0) >= _IN_ALL
        ):
            return
        self._busy = True
        try:
            pickler = _Pickler(buffer := _Bounded(), 4)
            pickler.signs = self._signs
            pickler.dump((arguments, options))
        except Exception:
            return
        finally:
            self._busy = False
        if (name, buffer.getvalue()) not in self._seen:
            self._seen.add((name, buffer.getvalue()))
            for counted in ((name, spelt, "kept"), spelt):
                self._counts[counted] = self._counts.get(counted, 0) + 1
            frame = getframe(1)
            record = {
                "path": path,
                "module": frame.f_globals.get("__name__", ""),
                "function": name,
                "test": test,
                "parameters": frame.f_code.co_varnames[: frame.f_code.co_argcount],
            }
            record["arguments"] = base64.b64encode(buffer.getvalue()).decode()
            self._open[id(frame)] = (
                frame.f_code,
                record | {"given": () if frame.f_code.co_flags & _GENERATOR else arguments},
            )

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
                self._send("call", call=record | {"result": described})
