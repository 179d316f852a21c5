"""How a program tells the lab what to start, and reads what comes out."""

import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from ohx.core.dependencies import Provision
from ohx.core.results import Result, Session
from ohx.core.services import Service
from ohx.core.toolchains import Need
from ohx.core.tree import Tree


class Place(Struct, frozen=True):
    """Where one run takes place."""

    folder: str  # a scratch folder, at the same path inside the sandbox and outside it
    top: str  # of the tree, as the job sees it
    hash_seed: int
    built: Tree = {}  # what the `build` setting made of the side that runs
    provision: Provision | None = None  # None for the environment as it was locked
    needs: tuple[Need, ...] = ()  # those of all the suites, for a command that may be in any language


class Ending(Struct, frozen=True):
    """How a job ended."""

    status: int | None  # negative for a signal; None if ohx ended the job
    limit: str | None = None  # the limit that ended it, in words
    output: bytes = b""  # the end of what it printed

    @property
    def cause(self) -> str:
        """For a job that ended before its work was done."""
        if self.limit:
            return self.limit
        if self.status is None:
            return "ohx stopped the run"
        if self.status < 0:
            return f"the process was killed: {signal.strsignal(-self.status)}"
        return f"the process exited with status {self.status} before the run was complete"

    @property
    def last_lines(self) -> str:
        return "\n".join(self.output.decode(errors="replace").strip().splitlines()[-12:])[-2000:]


class Reading(Struct, frozen=True):
    sessions: Sequence[Session]
    observed: object = None
    output: bytes | None = None  # if the program sent it elsewhere than to the sandbox


class EventReader(Protocol):
    """Reads one run. All that it is given is untrusted."""

    def feed(self, line: bytes) -> bool:
        """Take a line from the job's events pipe. False ends the job."""
        return True

    def progress(self) -> tuple[Sequence[Result], int]:
        """The results so far, and how many there will be."""
        return (), 0

    def close(self, ending: Ending) -> Reading:
        """The job has ended, and its folder is still there."""


class Unread(EventReader):
    """For a job of which only the exit status and the output matter."""

    def close(self, ending: Ending) -> Reading:
        return Reading([Session(())])


class TimeLimits(Struct, frozen=True):
    whole: float
    silence: float  # the longest wait for an event


class Bytecode(Struct, frozen=True):
    """Lets a Python job start from the bytecode that the baseline compiled."""

    label: str  # names this version of the job's own modules
    recompiled: frozenset[str] | None = frozenset()  # files of the tree that may not use it; None for all
    # For a baseline: a command that compiles the runner, with none of the project's code.
    warm_up: Callable[[Place], "Command"] | None = None


class Command(Struct, frozen=True, kw_only=True):
    tree: Tree
    argv: tuple[str, ...]
    folder: str | None = None  # in which it starts, if not in the project's
    needs: tuple[Need, ...] = ()  # the lab puts their programs on PATH, and their packages in place
    services: Mapping[str, Service] = {}  # started beside it, with fresh data
    import_roots: tuple[str, ...] = ()  # the folders of the tree from which its services import
    reader: EventReader
    limits: TimeLimits
    files: Mapping[str, bytes] = {}  # written into `Place.folder`, beside the tree
    variables: Mapping[str, str] = {}
    watched: bool = True  # the sandbox keeps a ledger, and what the job attempts is the code's own doing
    guarded: tuple[str, ...] = ()  # files of the tree that nothing should write to
    bytecode: Bytecode | None = None
