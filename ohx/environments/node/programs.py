"""Find Node and its package managers on this machine, and start them away from the project."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ohx.core.errors import SetupError

_LONGEST_SECONDS = 1800


def unavailable(cause: str) -> SetupError:
    return SetupError("toolchain-unavailable", cause, "Install what is missing, and try again.")


def run(program: str, arguments: Sequence[str], folder: Path, repository: Path) -> str:
    """Return what it printed. Nothing on PATH counts that the author of a change could have committed."""
    folders = [
        each
        for each in os.get_exec_path()
        if os.path.isabs(each) and not Path(each).resolve().is_relative_to(repository.resolve())
    ]
    found = shutil.which(program, path=os.pathsep.join(folders))
    if found is None or Path(found).resolve().is_relative_to(repository.resolve()):
        raise unavailable(f"`{program}` is not on PATH, outside the repository.")
    variables = {key: value for key, value in os.environ.items() if key not in ("NODE_OPTIONS", "NODE_ENV")}
    try:
        done = subprocess.run(
            [found, *arguments],
            cwd=folder,
            env={**variables, "PATH": os.pathsep.join(folders), "CI": "1", "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            umask=0o022,
            timeout=_LONGEST_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise unavailable(f"`{program}` could not be run: {error}.") from error
    if done.returncode:
        lines = (line.removeprefix("npm error").strip() for line in (done.stderr + done.stdout).splitlines())
        said = " ".join([line for line in lines if line and "warn" not in line[:10].lower()][:4])
        raise unavailable(f"`{program} {arguments[0]}` failed: {said[:500]}")
    return done.stdout.strip()


def find_node(repository: Path) -> tuple[Path, str]:
    """The program itself, behind any shim, and its version."""
    said = run("node", ["-p", "process.versions.node + ' ' + process.execPath"], Path("/"), repository)
    version, _, path = said.partition(" ")
    return Path(path).resolve(), version
