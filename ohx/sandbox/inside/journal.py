"""The ledger of an agent: it also keeps each command, and when things happened.

An agent reads far more than a test run does, so its harmless reads get no room that anything else needs.
"""

from __future__ import annotations

import os
import struct
import time

from .ledger import Ledger
from .supervisor import Call, field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ROOMS = ("sensitive", "canary", "refused", "tree writes", "outside writes", "outside", "connect")
_ROOM_OF_EACH, _MOST_COMMANDS, _ROOM_FOR_WORDS = 50_000, 200_000, 64 * 1024 * 1024
_LONGEST_WORD, _LONGEST_COMMAND = 128 * 1024, 256 * 1024  # The first is the kernel's own limit.
_CUT = b"[cut]"


class Journal(Ledger):
    def __init__(self, orders: dict[str, Any]) -> None:
        super().__init__(orders)
        own = orders["journal"]
        self._open, self._canaries, self._watched = own["open"], own["canaries"], own["watched"]
        self._room |= dict.fromkeys(_ROOMS, _ROOM_OF_EACH)
        self._room_for_words = _ROOM_FOR_WORDS
        self._times: dict[int, float] = {}  # by event
        self._commands: list[tuple[int, bytes, list[bytes], bool]] = []
        self._running: dict[int | None, int] = {}  # by process, the event of its last command
        self._openers: set[int] = set()  # the commands that opened a watched file; 0 for an unknown one

    def _more(self) -> Any:
        return dict(self._times), list(self._commands), set(self._openers)

    def _note_path(self, call: Call, kind: str, path: bytes, index: int) -> None:
        if kind == "exec" and os.path.isfile(path):
            if len(self._commands) < _MOST_COMMANDS:
                self._note_command(call, path, index + 1)
                kind = "look"
            else:
                self.faults.add("commands")
        elif kind == "read" and path in self._watched:
            self._openers.add(self._running.get(_process(call), 0))
        super()._note_path(call, kind, path, index)

    def _note_command(self, call: Call, path: bytes, index: int) -> None:
        self._events += 1
        process = _process(call)
        words = _words(call, index, min(_LONGEST_COMMAND, self._room_for_words))
        self._room_for_words -= sum(map(len, words)) + 8 * len(words)
        self._commands.append((self._events, path, words, process == self._first_process))
        self._times[self._events], self._running[process] = time.monotonic(), self._events

    def _note(self, room: str, kind: str, target: bytes, there: bool = True, detail: bytes = b"") -> None:
        if target in self._canaries:
            room = "canary"
        elif kind in ("write", "move"):
            room = "tree writes" if room == "tree" else "outside writes"
        elif room == "outside" and not (target + b"/").startswith(self._open):
            room = "refused"
        known = len(self._entries)
        # These arguments were cut anywhere, so half a secret in them could not be redacted.
        super()._note(room, kind, target, there)
        if len(self._entries) > known:
            self._times[self._events] = time.monotonic()


def _process(call: Call) -> int | None:
    return field(f"/proc/{call.thread}/status", b"Tgid")


def _words(call: Call, index: int, room: int) -> list[bytes]:
    """Reads a command's arguments. Each is whole or left out, so that no secret is halved."""
    words: list[bytes] = []
    try:
        while place := struct.unpack("Q", call.at(call.arguments[index] + 8 * len(words), 8))[0]:
            word, end, _ = call.at(place, 256).partition(b"\0")
            if not end:
                word, end, _ = call.at(place, _LONGEST_WORD).partition(b"\0")
            room -= len(word) + 8
            if room < 0 or not end:
                return [*words, _CUT]
            words.append(word)
    except (OSError, struct.error):
        return [*words, _CUT]
    return words
