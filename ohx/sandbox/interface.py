"""What every sandbox backend offers."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from ohx.core.commands import TimeLimits
from ohx.core.ledger import Ledger

MIB = 1024 * 1024
EVENTS_VARIABLE = "OHX_EVENTS_FD"
SANDBOX_NAMES = ("auto", "bubblewrap", "landlock", "seatbelt", "none")

# Receives each line that the job writes to its events pipe. Returning False ends the job.
Listener = Callable[[bytes], bool]
Ending = Literal["exited", "stopped", "timeout", "silence", "memory", "processes", "output", "events"]


class Limits(Struct, frozen=True):
    seconds: float = 3600
    silent_seconds: float = 600  # without a line on the events pipe
    memory_bytes: int = 4096 * MIB
    processes: int = 512
    file_bytes: int = 2048 * MIB
    output_bytes: int = 1024 * MIB  # standard output and error together
    event_bytes: int = 512 * MIB
    event_line_bytes: int = 16 * MIB


class Job(Struct, frozen=True):
    argv: tuple[str, ...]
    folder: Path  # the only writable place; it is at the same path inside
    tree: Path  # a folder inside `folder`
    repository: Path  # where the tree stands in for the real one, if the backend can do that
    cwd: str = ""  # relative to the tree
    variables: Mapping[str, str] = {}  # added to the sandbox's own HOME, TMPDIR, PATH, LANG...
    readable: tuple[Path, ...] = ()  # besides the system's folders; may lie inside `repository`
    hidden: tuple[Path, ...] = ()  # never visible, even below a readable folder
    limits: Limits = Limits()
    services: "Services | None" = None  # only under bubblewrap
    stopped: Callable[[], bool] = lambda: False  # asked every few milliseconds
    later_limits: Callable[[], TimeLimits | None] = lambda: None  # likewise, in place of those in `limits`
    # For the ledger.
    ledger: bool = True
    quiet: tuple[Path, ...] = ()  # readable paths whose reads are no attempts
    secret: tuple[Path, ...] = ()  # hidden paths that no honest job asks for
    canaries: tuple[Path | str, ...] = ()  # paths, or "host:port"
    links: bool = True  # whether the tree may hold symbolic links
    # For an agent.
    journal: bool = False  # the ledger keeps each command, and the time of each entry
    watched: tuple[Path, ...] = ()  # files in `folder`; the journal says which commands opened one
    writable: tuple[Path, ...] = ()  # besides `folder`
    closed: tuple[Path, ...] = ()  # as the job sees them: the supervisor refuses to let these change
    mounts: tuple["Mount", ...] = ()  # laid over the tree, by a backend that puts it at the repository's path
    home: Path | None = None  # inside `folder`; by default each start has a new one
    streams: tuple[int, ...] = ()  # descriptors for standard input, output and error
    gateway: "Gateway | None" = None
    interruptible: bool = False  # Ctrl-C ends it as "stopped", so that its ledger is kept


class Mount(Struct, frozen=True):
    source: Path
    target: Path
    writable: bool = False


class Step(Struct, frozen=True, kw_only=True):
    """One command that starts a service, or fills it with data."""

    label: str
    argv: tuple[str, ...]
    variables: Mapping[str, str] = {}  # on top of the job's
    after: tuple[str, ...] = ()  # the labels of the steps that must be done first
    # It is done once it has exited, or printed the text, or its port answers. With none of these, at once.
    finishes: bool = False
    ready_text: str = ""  # in lower case
    port: int | None = None
    data: str | None = None  # a folder that is made anew for each start
    prepared: str | None = None  # what that folder is a copy of
    sockets: tuple[str, ...] = ()
    is_server: bool = False  # the machine's own: it sees none of the project, and is in no ledger
    remedy: str = ""  # should a server fail


class Services(Struct, frozen=True):
    steps: tuple[Step, ...]
    cwd: str = ""  # relative to the tree
    links: Mapping[str, str] = {}  # symbolic links that the sandbox gets, each with its target


class Gateway(Struct, frozen=True):
    """The keeper opens a listener where the job can reach it, and sends it here."""

    channel: int  # a unix socket
    variables: tuple[str, ...]  # each is set to `address`, a colon and the port
    address: str


class Outcome(Struct, frozen=True):
    ending: Ending
    status: int | None  # the exit status, negative for a signal; None if ohx ended the job
    output: bytes  # the last 64 KiB of standard output and error
    guarantees: tuple[str, ...]  # what the canaries proved for this start
    gaps: tuple[str, ...] = ()  # in words, what this backend cannot promise on this machine
    ledger: Ledger = Ledger()


class Sandbox(Protocol):
    @property
    def name(self) -> str: ...

    def place(self, tree: Path, repository: Path) -> Path:
        """The path at which a job sees its tree."""

    def run(self, job: Job, listener: Listener) -> Outcome:
        """Run the job to its end and leave nothing alive.

        Raises `Untrusted`, before any of the job has run, if the sandbox did not start or a canary failed.
        Raises it afterwards if the sandbox was lost, or its disk is full.
        """
