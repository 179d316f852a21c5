"""Which lines of the source a test executes, and how far below the test each lies."""

from __future__ import annotations

import hashlib
import sys
import threading
from types import FrameType
from typing import Any

from .facts import Facts
from .symptoms import Symptoms
from .values import Describer


class Lines:
    def __init__(self, symptoms: Symptoms, facts: Facts, describe: Describer, only: list[str] | None) -> None:
        self._symptoms, self._facts, self._describe = symptoms, facts, describe
        self._only = None if only is None else set(only)
        self._found: dict[str, dict[int, int]] = {}
        self._depth = 0
        self.returned: dict[tuple[str, int, str], None] = {}  # where the test was handed which sort of value

    def start(self) -> None:
        self._found, self._depth, self.returned = {}, 0, {}
        threading.settrace(self._entered)
        sys.settrace(self._entered)

    def stop(self) -> dict[str, list[tuple[int, int]]]:
        sys.settrace(None)
        threading.settrace(None)  # type: ignore[arg-type, unused-ignore]
        return {path: list(lines.items()) for path, lines in list(self._found.items())}

    def _entered(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        code = frame.f_code
        path = self._symptoms.path_of(code.co_filename)
        if path in self._symptoms.test_side and not self._depth and not code.co_name.startswith("<"):
            self._facts.helpers += 1
        if (
            path is None
            or path in self._symptoms.test_side
            or (self._only is not None and path not in self._only)
        ):
            return None
        if not self._depth and self._only is None:
            self._note_entry(frame)
        self._depth += 1
        depth, lines = self._depth, self._found.setdefault(path, {})

        def step(frame: FrameType, event: str, value: Any) -> Any:
            if event == "line":
                if lines.get(frame.f_lineno, depth + 1) > depth:
                    lines[frame.f_lineno] = depth
            elif event == "return":
                self._depth = max(0, self._depth - 1)
                if depth == 1:
                    self._facts.left(code.co_name, value)
                if depth == 1 and type(value) in (list, str, dict):
                    self.returned[path, frame.f_lineno, type(value).__name__] = None
            return step

        return step

    def _note_entry(self, frame: FrameType) -> None:
        code = frame.f_code
        if code.co_name.startswith(("__", "<")) and code.co_name not in (
            "__init__",
            "__call__",
            "__getitem__",
        ):
            return
        try:
            values = [
                self._describe(frame.f_locals.get(name), 1) for name in code.co_varnames[: code.co_argcount]
            ]
        except Exception:
            values = []
        self._facts.entered(hashlib.sha256(ascii([code.co_name, values]).encode()).hexdigest()[:12], values)
