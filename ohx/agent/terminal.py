"""An agent's standard streams. It never holds the person's terminal, into which it could type."""

import contextlib
import fcntl
import os
import select
import termios
import threading
import tty
from collections.abc import Iterator

TAIL_BYTES = 64 * 1024


class Streams:
    def __init__(self, output: int) -> None:
        """`output` is where the agent's standard output goes."""
        self._outer = (0, output, 2)
        self.tail = b""

    @contextlib.contextmanager
    def opened(self) -> Iterator[list[int]]:
        with contextlib.ExitStack() as stack:

            def owned(*descriptors: int) -> tuple[int, ...]:
                for descriptor in descriptors:
                    stack.callback(os.close, descriptor)
                return descriptors

            terminals = [stream for stream in self._outer if os.isatty(stream)]
            routes: dict[int, int] = {}  # what to read -> where it goes
            master, slave = owned(*os.openpty()) if terminals else (-1, -1)
            if terminals:
                termios.tcsetattr(slave, termios.TCSANOW, saved := termios.tcgetattr(terminals[0]))
                routes[master] = terminals[-1]
            if 0 in terminals:
                stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, saved)
                tty.setraw(0, termios.TCSANOW)
                routes[0] = master
            inner = [slave if 0 in terminals else owned(os.dup(0))[0]]
            for stream in self._outer[1:]:
                reader, writer = (master, slave) if stream in terminals else owned(*os.pipe())
                routes.setdefault(reader, stream)
                inner.append(writer)
                if len(inner) == 2:
                    kept = reader
            stop, stopper = owned(*os.pipe())
            relay = threading.Thread(
                target=self._relay, args=(routes, kept, stop, terminals[:1], master), daemon=True
            )
            _resize(terminals[:1], master)
            relay.start()
            try:
                yield inner
            finally:
                os.write(stopper, b".")
                relay.join()

    def _relay(self, routes: dict[int, int], kept: int, stop: int, terminal: list[int], master: int) -> None:
        while True:
            ready = select.select([*routes, stop], [], [], 0.25)[0]
            _resize(terminal, master)
            if stop in ready:
                routes.pop(0, None)
                if not any(source in routes for source in ready):
                    return
            for source in (source for source in ready if source in routes):
                try:
                    data = os.read(source, 65536)
                except OSError:
                    data = b""
                if source == kept:
                    self.tail = (self.tail + data)[-TAIL_BYTES:]
                target = routes[source] if data else routes.pop(source)
                with contextlib.suppress(OSError):  # Whoever read it has gone; the agent goes on.
                    while data:
                        data = data[os.write(target, data) :]


def _resize(terminal: list[int], master: int) -> None:
    for outer in terminal:
        with contextlib.suppress(OSError):
            fcntl.ioctl(master, termios.TIOCSWINSZ, fcntl.ioctl(outer, termios.TIOCGWINSZ, bytes(8)))
