"""Follow unittest's loader, to give each test the id that pytest would, and to keep files from it."""

from __future__ import annotations

import fnmatch
import os
import sys
import unittest
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from .imports import Tree
from .project_command import tests_in

_FOUND_IN = "_ohx_found_in"


class Found(NamedTuple):
    test: Any
    file: str
    id: str

    @property
    def is_stand_in(self) -> bool:
        """The loader makes up a test for each module that fails or skips itself when it is imported."""
        return type(self.test).__module__ == "unittest.loader"


class Discovery:
    """`entering` hears of each file before it is loaded, with its pattern, and of "" once the loader is done."""

    def __init__(
        self, plan: dict[str, Any], tree: Tree, hidden: Collection[str], entering: Callable[[str, str], None]
    ) -> None:
        self._tree, self._root, self._hidden, self._entering = tree, plan["root"], hidden, entering
        self._depth = 0
        self.paused = False  # while tests run, since they may load tests of their own
        self.held_back: set[str] = set()  # the hidden files that the loader would have imported
        self.loaded: dict[str, int] = {}  # file -> how many tests it gave
        self.patterns: set[str] = set()

    def is_loading(self) -> bool:
        return self._depth > 0

    def start(self) -> None:
        loader: Any = unittest.TestLoader
        by_path, by_name, by_module = (
            loader._find_test_path,
            loader.loadTestsFromName,
            loader.loadTestsFromModule,
        )

        def from_path(this: Any, path: str, pattern: str | None, *rest: Any, **options: Any) -> Any:
            def load() -> Any:
                return by_path(this, path, pattern, *rest, **options)

            if self.paused:
                return load()
            if not path.endswith(".py"):
                package = os.path.join(path, "__init__.py")
                return self._load(package, "", load) if os.path.isfile(package) else load()
            if not pattern or not fnmatch.fnmatch(os.path.basename(path), pattern):
                return load()
            self.patterns.add(pattern)
            if (file := self._tree.relative(path) or "") in self._hidden:
                self.held_back.add(file)
                return None, False
            return self._load(path, pattern, load)

        def from_name(this: Any, name: str, module: Any = None) -> Any:
            path = _file_of_module(module) if module else _file_of_label(name)
            return self._load(path, os.path.basename(path), lambda: by_name(this, name, module))

        def from_module(this: Any, module: Any, *rest: Any, **options: Any) -> Any:
            return self._load(_file_of_module(module), "", lambda: by_module(this, module, *rest, **options))

        loader._find_test_path, loader.loadTestsFromName, loader.loadTestsFromModule = (
            from_path,
            from_name,
            from_module,
        )

    def _load(self, path: str, pattern: str, load: Callable[[], Any]) -> Any:
        file = self._tree.relative(os.path.abspath(path)) if path else None
        if self.paused or not file:
            return load()
        self._entering(file, pattern)
        self._depth += 1
        try:
            answer = load()
        finally:
            self._depth -= 1
            if not self._depth:
                self._entering("", "")
        tests = tests_in(answer[0] if isinstance(answer, tuple) else answer)
        self.loaded[file] = len(tests)
        for test in tests:
            getattr(test, "__dict__", {}).setdefault(_FOUND_IN, file)
        return answer

    def tests_of(self, suite: Any) -> list[Found]:
        tests = tests_in(suite)
        copies = Counter((type(test), name_of(test)) for test in tests)
        found = []
        for test in tests:
            file = self._file(test, copies[type(test), name_of(test)])
            found.append(self.named(test, file))
        return found

    def named(self, test: Any, file: str) -> Found:
        prefix = os.path.relpath("/" + file, "/" + self._root)
        found = Found(test, file, f"{prefix}::{name_of(test)}")
        return found._replace(id=prefix) if found.is_stand_in else found

    def _file(self, test: Any, copies: int) -> str:
        if examples := getattr(test, "_dt_test", None):
            return self._tree.relative(os.path.abspath(examples.filename or "")) or getattr(
                test, _FOUND_IN, "doctest"
            )
        path = _file_of_module(sys.modules.get(type(test).__module__))
        home = self._tree.relative(path)
        # Django runs a class once, however many modules import it. Its id must not depend on which comes first.
        if home and copies == 1 and self.loaded.get(home):
            return home
        return getattr(test, _FOUND_IN, None) or home or os.path.basename(path) or "tests"


def name_of(test: Any) -> str:
    if examples := getattr(test, "_dt_test", None):
        return str(examples.name)
    if isinstance(test, unittest.FunctionTestCase):
        return test.id()
    return f"{type(test).__name__}::{getattr(test, '_testMethodName', 'runTest')}"


def _file_of_module(module: Any) -> str:
    file = getattr(module, "__file__", None)
    return os.path.abspath(file) if isinstance(file, str) else ""


def _file_of_label(label: str) -> str:
    """The module of `package.module.Class.test`. It is not imported here, since it may fail."""
    parts = label.split(".")
    for end in range(len(parts), 0, -1):
        for folder in sys.path:
            stem = os.path.join(folder, *parts[:end])
            for path in (os.path.join(stem, "__init__.py"), stem + ".py"):
                if os.path.isfile(path):
                    return path
    return ""
