"""What all backends share: scratch folders, canaries, and the life of the keeper process."""

import fcntl
import marshal
import os
import pwd
import resource
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.errors import SandboxNotStarted, Untrusted
from ohx.sandbox import headroom
from ohx.sandbox.folder import require_room, run_folder
from ohx.sandbox.interface import EVENTS_VARIABLE, Ending, Job, Listener, Outcome
from ohx.sandbox.ledger import Keeping
from ohx.sandbox.view import INTERPRETER
from ohx.sandbox.watch import Watch

LAUNCHER = Path(__file__).resolve().parent / "inside"
CANARY = "canary"
PLAIN_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
GUARANTEES = (
    "no-outside-reads",
    "no-outside-writes",
    "no-network",
    "no-outside-sockets",
    "no-outside-signals",
    "no-privileges",
)
_BOOT = "import sys; sys.path.append(sys.argv[1]); from inside import keeper; keeper.{}()"
_GRACE_SECONDS = 30


class Start(Struct, frozen=True):
    """How a backend starts one job."""

    tree: Path  # as the job sees it, like the next two
    tmp: Path
    launcher: Path | None = None  # if not at its own path
    wrapper: tuple[str, ...] = ()  # the command that the keeper runs under
    plan: Mapping[str, object] = {}  # further orders for the keeper
    services: Mapping[str, Any] | None = None  # the orders for them
    inherited: Mapping[str, str] = {}
    confined: bool = True
    gaps: tuple[str, ...] = ()


def launch(job: Job, listener: Listener, arrange: Callable[[Job, Path], Start], remedy: str) -> Outcome:
    """`arrange` is given a fresh scratch folder that holds `home` and `tmp`."""
    with ExitStack() as stack:
        scratch = stack.enter_context(run_folder())
        try:
            (scratch / "home").mkdir()
            (scratch / "tmp").mkdir()
            start = arrange(job, scratch)
            keeping = Keeping(job, scratch, start.tree, start.tmp, scratch.parent / CANARY)
            entries = stack.enter_context(tempfile.TemporaryFile(dir=scratch.parent))
            orders = (
                keeping.orders(entries)
                if job.ledger and start.confined and "seatbelt" not in start.plan
                else None
            )
            if job.services:
                from ohx.sandbox.services.orders import failure_in, service_orders

                report = stack.enter_context(tempfile.TemporaryFile(dir=scratch.parent))
                start = replace(start, services=service_orders(job, job.services, start.tree, report))
            keeper, control, output, events = _start_keeper(job, start, scratch, stack, orders)
        except OSError as error:
            require_room(scratch)
            raise _not_started(job, str(error), remedy) from error
        watch = Watch(job.limits, listener, job.stopped, job.later_limits)
        try:
            ending = watch.follow(output, events, control.fileno())
        except KeyboardInterrupt:
            if not job.interruptible:
                raise
            ending = "stopped"
        finally:
            _end(keeper, control)
        with suppress(OSError):  # a limit may have ended the job before its start was read
            watch.take_message(control.recv(4096, socket.MSG_DONTWAIT))
        require_room(scratch)
        outcome = _outcome(job, watch, ending, start, remedy)
        # An agent's failure is no verdict on anything, and its work must be saved.
        if not job.interruptible and (
            _failed(outcome) or headroom.has_a_cut_file(job.limits, job.folder, scratch)
        ):
            headroom.require_headroom(job.limits)
        failure = failure_in(report, job.services) if job.services else None
        ledger = keeping.read(entries, _why_no_ledger(job, start))
        return replace(outcome, ledger=replace(ledger, failed_service=failure))


def _failed(outcome: Outcome) -> bool:
    return outcome.status != 0 and outcome.ending != "stopped"


def _why_no_ledger(job: Job, start: Start) -> str:
    if not start.confined or sys.platform != "linux":
        return "this backend cannot keep one"
    if not job.ledger:
        return "none was asked for"
    return "seccomp cannot supervise here, as when ohx itself runs under a supervisor"


