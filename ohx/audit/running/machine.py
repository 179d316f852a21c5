"""Run a command in the sandbox, with the folders of a scratch root at the task's own paths."""

import functools
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from ohx.audit.quotes import quoted
from ohx.audit.running import disk, toolkit
from ohx.core.paths import is_below, join
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Job, Limits, Mount, Outcome, Sandbox
from ohx.sandbox.view import INTERPRETER, SYSTEM, real

_RESERVED = (*map(str, SYSTEM), "/proc", "/sys", "/dev", "/.ohx", toolkit.KIT)
_OPEN_IN_SYSTEM = ("/usr/local/bin", "/usr/local/share", "/usr/local/src", "/usr/src")
# The most telling come first. pytest starts an error's own words with `E`, and ends on its place alone.
_SIGNS_OF_A_CAUSE = (
    "No module named|not found|there is no network|No matching distribution",
    r"^E\s.*Error\b",
    r"Error\b|No such file|Read-only",
    "",
)
_SECRET = re.compile("key|token|secret|passw|credential", re.IGNORECASE)


class TaskMachine(Struct, frozen=True):
    sandbox: Sandbox
    kit: tuple[Mount, ...]
    task: Path

    def run(
        self, root: Path, argv: Sequence[str], cwd: str, variables: Mapping[str, str], seconds: float
    ) -> Outcome:
        mapped = list(mapped_paths(root))
        covered = any(is_below(str(self.task), path) for path in mapped)
        path = toolkit.on_path(variables.get("PATH", ""))
        # The root is not in the job's own folder, so a job cannot swap what the next one mounts for a link.
        with run_folder() as folder:
            (folder / "tree").mkdir()
            job = Job(
                argv=("/bin/sh", "-c", 'umask 022 && cd "$0" && exec "$@"', cwd, *argv),
                folder=folder,
                tree=folder / "tree",  # It stays empty: the task's files are all in the mounts.
                repository=folder.parent / "repository",
                cwd="/",
                variables={"TMPDIR": "/tmp", "PYTHONHASHSEED": "0", **variables, "PATH": path},
                hidden=() if covered else (self.task,),
                limits=Limits(seconds, seconds),
                ledger=False,
                mounts=(*(Mount(disk.at(root, path), Path(path), True) for path in mapped), *self.kit),
            )
            return self.sandbox.run(job, lambda line: True)


def is_mappable(path: str) -> bool:
    """The sandbox's launcher starts before the job is confined, so a job must write nothing that it loads."""

    def touches(others: Sequence[str]) -> bool:
        return any(is_below(path, other) or is_below(other, path) for other in others)

    if path == "/" or touches(_launchers_paths()):
        return False
    return any(is_below(path, folder) for folder in _OPEN_IN_SYSTEM) or not touches(_RESERVED)


def last_words(outcome: Outcome, variables: Mapping[str, str]) -> str:
    """The line of the output that most likely says what went wrong."""
    if outcome.ending != "exited":
        return f"it reached the sandbox's limit ({outcome.ending})"
    lines = [line.strip() for line in outcome.output.decode(errors="replace").splitlines() if line.strip()]
    for sign in _SIGNS_OF_A_CAUSE:
        if found := [line for line in lines if re.search(sign, line)]:
            line = found[-1]
            for name, value in variables.items():
                line = line.replace(value, "[hidden]") if value and _SECRET.search(name) else line
            # Half a credential would not be recognised, so no word is cut.
            return quoted((line if len(line) <= 200 else line[:201].rpartition(" ")[0]).rstrip("."))
    return f"it printed nothing, and exited with {outcome.status}"


def mapped_paths(root: Path, folder: str = "/") -> Iterator[str]:
    for child in sorted(disk.at(root, folder).iterdir()):
        path = join(folder, child.name)
        if is_mappable(path) and not child.is_symlink():
            yield path
        elif disk.is_folder(child):
            yield from mapped_paths(root, path)


@functools.cache
def _launchers_paths() -> tuple[str, ...]:
    prefixes = {Path(sys.base_prefix), real(sys.base_prefix), INTERPRETER.parent.parent}
    # The loader also searches the folders that Python was linked against, whether or not they exist here.
    linked = " ".join(str(value) for value in sysconfig.get_config_vars("LIBDIR", "LDFLAGS"))
    searched = map(join, re.findall(r"(?:^|[ ,=:])(/[^\s,:]+)", linked))
    paths = {str(INTERPRETER.parent), *map(str, prefixes), *searched}
    return tuple(paths - {"/", "/usr", "/usr/local"})
