"""At locking: which of the project's files are read, and by whose code."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import Any

from .imports import Tree


def watch_reads(tree: Tree) -> dict[str, set[str]]:
    """Fills, as the tests run: file read -> the nearest project file on the stack ("" for none)."""
    reads: dict[str, set[str]] = {}
    abspath, getframe, fsdecode = os.path.abspath, sys._getframe, os.fsdecode

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        try:
            path = tree.relative(abspath(fsdecode(arguments[0])))
        except Exception:
            return
        if path is None or path.endswith(".py") or arguments[2] & (os.O_WRONLY | os.O_TRUNC):
            return
        frame: FrameType | None = getframe(1)
        reader = None
        while frame is not None and reader is None:
            reader = tree.relative(frame.f_code.co_filename)
            frame = frame.f_back
        reads.setdefault(path, set()).add(reader or "")

    sys.addaudithook(hook)
    return reads
