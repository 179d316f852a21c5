"""What the launcher adds to a sandbox on Linux: no privileges, a seccomp filter, and perhaps Landlock."""

import os
import signal
import socket
from typing import Any

from . import kernel, policy, ruleset, seccomp, supervisor, syscalls
from .family import Family


class Confinement:
    """Made in the keeper before it forks. Then the job calls `enter`, and the keeper `supervise`."""

    def __init__(self, plan: dict[str, Any], family: Family) -> None:
        self._landlock = plan.get("landlock")
        self._policy = policy.for_any_backend()
        self._handlers: dict[str, supervisor.Handler] = {}
        if landlock := self._landlock:
            self._policy += policy.beside_landlock(landlock["abi"])
            self._handlers |= policy.handlers_beside_landlock(
                landlock["writable"], landlock["borrow"], family
            )
        if devices := plan.get("seal_devices"):
            kernel.seal_devices(devices)
        kernel.drop_privileges()
        self._keepers_end, self._jobs_end = socket.socketpair()

    def enter(self) -> None:
        kernel.prctl(kernel.PR_SET_DUMPABLE, 1)  # the supervisor reads this process's memory
        kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
        if landlock := self._landlock:
            ruleset.restrict(landlock["grants"], landlock["abi"], landlock["borrow"])
        if syscalls.SUPPORTED and (listener := seccomp.install(self._policy)) is not None:
            socket.send_fds(self._jobs_end, [b"."], [listener])
            os.close(listener)
        self._jobs_end.close()
        if landlock:
            # A supervisor that cannot see the job refuses everything, which would pass every canary.
            try:
                os.utime(landlock["writable"][0])
            except OSError as error:
                raise RuntimeError(f"the supervisor cannot inspect the job ({error.strerror})") from error

    def supervise(self) -> int | None:
        """The descriptor that is readable whenever `serve` has a call to answer, if there is one."""
        self._jobs_end.close()
        with self._keepers_end:
            return next(iter(socket.recv_fds(self._keepers_end, 1, 1)[1]), None)

    def serve(self, listener: int) -> None:
        supervisor.serve(listener, self._handlers)
