"""The pipe to the verifier: one JSON object a line."""

from __future__ import annotations

import _thread
import fcntl
import json
import os
from typing import Any

# Taken now, because tests patch them.
_write, _getpid = os.write, os.getpid
_encode = json.JSONEncoder(separators=(",", ":")).encode
# Far above the descriptors that tests open, close and count.
_FIRST_FREE = 200


class Channel:
    def __init__(self) -> None:
        given = int(os.environ.pop("OHX_EVENTS_FD"))
        self._descriptor = fcntl.fcntl(given, fcntl.F_DUPFD_CLOEXEC, _FIRST_FREE)
        os.close(given)
        self.kept: list[tuple[str, dict[str, Any]]] | None = None  # what was sent, while this is a list
        self._muted = False
        self.adopt()

    def adopt(self) -> None:
        """Make this process the one that reports. Children that tests fork stay silent."""
        self._owner, self._turn = _getpid(), _thread.RLock()

    def mute(self) -> None:
        """The project's code goes on while pytest and the interpreter shut down, and is no longer watched."""
        self._muted = True

    def send(self, event: str, **fields: Any) -> None:
        if not self._muted:
            self.send_last(event, **fields)

    def send_last(self, event: str, **fields: Any) -> None:
        """Sends even when the channel is muted."""
        if _getpid() != self._owner:
            return
        if self.kept is not None:
            self.kept.append((event, fields))
        data = memoryview((_encode({"event": event, **fields}) + "\n").encode())
        with self._turn:
            while data:
                data = data[_write(self._descriptor, data) :]
