"""Starts a job's services, and starts them afresh whenever the job asks.

That is the work of the host, a child of the keeper. The job writes a byte to ask, and reads one back: UP, or
DOWN if it cannot go on. `ohx.sandbox.services` gives the orders.
"""

from __future__ import annotations

import fcntl
import marshal
import os
import select
import socket
import time

from . import kernel, ports
from .data_folders import renew_folder
from .family import Family

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .confinement import Confinement

    Step = dict[str, Any]  # the fields of `ohx.sandbox.interface.Step`
VARIABLE = b"OHX_SERVICES_FD"
UP, DOWN = b"+", b"-"
_HEARTBEAT = b"\0"  # tells ohx that the job is silent only because it waits
_POLL_SECONDS, _IDLE_SECONDS, _HEARTBEAT_SECONDS = 0.004, 0.05, 1.0
_LOG_BYTES = 4000
_NEW_USER_AND_MOUNTS, _BIND = 0x10000000 | 0x20000, 0x1000


class _StepError(Exception):
    def __init__(self, step: Step, cause: str) -> None:
        self.step, self.cause = step, cause


def fork_host(plan: dict[str, Any], confinement: Confinement, prepare: Callable[[], None]) -> int:
    """Return the job's end of the line to the host. `prepare` gives a process the job's limits."""
    hosts_end, jobs_end = socket.socketpair()
    if os.fork() == 0:
        try:
            jobs_end.close()
            os.close(int(plan["variables"][b"OHX_EVENTS_FD"]))  # No service may report a test's result.
            prepare()
            kernel.become_keeper()
            confinement.enter_as_host()
            _Host(plan, confinement).serve(hosts_end)
        except Exception as error:
            hosts_end.send(repr(error).encode(errors="replace"))
        finally:
            os._exit(1)
    hosts_end.close()
    plan["variables"][VARIABLE] = b"%d" % jobs_end.fileno()
    return jobs_end.detach()


def start(line: int) -> bool:
    """For the job's process, once its canaries have held. Returns whether the services are up."""
    os.set_inheritable(line, True)
    os.write(line, b".")
    if (answer := os.read(line, 500)) not in (UP, DOWN):
        raise RuntimeError(f"the host of its services failed: {answer.decode(errors='replace')}")
    return answer == UP


