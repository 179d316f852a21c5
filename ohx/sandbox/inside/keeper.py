"""Starts the job, holds it to its limits on memory and processes, and ends all of it.

The keeper talks to ohx over a socket that the job never holds, one line a message: `ready` or
`refused WHY` before the job starts, then `exited STATUS`, `memory` or `processes`. When ohx's end
closes, for whatever reason, the keeper ends the job.
"""

from __future__ import annotations

import marshal
import os
import resource
import select
import signal
import socket
import sys
import time

from . import canaries
from .family import Family, kill

TYPE_CHECKING = False  # `typing` takes a fifth of the keeper's start
if sys.platform == "linux" or TYPE_CHECKING:
    from . import kernel
    from .confinement import Confinement
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .wearers import Wearers

    Plan = dict[str, Any]  # written by `ohx.sandbox.launch`
SAMPLE_SECONDS = 0.05
SEATBELT_SAMPLE_SECONDS = 0.25  # there each sample asks about every process of the machine


def main() -> None:
    plan = _read_plan()
    control = plan["control"]
    for limit, least in plan["headroom"].items():
        _raise(limit, least)
    family, confinement = Family(), None
    wearers = _wearers(plan) if "seatbelt" in plan else None
    gateway = _open_gateway(plan) if plan["gateway"] else b""
    if sys.platform == "linux" and not wearers:
        kernel.become_keeper()
        confinement = Confinement(plan, family, gateway) if plan["canaries"] else None
    line = _fork_host(plan, confinement) if plan["services"] else None
    wake, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.siginterrupt(signal.SIGCHLD, False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # which a namespace's first process never receives
    job = os.fork()
    if job == 0:
        _become_job(plan, lambda: _prepare(plan, confinement, line))
    if os.getpid() != 1:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # by way of the `finally` below
    _lower(resource.RLIMIT_FSIZE, plan["file_bytes"])  # the supervisor may truncate files for the job
    try:
        for stream in {*plan["streams"]}:
            os.close(stream)
        if confinement:
            confinement.supervise()
        ending = _keep(plan, job, wearers or family, wake)
    finally:
        if os.getpid() != 1:  # the end of a namespace's first process is the end of all
            kill(-job)
            wearers.end(job) if wearers else family.end()
    if confinement:
        confinement.save_ledger()
    _say(control, ending)
    os._exit(0)


def resume() -> None:
    """The job's process again, now under sandbox-exec."""
    plan = _read_plan()

    def prepare() -> None:
        _try_canaries(plan)
        if not _wearers(plan).includes(os.getpid()):
            raise RuntimeError("the job's processes cannot be told from others")

    _become_job(plan, prepare)


def _read_plan() -> Plan:
    descriptor = int(sys.argv[-1])
    with open(descriptor, "rb", closefd=False) as file:
        file.seek(0)
        plan: Plan = marshal.loads(file.read())
    os.set_inheritable(descriptor, False)
    os.set_inheritable(plan["control"], False)
    if plan["ledger"]:
        os.set_inheritable(plan["ledger"]["file"], False)
    if plan["services"]:
        os.set_inheritable(plan["services"]["report"], False)
    return plan


def _wearers(plan: Plan) -> Wearers:
    from .wearers import Wearers

    return Wearers(plan["seatbelt"]["badge"], plan["seatbelt"]["secret"])


def _fork_host(plan: Plan, confinement: Confinement | None) -> int:
    from . import services

    def prepare() -> None:
        _settle(plan)
        _reset_signals()

    assert confinement
    return services.fork_host(plan, confinement, prepare)


def _open_gateway(plan: Plan) -> bytes:
    """A listener on the job's loopback, handed to ohx's proxy. Returns its inode."""
    descriptor, names, address = plan["gateway"]
    canary = plan["canaries"]["port"] if plan["canaries"] else None
    with socket.socket(fileno=descriptor) as channel, _listen_apart_from(canary) as listener:
        socket.send_fds(channel, [b"."], [listener.fileno()])
        plan["variables"] |= dict.fromkeys(names, address + b":%d" % listener.getsockname()[1])
        return b"%d" % os.fstat(listener.fileno()).st_ino


def _listen_apart_from(canary: int | None) -> socket.socket:
    """A network namespace counts the canary's port as free, and a listener there would fail the canary."""
    listener = socket.create_server(("127.0.0.1", 0))
    if listener.getsockname()[1] != canary:
        return listener
    with listener:
        return socket.create_server(("127.0.0.1", 0))


def _keep(plan: Plan, job: int, family: Family | Wearers, wake: int) -> str:
    poller = select.poll()
    for descriptor in (plan["control"], wake):
        poller.register(descriptor, select.POLLIN)
    interval = SEATBELT_SAMPLE_SECONDS if "seatbelt" in plan else SAMPLE_SECONDS
    next_sample = time.monotonic() + interval
    while True:
        ready = dict(poller.poll(max(0, next_sample - time.monotonic()) * 1000))
        if plan["control"] in ready:
            return "stopped"
        if wake in ready:
            os.read(wake, 4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == job:
                return f"exited {os.waitstatus_to_exitcode(ended[1])}"
        if time.monotonic() >= next_sample:
            if excess := family.excess(plan["processes"], plan["memory_bytes"]):
                return excess
            next_sample = time.monotonic() + interval


def _become_job(plan: Plan, prepare: Callable[[], None]) -> None:
    try:
        prepare()
        _reset_signals()
        _say(plan["control"], "ready")
    except BaseException as error:
        _say(plan["control"], f"refused {error}")
        os._exit(1)
    try:
        os.execvpe(plan["argv"][0], plan["argv"], plan["variables"])
    except (OSError, ValueError) as error:
        _say(2, f"ohx: cannot run {os.fsdecode(plan['argv'][0])}: {error}")
    finally:
        os._exit(127)


def _settle(plan: Plan) -> None:
    os.setsid()
    os.chdir(plan["cwd"])
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_FSIZE, plan["file_bytes"])


def _prepare(plan: Plan, confinement: Confinement | None, line_to_services: int | None) -> None:
    signal.set_wakeup_fd(-1)
    _settle(plan)
    _take_streams(plan["streams"])
    if confinement:
        confinement.enter()
    if seatbelt := plan.get("seatbelt"):
        os.set_inheritable(int(sys.argv[-1]), True)
        os.set_inheritable(plan["control"], True)
        os.execv(seatbelt["command"][0], [*seatbelt["command"], sys.argv[-1]])  # goes on in `resume`
    _try_canaries(plan)
    if line_to_services is not None:
        from . import services

        if not services.start(line_to_services):
            _say(plan["control"], "ready")  # The sandbox did start. The host has reported what did not.
            os._exit(1)


def _take_streams(streams: list[int]) -> None:
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    if terminal := next((stream for stream in streams if os.isatty(stream)), None):
        import fcntl
        import termios

        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    for stream in {*streams}:
        os.close(stream)


def _try_canaries(plan: Plan) -> None:
    if plan["canaries"] and (failed := canaries.failures(**plan["canaries"])):
        raise RuntimeError(f"these canaries failed: {', '.join(failed)}")


def _reset_signals() -> None:
    # Ignored and blocked signals would outlive exec, and make results depend on how ohx was started.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _raise(limit: int, least: int) -> None:
    soft, hard = resource.getrlimit(limit)
    if soft != resource.RLIM_INFINITY and soft < least:
        wanted = resource.RLIM_INFINITY if least == sys.maxsize else least
        resource.setrlimit(limit, (wanted if hard == resource.RLIM_INFINITY else min(least, hard), hard))


def _lower(limit: int, value: int) -> None:
    hard = resource.getrlimit(limit)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(limit, (value, value))


def _say(descriptor: int, message: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.write(descriptor, message.replace("\n", " ").encode(errors="replace") + b"\n")
    except OSError:
        pass  # ohx has gone
