"""Show the code under test a call stack, and its child processes an environment, with no runner in it."""

from __future__ import annotations

import builtins
import inspect
import os
import sys
import traceback
from types import FrameType
from typing import Any

from .symptoms import Symptoms, getframe

_SCRIPT = "app.py"


class _Outside:
    """Stands for every frame that is not the project's source."""

    f_code = compile("", _SCRIPT, "exec")
    f_lineno, f_lasti, f_trace = 1, 0, None
    f_builtins = vars(builtins)

    def __init__(self, back: _Outside | None = None) -> None:
        self.f_back = back
        self.f_globals = self.f_locals = {"__name__": "__main__", "__file__": _SCRIPT}


class _Inside:
    def __init__(self, frame: FrameType, back: Any) -> None:
        self._frame, self.f_back = frame, back

    def __getattr__(self, name: str) -> Any:
        return getattr(self._frame, name)


def hide_variables_from_children() -> None:
    """A child process has no probe, so pytest's variables must not reach it, inherited or in a copy."""
    environ: Any = type(os.environ)
    put, iterate = os.putenv, environ.__iter__

    def is_hidden(name: Any) -> bool:
        return os.fsdecode(name).startswith("PYTEST")

    def putenv(name: Any, value: Any) -> None:
        if not is_hidden(name):
            put(name, value)

    def __iter__(variables: Any) -> Any:
        return (name for name in iterate(variables) if not is_hidden(name))

    for name in filter(is_hidden, os.environ):
        os.unsetenv(name)
    os.putenv, environ.__iter__ = putenv, __iter__


def disguise_frames(symptoms: Symptoms) -> None:
    def shown(frame: FrameType | None) -> Any:
        """The source's frames as they are, up to the first test's."""
        kept = []
        for path, above in symptoms.project_frames(frame):
            if path in symptoms.test_side:
                break
            kept.append(above)
        chain: Any = _Outside(_Outside())
        for above in reversed(kept):
            chain = _Inside(above, chain)
        return chain

    def listed(frame: Any) -> list[Any]:
        return [] if frame is None else [frame, *listed(frame.f_back)]

    def described(frame: Any, context: int = 1) -> Any:
        return inspect.Traceback(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name, [""], 0)

    def outer(frame: Any, context: int = 1) -> list[Any]:
        return [inspect.FrameInfo(above, *described(above)) for above in listed(frame)]

    def summary(frame: Any, *_: Any, **__: Any) -> Any:
        rows = [(f.f_code.co_filename, f.f_lineno, f.f_code.co_name, "") for f in listed(frame)]
        return traceback.StackSummary.from_list(rows[::-1])

    def for_source(owner: Any, name: str, instead: Any) -> None:
        real = getattr(owner, name)

        def either(*arguments: Any, **options: Any) -> Any:
            frame = getframe(1)
            if symptoms.is_source(frame.f_code.co_filename):
                return instead(shown(frame), *arguments, **options)
            if name == "_getframe":
                return real((arguments[0] if arguments else 0) + 1)
            if name in ("currentframe", "stack"):
                return (
                    frame if name == "currentframe" else inspect.getouterframes(frame, *arguments, **options)
                )
            return real(*arguments, **options)

        setattr(owner, name, either)

    for_source(sys, "_getframe", lambda here, depth=0: (listed(here)[depth:] or [_Outside()])[0])
    for_source(inspect, "currentframe", lambda here: here)
    for_source(inspect, "stack", outer)
    for_source(inspect, "getouterframes", lambda _, frame, context=1: outer(frame))
    for_source(inspect, "getframeinfo", lambda _, frame, context=1: described(frame))
    for_source(
        traceback, "extract_stack", lambda here, f=None, limit=None: summary(f or here)[-(limit or 0) :]
    )
    for_source(traceback, "format_stack", lambda here, f=None, limit=None: summary(f or here).format())
    for_source(traceback, "walk_stack", lambda here, f: [(x, x.f_lineno) for x in listed(f or here)])
