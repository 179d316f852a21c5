"""Ctrl-C, `kill` and a closed terminal end the agent, and never the saving of its work."""

import signal
import threading
from contextlib import ExitStack


class Interrupts:
    def __init__(self, stack: ExitStack) -> None:
        self.heeded = True
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                    stack.callback(signal.signal, number, signal.signal(number, self._interrupt))

    def _interrupt(self, *_: object) -> None:
        if self.heeded:
            self.heeded = False
            raise KeyboardInterrupt
