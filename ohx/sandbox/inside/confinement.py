"""What the launcher adds to a sandbox on Linux: no privileges, a seccomp filter, a ledger, and perhaps Landlock."""

from __future__ import annotations

import _thread
import os
import signal
import socket

from . import kernel, ledger, policy, ruleset, seccomp, supervisor, syscalls
from .family import Family
from .files import Files
from .network import Network

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _ledger_for(orders: dict[str, Any]) -> ledger.Ledger:
    if not orders["journal"]:
        return ledger.Ledger(orders)
    from .journal import Journal  # A test run should not wait for this import.

    return Journal(orders)


class Confinement:
    """Made in the keeper before it forks. Then the job calls `enter`, and the keeper `supervise`."""

    def __init__(self, plan: dict[str, Any], family: Family, gateway: bytes) -> None:
        self._landlock = plan.get("landlock")
        self._policy = policy.for_any_backend()
        self._handlers: dict[str, supervisor.Handler] = {}
        self._ledger = _ledger_for(plan["ledger"]) if plan["ledger"] else None
        if landlock := self._landlock:
            files = Files(landlock["writable"])
            network = Network(family, files, landlock["borrow"], gateway)
            self._policy += ledger.datagram_policy() if self._ledger else []
            self._policy += policy.beside_landlock(landlock["abi"])
            self._handlers |= policy.handlers_beside_landlock(files, network, family)
            if self._ledger:
                self._ledger.is_own = network.is_own
        if self._ledger:
            self._handlers = self._ledger.around(self._handlers)
        if devices := plan.get("seal_devices"):
            kernel.seal_devices(devices)
        kernel.drop_privileges()
        self._keepers_end, self._jobs_end = socket.socketpair()
        # Each service's command has a filter of its own, so the ledger knows whose calls it sees.
        self._from_services = None
        if plan["services"] and self._ledger:
            self._from_services, self._services_end = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def enter(self) -> None:
        kernel.prctl(kernel.PR_SET_DUMPABLE, 1)  # the supervisor reads this process's memory
        kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
        if landlock := self._landlock:
            ruleset.restrict(landlock["grants"], landlock["abi"], landlock["borrow"])
        if syscalls.SUPPORTED:
            self._install(self._jobs_end, ".")
        self._jobs_end.close()
        if landlock:
            # A supervisor that cannot see the job refuses everything, which would pass every canary.
            try:
                os.utime(landlock["writable"][0])
            except OSError as error:
                raise RuntimeError(f"the supervisor cannot inspect the job ({error.strerror})") from error

    def enter_as_host(self) -> None:
        """For the process that starts the services. All of them inherit its filter."""
        for end in (self._jobs_end, self._keepers_end, self._from_services):
            if end:
                end.close()
        if syscalls.SUPPORTED:
            seccomp.install(self._policy)

    def enter_as_service(self, label: str) -> None:
        if self._from_services and syscalls.SUPPORTED:
            kernel.prctl(kernel.PR_SET_DUMPABLE, 1)
            self._install(self._services_end, label)

    def _install(self, to_keeper: socket.socket, label: str) -> None:
        # Sending the listener is itself a call that would wait for it, so an older thread does that.
        listeners: list[int] = []
        installed, sent = _thread.allocate_lock(), _thread.allocate_lock()

        def send() -> None:
            try:
                with installed:
                    socket.send_fds(to_keeper, [label.encode()], listeners)
            finally:
                sent.release()

        sent.acquire()
        with installed:
            _thread.start_new_thread(send, ())
            try:
                listener = seccomp.install(self._policy + (ledger.policy() if self._ledger else []))
            except (seccomp.Occupied, OSError):
                listener = seccomp.install(
                    self._policy
                )  # Without a ledger, if nothing else needs a supervisor.
            listeners += [] if listener is None else [listener]
        with sent:
            for listener in listeners:
                os.close(listener)

    def supervise(self) -> None:
        self._jobs_end.close()
        with self._keepers_end:
            listeners = socket.recv_fds(self._keepers_end, 1, 1)[1]
        if listeners:
            _thread.start_new_thread(self._serve, (listeners[0], None))
        else:
            self._ledger = None
        if self._from_services:
            _thread.start_new_thread(self._supervise_services, (self._from_services,))

    def _supervise_services(self, line: socket.socket) -> None:
        while True:
            label, listeners, _, _ = socket.recv_fds(line, 256, 1)
            for listener in listeners:
                _thread.start_new_thread(self._serve, (listener, label.decode()))

    def _serve(self, listener: int, service: str | None) -> None:
        try:
            supervisor.serve(listener, self._handlers, service)
        finally:
            os.close(listener)  # Should it ever fail, the job's calls fail too, and do not hang.

    def save_ledger(self) -> None:
        if self._ledger:
            self._ledger.save()
