"""Follows a running job's pipes, in bounded memory, and holds it to its limits on time and volume."""

import os
import select
import selectors
import time
from collections.abc import Callable

from ohx.core.commands import TimeLimits
from ohx.sandbox import signals
from ohx.sandbox.interface import Ending, Limits, Listener

TAIL_BYTES = 64 * 1024
CHUNK_BYTES = 256 * 1024
_PAUSE_SECONDS = 0.02
_HEARTBEAT = b"\0"  # comes while services start, which is no silence of the job's


class Watch:
    def __init__(
        self,
        limits: Limits,
        listener: Listener,
        stopped: Callable[[], bool],
        later_limits: Callable[[], TimeLimits | None] = lambda: None,
    ) -> None:
        self._stopped, self._later_limits = stopped, later_limits
        self.tail = b""
        self.messages = b""  # from the keeper
        self._limits = limits
        self._listener = listener
        self._line = bytearray()
        self._output_bytes = 0
        self._event_bytes = 0
        self._started = self._last_event = time.monotonic()

    def follow(self, output: int, events: int, control: int) -> Ending | None:
        """Why the job must be ended, or None once its keeper has gone and its pipes are empty."""
        with selectors.DefaultSelector() as selector:
            selector.register(output, selectors.EVENT_READ, self._take_output)
            selector.register(events, selectors.EVENT_READ, self._take_events)
            selector.register(control, selectors.EVENT_READ, self.take_message)
            while True:
                # Once the keeper has gone, take only what is already in the pipes.
                kept = control in selector.get_map()
                ready = selector.select(_PAUSE_SECONDS * 2 if kept else 0)
                if signals.received():
                    raise KeyboardInterrupt  # Only the main thread gets the signal, and it may wait for this one.
                if self._stopped():
                    return "stopped"
                full = False
                if not kept and not ready:
                    return None  # a last line without its newline was cut short, and is no event
                for key, _ in ready:
                    if not (chunk := os.read(key.fd, CHUNK_BYTES)):
                        selector.unregister(key.fd)
                    elif ending := key.data(chunk):
                        return ending  # type: ignore[no-any-return]
                    full |= len(chunk) > CHUNK_BYTES // 16
                if ready and not full and control in selector.get_map():
                    # Waking for each event would take the processor from the tests thousands of times.
                    select.select([control], [], [], _PAUSE_SECONDS)
                deadline, overdue = self._deadline()
                if control in selector.get_map() and time.monotonic() >= deadline:
                    return overdue

    def _deadline(self) -> tuple[float, Ending]:
        limits = self._later_limits() or TimeLimits(self._limits.seconds, self._limits.silent_seconds)
        timeout, silence = self._started + limits.whole, self._last_event + limits.silence
        return (timeout, "timeout") if timeout <= silence else (silence, "silence")

    def take_message(self, chunk: bytes) -> None:
        if _HEARTBEAT in chunk:
            self._last_event = time.monotonic()
        self.messages = (self.messages + chunk.replace(_HEARTBEAT, b""))[:TAIL_BYTES]

    def _take_output(self, chunk: bytes) -> Ending | None:
        self.tail = (self.tail + chunk)[-TAIL_BYTES:]
        self._output_bytes += len(chunk)
        return "output" if self._output_bytes > self._limits.output_bytes else None

    def _take_events(self, chunk: bytes) -> Ending | None:
        pieces = chunk.split(b"\n")
        for number, piece in enumerate(pieces, 1):
            whole = number < len(pieces)
            self._line += piece
            self._event_bytes += len(piece) + whole
            if len(self._line) > self._limits.event_line_bytes:
                return "events"
            if self._event_bytes > self._limits.event_bytes:
                return "events"
            if whole:
                line, self._line = bytes(self._line), bytearray()
                if not self._listener(line):
                    return "stopped"
                self._last_event = time.monotonic()
        return None
