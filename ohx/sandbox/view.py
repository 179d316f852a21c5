"""What a job may see of the file system, whichever backend enforces it."""

import os
import pwd
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

from ohx.core.errors import Untrusted
from ohx.sandbox.interface import Job

# "private" is hidden too, but its name is no secret.
Access = Literal["read", "write", "hidden", "private"]
SYSTEM = tuple(
    Path(name)
    for name in (
        *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/nix/store"),
        *("/sys/devices/system/cpu", "/var/cache/fontconfig"),
    )
)
INTERPRETER = Path(os.path.realpath(getattr(sys, "_base_executable", sys.executable)))


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def readable_paths(job: Job) -> list[Path]:
    launcher = (INTERPRETER, *(Path(sys.base_prefix, lib) for lib in ("lib", sys.platlibdir)))
    return [path.absolute() for path in (*SYSTEM, *launcher, *job.readable) if os.path.exists(path)]


def access_rules(job: Job) -> dict[Path, Access]:
    """Real paths, parents first. The nearest rule at or above a path decides; with none it is hidden."""
    for path in (job.tree, *job.readable):
        if path.is_relative_to(job.folder):
            require_no_links(job.folder, path)
    rules: dict[Path, Access] = {real(path): "read" for path in readable_paths(job)}
    rules |= {path: "private" for path in _private_settings() if path not in rules and os.path.exists(path)}
    rules |= {real(path): "hidden" for path in (*homes(), *job.hidden, job.repository)}
    rules |= {real(path): "write" for path in (*job.writable, job.folder)}
    return dict(sorted(rules.items()))


def rule_above(path: Path, rules: Mapping[Path, Access]) -> Path | None:
    return next((parent for parent in path.parents if parent in rules), None)


def require_no_links(top: Path, path: Path) -> None:
    """A job, or the candidate, may have put a link where ohx is about to grant access."""
    if real(path) != real(top) / path.relative_to(top):
        raise Untrusted(
            "sandbox-path",
            f"{path.relative_to(top)} in the run's files passes through a symbolic link, "
            "where the sandbox needs a real folder.",
            "Remove that link from the change, or stop the tests from making it.",
        )


def links_along(path: Path) -> Iterator[Path]:
    """Each symbolic link that is followed on the way to an existing path."""
    for step in (*reversed(path.parents), path):
        if step.is_symlink():
            link = real(step.parent) / step.name
            yield link
            yield from links_along(link.parent / link.readlink())


def homes() -> set[Path]:
    homes = {os.environ.get("HOME", "")}
    with suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    # Service accounts have homes such as / and /usr/sbin, which are nobody's own.
    shared = {Path("/"), *map(real, SYSTEM), Path("/usr/bin"), Path("/usr/sbin")}
    return {real(home) for home in homes if os.path.isabs(home)} - shared


@cache
def _private_settings(folder: str = "/etc") -> tuple[Path, ...]:
    """What the caller can read in /etc but others cannot: for root, password hashes and host keys."""
    found: list[Path] = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_symlink():
                    continue
                if entry.stat().st_mode & stat.S_IROTH:
                    found += _private_settings(entry.path) if entry.is_dir() else ()
                elif os.access(entry.path, os.R_OK):
                    found.append(real(entry.path))
    return tuple(found)