class _Host:
    def __init__(self, plan: dict[str, Any], confinement: Confinement) -> None:
        self._plan, self._orders, self._confinement = plan, plan["services"], confinement
        self._steps: list[Step] = self._orders["steps"]
        self._variables = {
            name: value for name, value in plan["variables"].items() if name != b"OHX_EVENTS_FD"
        }
        self._logs: dict[str, int] = {}
        self._running: dict[int, Step] = {}  # by process
        self._starts = 0
        self._reported = False

    def serve(self, line: socket.socket) -> None:
        while True:
            # The keeper holds the job's end too, so the line never closes.
            if select.select([line], [], [], _IDLE_SECONDS)[0] and line.recv(1):
                line.send(self._renew())
            self._notice_dead_workers()

    def _renew(self) -> bytes:
        self._starts += 1
        if self._starts > 1:
            Family().end()
            ports.release({step["port"] for step in self._steps if not step["is_server"]} - {None})
        self._running.clear()
        while self._logs:
            os.close(self._logs.popitem()[1])
        try:
            self._start_all()
        except _StepError as failure:
            # Later starts follow a fault that ohx has planted in the source, which the tests are to notice.
            if self._starts == 1 or failure.step["is_server"]:
                self._report(failure.step, failure.cause, at_start=True)
                return DOWN
        return UP

    def _start_all(self) -> None:
        waiting, up = list(self._steps), set[str]()
        starting: list[Step] = []
        began = beat = time.monotonic()
        while True:
            for step in [step for step in waiting if up.issuperset(step["after"])]:
                waiting.remove(step)
                starting.append(step)
                self._spawn(step)
            for step, status in self._ended():
                # A program that exits well may have left a daemon behind.
                if status or (step["is_server"] and not step["finishes"]):
                    raise _StepError(step, _in_words(status))
            for step in [step for step in starting if self._is_up(step)]:
                starting.remove(step)
                up.add(step["label"])
            if not starting and not waiting:
                return
            if starting and time.monotonic() > began + self._orders["seconds"]:
                step = starting[0]
                what = "did not finish" if step["finishes"] else f"did not answer on port {step['port']}"
                raise _StepError(step, f"{what} in {self._orders['seconds']:.0f} s")
            if time.monotonic() > beat + _HEARTBEAT_SECONDS:
                os.write(self._plan["control"], _HEARTBEAT)
                beat = time.monotonic()
            # A slow start is asked less often.
            time.sleep(min(_IDLE_SECONDS, _POLL_SECONDS + (time.monotonic() - began) / 100))

    def _is_up(self, step: Step) -> bool:
        if step["finishes"]:
            return step not in self._running.values()
        if step["ready_text"]:
            return step["ready_text"].encode() in self._log(step).lower()
        return step["port"] is None or ports.answers(step["port"])

    def _ended(self) -> list[tuple[Step, int]]:
        found = []
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if step := self._running.pop(ended[0], None):
                    found.append((step, os.waitstatus_to_exitcode(ended[1])))
        except ChildProcessError:
            pass
        return found

    def _notice_dead_workers(self) -> None:
        """With no port to wait for, a worker's failure to start shows only once the job is under way."""
        for step, status in self._ended():
            # A test may end a worker on purpose, by a signal.
            if 0 < status < 128 and step["port"] is None and self._starts == 1:
                self._report(step, _in_words(status), at_start=False)

    def _spawn(self, step: Step) -> None:
        log = self._logs[step["label"]] = os.open("/var/tmp", os.O_TMPFILE | os.O_RDWR, 0o600)
        fcntl.fcntl(log, fcntl.F_SETFL, os.O_APPEND)
        if process := os.fork():
            self._running[process] = step
        else:
            self._become(step, log)

    def _become(self, step: Step, log: int) -> NoReturn:
        try:
            os.setsid()
            os.dup2(log, 1)
            os.dup2(log, 2)
            # The job could take these from a process that the ledger can look into.
            ledger = self._plan["ledger"]
            for private in (
                self._plan["control"],
                self._orders["report"],
                *([ledger["file"]] if ledger else []),
            ):
                os.close(private)
            if step["data"]:
                renew_folder(step["data"], step["prepared"], step["sockets"])
            variables = self._variables | step["variables"]
            if step["is_server"]:
                self._leave_the_tree()
                os.chdir(step["data"])
                # The project's variables could change what a server loads, or where it keeps its data.
                variables = {b"PATH": b"/usr/bin:/bin", b"TMPDIR": b"/tmp", b"LANG": b"C"}
            else:
                os.chdir(self._orders["cwd"])
                self._confinement.enter_as_service(step["label"])
            os.execve(step["argv"][0], step["argv"], variables)
        except Exception as error:
            os.write(2, f"ohx: cannot run {step['argv'][0]}: {error}\n".encode(errors="replace"))
        finally:
            os._exit(127)

    def _leave_the_tree(self) -> None:
        """A server is kept out of the ledger, which would slow it. So it must not see the project's files.

        In a user namespace that maps nobody, it is also not root, as which PostgreSQL refuses to run.
        """
        try:
            kernel.call("unshare", _NEW_USER_AND_MOUNTS)
            for tree in self._orders["trees"]:
                kernel.call("mount", os.fsencode(self._orders["empty"]), os.fsencode(tree), None, _BIND, None)
        except OSError as error:
            raise RuntimeError(
                f"this machine allows no user namespace inside bubblewrap's ({error})"
            ) from error

    def _log(self, step: Step) -> bytes:
        log = self._logs[step["label"]]
        return os.pread(log, _LOG_BYTES, max(0, os.fstat(log).st_size - _LOG_BYTES))

    def _report(self, step: Step, cause: str, at_start: bool) -> None:
        """The first failure is kept, unless a server's follows."""
        if step["is_server"] or not self._reported:
            self._reported = True
            report = (step["label"], cause, self._log(step), at_start)
            os.pwrite(self._orders["report"], marshal.dumps(report, 4), 0)


def _in_words(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
