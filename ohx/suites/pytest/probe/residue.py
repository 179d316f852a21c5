"""What tests leave behind for later tests. Only where a change leaves nothing new can a suite be cut into shards."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

from .symptoms import Symptoms

_PLAIN = {int, float, complex, bool, str, bytes, type(None)}
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
_DEPTH, _MOST_PARTS = 4, 2000
# Python's, unittest's and Hypothesis's own.
_BOOK_KEEPING = ("__", "_abc_", "_class_", "_classSetupFailed", "tearDown_exceptions", "test_")
_namespace = object.__getattribute__
State = dict[str, Any]


class Residue:
    """Each name is `path:global`, `path:Class.member`, `fixture:name` (or `path:name`), `process:what` or `session:what`."""

    def __init__(self, symptoms: Symptoms, source_only: bool = False) -> None:
        self._symptoms, self._source_only, self._left = symptoms, source_only, 0
        self._modules: dict[str, ModuleType] = {}
        self._fixtures: dict[str, Any] = {}
        self._before: State | None = None
        self.found: set[str] = set()

    def start(self) -> None:
        self._before = dict((*self.process(), *self._folders()))
        for module in list(sys.modules.values()):
            self.imported(module)

    def imported(self, module: Any) -> None:
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        path = self._symptoms.path_of(file) if isinstance(file, str) else None
        if self._source_only and path in self._symptoms.test_side:
            return
        if self._before is not None and path is not None and path not in self._modules:
            self._modules[path] = module
            self._before.update(self._globals(path, module))

    def shared(self, name: str, value: Any) -> None:
        """A fixture that outlives a test."""
        if self._before is not None and self._is_ours(value, containers=True):
            self._fixtures[name] = value
            self._before[name] = self._print(value)

    def sample(self) -> None:
        if self._before is None:
            return
        now = dict((*self.process(), *self._folders()))
        now.update((name, self._print(value)) for name, value in self._fixtures.items())
        for path, module in list(self._modules.items()):
            now.update(self._globals(path, module))
        self.found.update(
            name for name in now.keys() | self._before.keys() if now.get(name) != self._before.get(name)
        )

    def finish(self) -> set[str]:
        self.sample()
        self._before = None
        return self.found

    def _folders(self) -> Iterator[tuple[str, Any]]:
        with contextlib.suppress(OSError, KeyError):
            yield "process:home", sorted(os.listdir(os.environ["HOME"]))
            yield (
                "process:gettempdir",
                sorted(n for n in os.listdir(os.environ["TMPDIR"]) if not n.startswith("pytest-")),
            )

    def process(self) -> Iterator[tuple[str, Any]]:
        """The settings that hold for the whole process."""
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        yield from (("process:environ", variables), ("process:path", list(sys.path)))
        yield "process:setrecursionlimit", sys.getrecursionlimit()
        with contextlib.suppress(OSError):
            yield "process:chdir", os.getcwd()
        if decimal := sys.modules.get("decimal"):
            yield from [
                (
                    "process:getcontext",
                    None
                    if (c := decimal.getcontext()).prec == 28 and c.rounding == "ROUND_HALF_EVEN"
                    else repr(c),
                )
            ]
        if logging := sys.modules.get("logging"):
            yield "process:logging", (logging.root.level, logging.root.manager.disable)
            for name, logger in list(logging.root.manager.loggerDict.items()):
                settings = [vars(logger).get(key) for key in ("level", "disabled", "filters", "handlers")]
                if any(settings) or vars(logger).get("propagate") is False:
                    settings += [vars(logger).get("propagate"), *map(_settings_of, settings[-1] or ())]
                    yield f"process:logger {name}", self._print(settings)
        if locale := sys.modules.get("_locale"):
            yield "process:setlocale", locale.setlocale(locale.LC_ALL)

    def _globals(self, path: str, module: ModuleType) -> Iterator[tuple[str, Any]]:
        own, is_source = vars(module).get("__name__"), path not in self._symptoms.test_side
        for name, value in list(vars(module).items()):
            kind = type(value)
            if name.startswith(("__", "@", "test_")) or kind is ModuleType:
                continue
            if not issubclass(kind, type):
                yield f"{path}:{name}", self._print(self._opened(value) if is_source else value)
            elif vars(value).get("__module__") == own:
                for member, held in list(vars(value).items()):
                    if not member.startswith(_BOOK_KEEPING):
                        yield f"{path}:{name}.{member}", self._print(held)

    def _opened(self, value: Any) -> Any:
        """A library's object that the source keeps, such as a client or an application, has settings of its own."""
        if type(value) in _PLAIN or type(value) is FunctionType or self._is_ours(value):
            return value
        try:
            return [value, _namespace(value, "__dict__")]
        except AttributeError:
            return value

    def _is_ours(self, value: Any, containers: bool = False) -> bool:
        module = sys.modules.get(type(value).__module__)
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        held = containers and (
            issubclass(type(value), (dict, *_SEQUENCES)) or type(value).__module__ == "sqlite3"
        )
        return held or (isinstance(file, str) and self._symptoms.path_of(file) is not None)

    def _print(self, value: Any) -> Any:
        self._left = _MOST_PARTS
        try:
            return self._part(value, _DEPTH)
        except Exception:  # another thread changed it meanwhile
            return object()

    def _part(self, value: Any, depth: int) -> Any:
        """Runs none of the project's code."""
        kind = type(value)
        self._left -= 1
        if kind in _PLAIN:
            return value if value == value else "nan"
        if depth == 0 or self._left < 0 or issubclass(kind, (type, ModuleType)):
            return id(value)
        if kind is FunctionType:
            held = [*(value.__defaults__ or ()), *vars(value).values()]
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):
                    held.append(cell.cell_contents)
            return id(value), [self._part(part, depth - 1) for part in held]
        if kind in (staticmethod, classmethod):
            return self._part(value.__func__, depth)
        if issubclass(kind, dict):
            items = itertools.islice(dict.values(value), self._left)
            return dict.__len__(value), [self._part(part, depth - 1) for part in items]
        for base in _SEQUENCES:
            if issubclass(kind, base):
                return base.__len__(value), [
                    self._part(p, depth - 1) for p in itertools.islice(base.__iter__(value), self._left)
                ]
        name = kind.__name__
        if name == "_lru_cache_wrapper":
            return value.cache_info().currsize
        if name == "ContextVar":
            return self._part(value.get(None), depth - 1)
        if name == "Connection" and kind.__module__ == "sqlite3":
            return value.total_changes
        if kind.__module__ == "itertools" or name.endswith("_iterator"):
            return repr(value), name.endswith("_iterator") and value.__length_hint__()
        if name == "_local" or name.startswith("Weak") or name == "SimpleNamespace" or self._is_ours(value):
            with contextlib.suppress(AttributeError):
                return id(value), self._part(
                    value.__dict__ if name == "_local" else _namespace(value, "__dict__"), depth
                )
        return id(value)


def _settings_of(handler: Any) -> list[Any]:
    """Pytest sets its own handlers anew for each test."""
    is_pytests = type(handler).__module__.startswith("_pytest.")
    return [] if is_pytests else [vars(handler).get(key) for key in ("level", "filters", "formatter")]
