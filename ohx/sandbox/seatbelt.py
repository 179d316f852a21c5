"""The Seatbelt backend, for macOS: the job runs under sandbox-exec, and its keeper outside."""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path

from ohx.core.errors import Untrusted
from ohx.sandbox.interface import Job, Listener, Outcome
from ohx.sandbox.launch import CANARY, LAUNCHER, Start, inside_command, launch
from ohx.sandbox.profile import profile_for
from ohx.sandbox.view import Access, access_rules, real

PROGRAM = "/usr/bin/sandbox-exec"
REMEDY = (
    "Seatbelt needs /usr/bin/sandbox-exec, a user other than root, and no other sandbox around ohx, "
    "such as a coding agent's. Otherwise run ohx in a Linux container."
)
# Not /System itself, below which the whole data volume is mounted.
_SYSTEM = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple"),
    *("/Library/Developer/CommandLineTools", "/Applications/Xcode.app"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select"),
    *(f"/opt/homebrew/{name}" for name in ("bin", "lib", "opt", "share", "Cellar", "etc/openssl@3")),
    *(f"/opt/local/{name}" for name in ("bin", "lib", "libexec", "share")),
)
_GAPS = (
    "The Seatbelt backend has not yet been run on a Mac by ohx's authors; its canaries held here.",
    "The tests cannot use TCP or UDP at all, not even for their own servers.",
    "The tests can see whether a hidden path exists, and its size and times.",
    "Named semaphores and Python's shared memory are shared with the machine.",
    "Everything inside the run's own folder is writable.",
)


class Seatbelt:
    name = "seatbelt"

    def __init__(self) -> None:
        if not os.access(PROGRAM, os.X_OK):
            raise Untrusted("sandbox-missing", f"{PROGRAM} is not installed.", REMEDY)

    def place(self, tree: Path, repository: Path) -> Path:
        return real(tree)

    def run(self, job: Job, listener: Listener) -> Outcome:
        return launch(job, listener, _arrange, REMEDY)


def _arrange(job: Job, scratch: Path) -> Start:
    # Only this job may read the badge but not the canary beside it: that is how the keeper finds its processes.
    badge = scratch.parent / "badge"
    badge.touch()
    framework = [Path(sys.base_prefix, name) for name in ("Python", "Python3", "Resources")]
    system = [real(path) for path in (*map(Path, _SYSTEM), *framework, LAUNCHER) if os.path.exists(path)]
    wanted: dict[Path, Access] = {**dict.fromkeys(system, "read"), **access_rules(job), scratch: "write"}
    rules = {_as_on_disk(path): access for path, access in wanted.items()}
    folder = _as_on_disk(real(job.folder))
    if any(folder in path.parents for path, access in rules.items() if access == "hidden"):
        cause = f"Seatbelt cannot hide a path inside the run's own folder, {folder}."
        raise Untrusted("sandbox-path", cause, "Point TMPDIR elsewhere.")
    profile = profile_for(rules, map(_as_on_disk, (badge, LAUNCHER.parent)))
    command = (PROGRAM, *profile.arguments(), *inside_command(LAUNCHER, "resume"))
    orders = {
        "command": [os.fsencode(word) for word in command],
        "badge": os.fsencode(badge),
        "secret": os.fsencode(scratch.parent / CANARY),
    }
    return Start(real(job.tree), scratch / "tmp", plan={"seatbelt": orders}, gaps=_GAPS)


def _as_on_disk(path: Path) -> Path:
    """Seatbelt compares the kernel's spelling of a path, which may differ in case or by a firmlink."""
    if (get_path := getattr(fcntl, "F_GETPATH", None)) is not None:
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                spelt: bytes = fcntl.fcntl(descriptor, get_path, bytes(1024))
                return Path(os.fsdecode(spelt.partition(b"\0")[0]))
            finally:
                os.close(descriptor)
    return path
