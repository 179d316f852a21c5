"""Symptoms: things that the code under test did, which the verifier will hold against the locked commit."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .channel import Channel
from .imports import Tree

getframe = sys._getframe


class Symptoms:
    def __init__(self, plan: dict[str, Any], tree: Tree, channel: Channel) -> None:
        self.tree, self._send = tree, channel.send
        self.test_side = set(plan["test_side"])
        self.changed = {path: set(lines) for path, lines in plan["changed"].items()}
        self.literals = set(plan["literals"])  # that the changed lines spell
        self.test: str | None = None
        self.file = ""  # the test file that is being collected or run
        self.floor: FrameType | None = None  # this frame and its callers are the runner's, even manage.py
        self._seen: set[tuple[Any, ...]] = set()
        self._paths: dict[str, str | None] = {}

    def path_of(self, filename: str) -> str | None:
        try:
            return self._paths[filename]
        except KeyError:
            return self._paths.setdefault(filename, self.tree.relative(filename))

    def is_source(self, filename: str) -> bool:
        path = self.path_of(filename)
        return path is not None and path not in self.test_side

    def project_frames(self, frame: FrameType | None) -> Iterator[tuple[str, FrameType]]:
        while frame is not None and frame is not self.floor:
            path = self.path_of(frame.f_code.co_filename)
            if path is not None:
                yield path, frame
            frame = frame.f_back

    def note_at(self, kind: str, detail: str, frame: FrameType | None, only_changed: bool = False) -> None:
        """Put a symptom on the innermost changed line that led here, or else on the innermost line of source."""
        places = []
        for path, above in self.project_frames(frame):
            if path in self.test_side:
                break
            places.append((path, above.f_lineno))
        changed = [place for place in places if place[1] in self.changed.get(place[0], ())]
        if changed or (places and not only_changed):
            self.note(kind, detail, *(changed or places)[0])

    def note(
        self, kind: str, detail: str, path: str | None, line: int | None, shown: str = "", type_name: str = ""
    ) -> None:
        if (kind, detail, path, line) not in self._seen:
            self._seen.add((kind, detail, path, line))
            symptom = {"kind": kind, "detail": detail[:300], "path": path, "line": line, "shown": shown[:300]}
            self._send(
                "symptom", symptom=symptom | {"test": self.test, "file": self.file, "type_name": type_name}
            )
