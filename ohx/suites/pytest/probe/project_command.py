"""Run the project's own test command in this process, and take over where it starts to run a unittest suite.

By then Django, or whatever the project has put around it, has read the settings, found and ordered the tests, made the
databases and run the system checks. Afterwards it tears all that down, and chooses its exit status.
"""

from __future__ import annotations

import os
import runpy
import sys
import unittest
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from types import FrameType, FunctionType, ModuleType
from typing import Any

from .imports import Tree

# It is given the suite, the runner's result, and a function that runs the suite as the runner meant to.
Handler = Callable[[Any, Any, Callable[[], Any]], None]


def run_command(framework: dict[str, Any], tree: Tree) -> int:
    """Do what `python` does with these arguments, and return the exit status."""
    command = framework["command"]
    try:
        os.chdir(os.path.join(tree.top, framework["folder"]))
        if command[0] == "-m":
            sys.argv[:] = command[1:]
            sys.path.insert(0, os.getcwd())
            runpy.run_module(command[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv[:] = command
            _run_script(os.path.abspath(command[0]))
    except SystemExit as ending:
        if ending.code is None or isinstance(ending.code, int):
            return int(ending.code or 0) % 256
        print(ending.code, file=sys.stderr)
        return 1
    except Exception:
        sys.excepthook(*sys.exc_info())
        return 1
    return 0


def _run_script(path: str) -> None:
    """`runpy` would pass over the loader, which instruments a changed file."""
    sys.path.insert(0, os.path.dirname(path))
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__, module.__loader__ = path, SourceFileLoader("__main__", path)
    code = module.__loader__.get_code("__main__")
    assert code
    exec(code, vars(module))


def intercept_suites(handle: Handler, is_loading: Callable[[], bool]) -> None:
    """Suites within a suite, and those that a test or its module runs for itself, are left alone."""
    busy = False

    def intercepting(real: Any) -> Any:
        def run(suite: Any, result: Any, *rest: Any, **options: Any) -> Any:
            nonlocal busy
            if busy or is_loading():
                return real(suite, result, *rest, **options)
            busy = True
            try:
                handle(suite, result, lambda: real(suite, result, *rest, **options))
            finally:
                busy = False
            return result

        return run

    for owner, name in ((unittest.BaseTestSuite, "__call__"), (unittest.TestSuite, "run")):
        setattr(owner, name, intercepting(getattr(owner, name)))


def parts_of(suite: Any) -> Iterator[Any]:
    """The suite, and every suite and test within it, in the order in which they run."""
    yield suite
    if isinstance(suite, unittest.BaseTestSuite):
        for part in suite.subsuites if is_parallel(suite) else suite:  # type: ignore[attr-defined]
            yield from parts_of(part)


def tests_in(suite: Any) -> list[Any]:
    return [
        part for part in parts_of(suite) if callable(part) and not isinstance(part, unittest.BaseTestSuite)
    ]


def is_parallel(suite: Any) -> bool:
    runner = sys.modules.get("django.test.runner")
    return runner is not None and isinstance(suite, runner.ParallelTestSuite)


def runs_its_own_way(part: Any) -> bool:
    """Whether this is a suite that does more than run its tests one after another."""
    kind = type(part)
    return (
        isinstance(part, unittest.BaseTestSuite)
        and not is_parallel(part)
        and (kind.run is not unittest.TestSuite.run or kind.__call__ is not unittest.TestSuite.__call__)
    )


def runner_files(frame: FrameType | None, objects: list[Any], tree: Tree) -> set[str]:
    """The project's files that have a say in the exit status: those on the stack, and those of its objects' classes."""
    files, kinds = set(), set(map(type, objects))
    while frame is not None:
        files.add(frame.f_code.co_filename)
        kinds.add(type(frame.f_locals.get("self")))
        frame = frame.f_back
    for kind in {base for each in kinds for base in each.__mro__}:
        files.add(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
        files.update(each.__code__.co_filename for each in vars(kind).values() if type(each) is FunctionType)
    return {path for file in files if (path := tree.relative(file))}
