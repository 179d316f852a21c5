"""The Landlock backend: nothing to install and no namespaces. A seccomp supervisor closes the rest."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ohx.core.errors import Untrusted
from ohx.sandbox.inside import network, ruleset, syscalls
from ohx.sandbox.interface import Job, Listener, Outcome
from ohx.sandbox.launch import Start, launch
from ohx.sandbox.view import Access, access_rules, real

REMEDY = (
    "Landlock needs Linux 5.13 or later on x86_64 or aarch64, `landlock` in /sys/kernel/security/lsm, "
    "kernel.yama.ptrace_scope below 2, and no other seccomp supervisor around ohx. "
    "In Docker it needs version 23 or later."
)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx")
_SHARED_MEMORY = real("/dev/shm")


class Landlock:
    name = "landlock"

    def __init__(self, newest_abi: int | None = None) -> None:
        """`newest_abi` makes the backend behave as it would on an older kernel."""
        if not syscalls.SUPPORTED:
            raise Untrusted("sandbox-missing", f"ohx has no seccomp filter for {syscalls.MACHINE}.", REMEDY)
        try:
            abi = ruleset.kernel_abi()
        except OSError as error:
            raise Untrusted(
                "sandbox-missing", f"Landlock is not available: {error.strerror}.", REMEDY
            ) from error
        self._abi = min(abi, newest_abi or abi)
        self._borrow = _can_borrow()

    def place(self, tree: Path, repository: Path) -> Path:
        return real(tree)

    def run(self, job: Job, listener: Listener) -> Outcome:
        return launch(job, listener, self._arrange, REMEDY)

    def _arrange(self, job: Job, scratch: Path) -> Start:
        folder = real(job.folder)
        rules: dict[Path, Access] = {**access_rules(job), scratch: "write", Path("/proc"): "read"}
        inside = {path: access for path, access in rules.items() if folder in path.parents}
        if "hidden" in inside.values():
            cause = f"Landlock cannot hide a path inside the run's own folder, {folder}."
            raise Untrusted("sandbox-path", cause, "Point TMPDIR elsewhere, or use `--sandbox bubblewrap`.")
        grants = [*_grants(rules), *((real(f"/dev/{name}"), "device") for name in _DEVICES)]
        gaps = list(self._gaps())
        # Rights only add up, so granting /dev/shm would open whatever of ours lies in it.
        if not any(path.is_relative_to(_SHARED_MEMORY) for path in rules):
            grants.append((_SHARED_MEMORY, "semaphores"))
            gaps.append("/dev/shm is shared: the tests can add files, and open the caller's by name.")
        if "read" in inside.values():
            gaps.append("Everything inside the run's own folder is writable.")
        orders = {
            "abi": self._abi,
            "borrow": self._borrow,
            "grants": [(os.fsencode(path), kind) for path, kind in grants],
            "writable": [os.fsencode(real(path)) for path in (scratch, folder, *job.writable)],
        }
        return Start(real(job.tree), scratch / "tmp", plan={"landlock": orders}, gaps=tuple(gaps))

    def _gaps(self) -> Iterator[str]:
        yield "The tests can see whether a hidden path exists, its size and times, and other command lines."
        yield "The tests share the machine's loopback ports: local programs can connect to their servers."
        if not self._borrow or self._abi < 4:
            yield "Code that races the check on a TCP connection could reach a local listener outside."
        if self._abi < 9:
            yield "Code that races the check on a unix socket could reach one outside (before ABI 9)."
        if self._abi < 2:
            yield "Renaming or linking a file into another folder fails (Landlock before ABI 2)."


def _can_borrow() -> bool:
    try:
        with open(os.devnull, "rb") as file:
            os.close(network.borrow(os.getpid(), file.fileno()))
    except OSError:
        return False
    return True


def _grants(rules: Mapping[Path, Access]) -> Iterator[tuple[Path, str]]:
    holes = [path for path, access in rules.items() if access in ("hidden", "private")]
    around_holes = {parent for hole in holes for parent in hole.parents}
    # The right to list a folder reaches all the folders below it.
    unlistable = {
        parent for hole in holes if rules[hole] == "hidden" and os.path.isdir(hole) for parent in hole.parents
    }

    def around(path: Path) -> Iterator[tuple[Path, str]]:
        """Landlock cannot take a right away, so a folder with a hole is granted entry by entry."""
        if path not in around_holes:
            yield path, "read"
            return
        with suppress(OSError), os.scandir(path) as entries:
            if path not in unlistable:
                yield path, "list"
            for entry in entries:
                if not entry.is_symlink() and (child := path / entry.name) not in rules:
                    yield from around(child)

    for path, access in rules.items():
        if access == "write":
            yield path, "write"
        elif access == "read":
            yield from around(path)
