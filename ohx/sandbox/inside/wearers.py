"""Finds, measures and ends a job's processes on macOS.

Nothing can adopt orphans there, so they are known by their sandbox, which no process can leave.
"""

import os

from . import libsystem
from .family import kill


class Wearers:
    def __init__(self, badge: bytes, secret: bytes) -> None:
        self._badge, self._secret = badge, secret

    def includes(self, pid: int) -> bool:
        """The two files lie side by side, so any other sandbox allows both or neither."""
        return libsystem.may_read(pid, self._secret) is False and libsystem.may_read(pid, self._badge) is True

    def members(self) -> list[int]:
        return [pid for pid in libsystem.process_ids() if self.includes(pid)]

    def excess(self, processes: int, memory_bytes: int) -> str | None:
        usage = [libsystem.usage(pid) for pid in self.members()]
        if sum(threads for threads, _ in usage) > processes:
            return "processes"
        return "memory" if sum(resident for _, resident in usage) > memory_bytes else None

    def end(self, job: int) -> None:
        try:
            if not os.waitpid(job, os.WNOHANG)[0]:  # it may not have entered its sandbox yet
                kill(job)
                os.waitpid(job, 0)
        except ChildProcessError:
            pass
        while members := self.members():
            for pid in members:
                kill(pid)
            os.sched_yield()
