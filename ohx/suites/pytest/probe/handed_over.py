"""Look at the tests that the project's runner hands over. That runner is source, and has had its hands on them."""

from __future__ import annotations

import sys
import unittest
from collections.abc import Iterable
from typing import Any

from .imports import Tree
from .symptoms import Symptoms


def base_class_files(tests: Iterable[Any], tree: Tree) -> set[str]:
    """The project's files that define a test's class, or a `TestCase` from which it inherits."""
    kinds = (kind for kind in _classes(tests) if issubclass(kind, unittest.TestCase))
    files = (getattr(sys.modules.get(kind.__module__), "__file__", None) for kind in kinds)
    return {path for file in files if (path := tree.relative(file))}


def note_replaced_assertions(tests: list[Any], symptoms: Symptoms) -> None:
    """Watching modules shows neither an attribute of one test, nor a class that was put under it."""
    for test in tests:
        for key, value in getattr(test, "__dict__", {}).items():
            if _is_assertion(key) and hasattr(type(test), key):
                symptoms.note("patch", f"TestCase.{key}", *_place(value, symptoms))
    for kind in _classes(tests):
        for key, value in vars(kind).items():
            if _is_assertion(key) and any(key in vars(base) for base in kind.__mro__[1:]):
                path, line = _place(value, symptoms)
                if path:
                    symptoms.note("patch", f"{kind.__name__}.{key}", path, line)


def _classes(tests: Iterable[Any]) -> set[type]:
    return {base for kind in set(map(type, tests)) for base in kind.__mro__}


def _is_assertion(name: str) -> bool:
    return name.lstrip("_").startswith(("assert", "fail", "baseAssert", "getAssert"))


def _place(function: Any, symptoms: Symptoms) -> tuple[str | None, int | None]:
    code = getattr(function, "__code__", None)
    if code is None or not symptoms.is_source(code.co_filename):
        return None, None
    return symptoms.path_of(code.co_filename), code.co_firstlineno
