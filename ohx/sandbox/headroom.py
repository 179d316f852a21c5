"""The caller's resource limits (`ulimit`), which a job inherits.

The keeper raises a low soft limit. Nothing may raise a hard one, so a failure under it says nothing about
the change.
"""

import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

from ohx.core.errors import MachineExhausted
from ohx.sandbox.interface import Limits

OPEN_FILES, _AMPLE_SECONDS = 1024, 3600
REMEDY = "Run ohx from a shell or a service that has no such limit."
_NAMES = {
    resource.RLIMIT_FSIZE: "file size (`ulimit -f`) is {:,} bytes",
    resource.RLIMIT_NOFILE: "open files (`ulimit -n`) is {:,}",
    resource.RLIMIT_NPROC: "processes (`ulimit -u`) is {:,}",
    resource.RLIMIT_STACK: "the stack (`ulimit -s`) is {:,} bytes",
    resource.RLIMIT_AS: "address space (`ulimit -v`) is {:,} bytes",
    resource.RLIMIT_DATA: "data (`ulimit -d`) is {:,} bytes",
    resource.RLIMIT_CPU: "processor time (`ulimit -t`) is {:,} s",
}


def wanted(limits: Limits) -> dict[int, int]:
    """What a job may count on: ohx's own limits, and otherwise those of an ordinary login."""
    return dict.fromkeys(_NAMES, sys.maxsize) | {
        resource.RLIMIT_FSIZE: limits.file_bytes,
        resource.RLIMIT_NOFILE: OPEN_FILES,
        resource.RLIMIT_NPROC: min(limits.processes, Limits().processes),
        resource.RLIMIT_STACK: 8_000_000,
    }


def shortage(limits: Limits, *, soft: bool = False) -> str:
    """A sentence for each hard limit that is too low, or nothing. Soft limits bind only ohx itself."""
    said = []
    # A limit that leaves as much as ohx's own would is no excuse for a failure.
    enough = wanted(limits) | dict.fromkeys((resource.RLIMIT_AS, resource.RLIMIT_DATA), limits.memory_bytes)
    enough[resource.RLIMIT_CPU] = int(min(limits.seconds, _AMPLE_SECONDS))
    for kind, least in enough.items():
        value = resource.getrlimit(kind)[0 if soft else 1]
        if value != resource.RLIM_INFINITY and value < least:
            said.append(f"The limit on {_NAMES[kind].format(value)}.")
    return " ".join(said)


def require_headroom(limits: Limits) -> None:
    """Call this when a run has failed, before the failure is believed."""
    if short := shortage(limits):
        cause = f"A run failed under a limit that ohx inherited, which may be why. {short}"
        raise MachineExhausted("inherited-limit", cause, REMEDY)


def has_a_cut_file(limits: Limits, *folders: Path) -> bool:
    """Python ignores a failed write of bytecode, and what is left of that file must not reach the cache."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    if limit == resource.RLIM_INFINITY or limit >= limits.file_bytes:
        return False
    pending = list(map(str, folders))
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.stat(follow_symlinks=False).st_size == limit:
                    return True
    return False