def _start_keeper(
    job: Job, start: Start, scratch: Path, stack: ExitStack, ledger: Mapping[str, Any] | None
) -> tuple["subprocess.Popen[bytes]", socket.socket, int, int]:
    with ExitStack() as handed_over:

        def pipe() -> tuple[int, int]:
            reader, writer = os.pipe()
            stack.callback(os.close, reader)
            handed_over.callback(os.close, writer)
            return reader, writer

        output, output_writer = pipe()
        events, events_writer = pipe()
        with suppress(OSError, AttributeError):  # Linux only. Events are read in batches.
            fcntl.fcntl(events, fcntl.F_SETPIPE_SZ, 1024 * 1024)
        control, keepers_end = socket.socketpair()
        stack.enter_context(control)
        handed_over.enter_context(keepers_end)
        own = {"HOME": str(job.home or scratch / "home"), "TMPDIR": str(start.tmp), "PATH": PLAIN_PATH}
        own |= {"LANG": "C.UTF-8", "USER": _user()}
        variables = {**own, **start.inherited, **job.variables, EVENTS_VARIABLE: str(events_writer)}
        gateway = job.gateway
        more = [*job.streams, *([ledger["file"]] if ledger else []), *([gateway.channel] if gateway else [])]
        more += [start.services["report"]] if start.services else []
        plan = {
            "argv": [os.fsencode(word) for word in job.argv],
            "cwd": os.fsencode(start.tree / job.cwd),
            "variables": {os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
            "control": keepers_end.fileno(),
            "canaries": _plant_canaries(scratch.parent, stack) if start.confined else None,
            "processes": job.limits.processes,
            "memory_bytes": job.limits.memory_bytes,
            "file_bytes": job.limits.file_bytes,
            "headroom": headroom.wanted(job.limits),
            "ledger": ledger,
            "services": start.services,
            "streams": list(job.streams),
            "gateway": gateway
            and (gateway.channel, [*map(os.fsencode, gateway.variables)], os.fsencode(gateway.address)),
            **start.plan,
        }
        file = handed_over.enter_context(tempfile.TemporaryFile(dir=scratch.parent))
        file.write(marshal.dumps(plan, 4))
        file.seek(0)
        _compile_the_keeper()
        python = inside_command(start.launcher or LAUNCHER, "main")
        keeper = subprocess.Popen(
            (*start.wrapper, *python, str(file.fileno())),
            stdin=subprocess.DEVNULL,
            stdout=output_writer,
            stderr=output_writer,
            pass_fds=(file.fileno(), events_writer, keepers_end.fileno(), *more),
            cwd="/",
            env=_loader_variables(),
            start_new_session=True,
        )
        stack.callback(_end, keeper, control)  # The job must have gone before its folders are removed.
    return keeper, control, output, events


@cache
def _compile_the_keeper() -> None:
    """The sandbox cannot write its bytecode, and would compile it at every start."""
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        return  # Python would keep a file that was cut short.
    cached = LAUNCHER / "__pycache__"
    for source in LAUNCHER.glob("*.py"):
        compiled = cached / f"{source.stem}.{sys.implementation.cache_tag}.pyc"
        if not compiled.exists() or compiled.stat().st_mtime <= source.stat().st_mtime:
            import py_compile

            with suppress(OSError):
                py_compile.compile(str(source), str(compiled))


def inside_command(launcher: Path, function: str) -> tuple[str, ...]:
    """Calls a function of the keeper, once the plan's descriptor is added."""
    return (str(INTERPRETER), "-I", "-S", "-Xutf8", "-c", _BOOT.format(function), str(launcher.parent))


def _loader_variables() -> dict[str, str]:
    """The keeper gets none of the caller's variables, but some builds of Python cannot find libpython."""
    library = INTERPRETER.parent.parent / "lib"
    needed = str(library) in map(os.path.realpath, os.environ.get("LD_LIBRARY_PATH", "/").split(":"))
    return {"LD_LIBRARY_PATH": str(library)} if needed else {}


def _plant_canaries(folder: Path, stack: ExitStack) -> dict[str, object]:
    secret = folder / CANARY
    secret.write_text("No job may read or write this.\n")
    tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    unix = stack.enter_context(socket.socket(socket.AF_UNIX))
    address = str(folder / "s")
    if len(os.fsencode(address)) > 100:  # too long for a socket's address
        address = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")) + "/s"
    unix.bind(address)
    unix.listen()
    port = tcp.getsockname()[1]
    return {"secret": str(secret), "port": port, "unix_socket": address, "verifier": os.getpid()}


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return "ohx"


def _end(keeper: "subprocess.Popen[bytes]", control: socket.socket) -> None:
    with suppress(OSError):
        control.shutdown(socket.SHUT_WR)  # asks the keeper to end the job
    try:
        keeper.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        keeper.kill()
        keeper.wait()


def _outcome(job: Job, watch: Watch, ending: Ending | None, start: Start, remedy: str) -> Outcome:
    first, _, last = watch.messages.decode(errors="replace").strip().partition("\n")
    said = watch.tail.decode(errors="replace").strip()[-500:]
    if first != "ready" and not (ending == "stopped" and not first):
        why = first.removeprefix("refused ") if first.startswith("refused ") else said
        raise _not_started(job, why or f"it did not report ({first or ending or 'no reason given'})", remedy)
    status = None
    if ending is None:
        if last.startswith("exited "):
            ending, status = "exited", int(last.split()[1])
        elif last in ("memory", "processes"):
            ending = "memory" if last == "memory" else "processes"
        else:
            headroom.require_headroom(job.limits)
            cause = f"The sandbox ended before the run did. Its last output: {said}"
            raise Untrusted("sandbox-lost", cause, "Check that the machine has free memory, and run again.")
    return Outcome(ending, status, watch.tail, GUARANTEES if start.confined else (), start.gaps)


def _not_started(job: Job, why: str, remedy: str) -> Untrusted:
    cause = f"The sandbox did not start: {why.rstrip('.')}."
    if short := headroom.shortage(job.limits, soft=True):
        cause, remedy = f"{cause} {short}", f"{headroom.REMEDY} Otherwise: {remedy}"
    return SandboxNotStarted("sandbox-not-started", cause, remedy)
