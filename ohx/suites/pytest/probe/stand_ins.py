"""Notice which of the things that a changed function names a test has replaced."""

from __future__ import annotations

import builtins
import contextlib
import dis
import functools
import inspect
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from .symptoms import Symptoms
from .values import NOTHING

_MOST_NAMES = 500


@functools.cache
def _dotted_names(code: CodeType) -> list[list[str]]:
    found: list[list[str]] = []
    name: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in step.opname:
            found.append(name := [step.argval[-1] if isinstance(step.argval, tuple) else step.argval])
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            name.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            name = []
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*found, *(each for part in inner for each in _dotted_names(part))]


def _look_up(owner: Any, name: str) -> Any:
    """No code of the owner runs. A dictionary is a module's globals."""
    if type(owner) is dict:
        return owner.get(name, vars(builtins).get(name, NOTHING))
    return inspect.getattr_static(owner, name, NOTHING)


def _is_a_mock(value: Any) -> bool:
    return any(kind.__name__ == "NonCallableMock" for kind in type(value).__mro__)


def _acts(value: Any) -> bool:
    return callable(value) or issubclass(type(value), (ModuleType, classmethod, staticmethod, property))


class StandIns:
    """A patch shows by being undone when the test ends, whichever library made it."""

    def __init__(self, symptoms: Symptoms) -> None:
        self._symptoms = symptoms
        self._entered: set[str] = set()
        self._given: set[tuple[str, str]] = set()
        self._seen: list[tuple[str, str, Any, str, Any]] = []

    def entered(self, function: str, frame: FrameType) -> None:
        if function in self._entered:
            return
        self._entered.add(function)
        with contextlib.suppress(Exception):
            for parts in list(dict.fromkeys(map(tuple, _dotted_names(frame.f_code))))[:_MOST_NAMES]:
                self._follow(function, parts, frame)

    def _follow(self, function: str, parts: tuple[str, ...], frame: FrameType) -> None:
        owner: Any = dict(frame.f_locals) if parts[0] in frame.f_locals else frame.f_globals
        for depth, part in enumerate(parts, 1):
            value, name = _look_up(owner, part), ".".join(parts[:depth])
            if value is NOTHING:
                return
            # A callback is an input, and so is a method of a subclass that a test defines.
            is_planted = depth > 1 and _look_up(type(owner), part) is NOTHING and self._is_of_a_test(value)
            if _is_a_mock(value) or is_planted:
                self._given.add((function, name))
                return
            self._seen.append((function, name, owner, part, value))
            owner = value

    def _is_of_a_test(self, value: Any) -> bool:
        symptoms = self._symptoms
        return (
            type(value) is FunctionType and symptoms.path_of(value.__code__.co_filename) in symptoms.test_side
        )

    def after_the_test(self) -> list[tuple[str, str]]:
        """Each changed function, with a name in it that stood for something else."""
        found = set(self._given)
        for function, name, owner, part, value in self._seen:
            with contextlib.suppress(Exception):
                if (real := _look_up(owner, part)) is not value and _acts(real) and _acts(value):
                    found.add((function, name))
        return sorted(found)
