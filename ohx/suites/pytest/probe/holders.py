"""What an object holds, found without running any of the project's code."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Callable
from gc import get_referents
from types import CodeType, FrameType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

from .watch import RUNNER_MODULE

# `id` would wake the audit hooks each time.
identity = object.__hash__
ATOMS = frozenset(map(identity, (int, float, complex, bool, str, bytes, type(None), CodeType)))
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SHOWN_BY_REPR = ("itertools.count", "_thread.lock", "_thread.RLock", "decimal.Context")


class Kind(NamedTuple):
    """How to watch the objects of one type."""

    is_ignored: bool = False  # it belongs to the runner, or is watched in another way
    can_change: bool = True
    has_attributes: bool = False
    read: Callable[[Any], Any] | None = None  # gives what the collector's references do not show
    is_unreadable: bool = False  # such as an open file, a generator, or an object of an extension
    is_database: bool = False


def kind_of(kind: type) -> Kind:
    module = str(kind.__module__)
    is_logger = any(base.__name__ == "Logger" and base.__module__ == "logging" for base in kind.__mro__)
    if is_logger or kind is FrameType or RUNNER_MODULE.match(module) or module.startswith("hypothesis."):
        return Kind(is_ignored=True)
    found = next((vars(base)["__dict__"] for base in kind.__mro__ if "__dict__" in vars(base)), None)
    plain = Kind(has_attributes=type(found) in (GetSetDescriptorType, MemberDescriptorType))
    base: Any = kind
    while not _is_compiled(base):
        base = base.__base__
    if read := _reader(base):
        return plain._replace(read=read)
    if hasattr(base, "close") or hasattr(base, "__next__"):
        return plain._replace(is_unreadable=True, is_database=hasattr(base, "commit"))
    is_a_value = base.__hash__ not in (None, object.__hash__)
    if is_a_value or "__call__" in vars(base) or "__get__" in vars(base) or _is_standard(base):
        return plain._replace(can_change=not is_a_value or kind is not base)
    return plain._replace(is_unreadable=True)


def contents(holder: Any) -> list[Any]:
    """The collector leaves out the keys of a dictionary where all are text."""
    found = get_referents(holder)
    return [*found, *dict.keys(holder)] if issubclass(type(holder), dict) else found


def _is_compiled(kind: type) -> bool:
    is_built_in = not kind.__flags__ & _HEAP_TYPE or kind.__flags__ & _IMMUTABLE_TYPE
    return bool(is_built_in) or getattr(vars(kind).get("__new__"), "__self__", None) is kind


def _is_standard(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    file = getattr(module, "__file__", _LIBRARY) if module else ""
    return file.startswith(_LIBRARY) and "-packages" not in file


def _reader(base: Any) -> Callable[[Any], Any] | None:
    name = f"{base.__module__}.{base.__name__}"
    if name in _SHOWN_BY_REPR:
        return repr
    if name == "_contextvars.ContextVar":
        return lambda variable: identity(variable.get(None))
    if name == "_random.Random":
        return base.getstate  # type: ignore[no-any-return]
    if base in (io.StringIO, io.BytesIO):
        return lambda stream: stream.closed or (base.getvalue(stream), base.tell(stream))
    if name in ("builtins.bytearray", "array.array", "numpy.ndarray"):
        return functools.partial(_bytes_of, getattr(base, "tobytes", bytes))
    return getattr(base, "__length_hint__", None)


def _bytes_of(to_bytes: Callable[[Any], bytes], buffer: Any) -> int:
    return hash(to_bytes(buffer))
