"""Scratch projects, and what a command costs. Linux only."""

import os
import platform
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

# The kernel's figure for a child is the largest of all its descendants, pytest among them.
_OHX_WITH_ITS_OWN_PEAK = """
import atexit, sys
from ohx.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr))
main()
"""


class Cost(NamedTuple):
    wall: float
    cpu: float  # of every process, those in the sandbox too
    stdout: str
    stderr: str

    @property
    def megabytes(self) -> float:
        """The verifier's own peak."""
        return int(self.stderr.split()[-1]) * 1024 / 1e6


def machine() -> str:
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    return (
        f"{system}, {os.cpu_count()} CPUs, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
    )


def make_venv(root: Path, *requirements: str) -> Path:
    subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, root], check=True)
    subprocess.run(
        [find_uv_bin(), "pip", "install", "-q", "--compile-bytecode", "--python", root, *requirements],
        check=True,
    )
    return root


class Project:
    """A repository with a store of its own beside it."""

    def __init__(self, root: Path, venv: Path | None, store: str = "store") -> None:
        self.root, self.python = root, str(venv / "bin" / "python") if venv else sys.executable
        dropped = ("GIT_", "PYTEST_", "PYTHON", "VIRTUAL_ENV")
        self._variables = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        self.store = Path(f"{root}-{store}")
        self._variables |= {"OHX_HOME": str(self.store), "GIT_CONFIG_GLOBAL": os.devnull}
        if venv:
            self._variables["VIRTUAL_ENV"] = str(venv)

    def write(self, files: Mapping[str, str]) -> None:
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def edit(self, name: str) -> None:
        with (self.root / name).open("a") as file:
            file.write("\n# An edit.\n")

    def commit(self) -> None:
        self.run("git", "init", "-q", "--initial-branch", "main")
        self.run("git", "add", "-A")
        author = ("-c", "user.name=ohx", "-c", "user.email=ohx@example.invalid")
        self.run("git", *author, "-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "-qm", "Start")

    def reset(self) -> None:
        """To main, with no edit."""
        self.run("git", "checkout", "-qf", "main")
        self.run("git", "clean", "-qfd")

    def empty_store(self) -> None:
        shutil.rmtree(self.store, ignore_errors=True)

    def ohx(self, *argv: str, allowed: tuple[int, ...] = (0,)) -> Cost:
        return self.run(sys.executable, "-P", "-c", _OHX_WITH_ITS_OWN_PEAK, *argv, allowed=allowed)

    def run(self, *argv: str, allowed: tuple[int, ...] = (0,)) -> Cost:
        cpu, started = _children_cpu(), time.monotonic()
        done = subprocess.run(
            argv, cwd=self.root, env=self._variables, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        wall = time.monotonic() - started
        if done.returncode not in allowed:
            sys.exit(f"Exit status {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return Cost(wall, _children_cpu() - cpu, done.stdout, done.stderr)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def judged(what: str, value: float, target: float) -> bool:
    print(f"{what}: {value:.2f} (target {target}: {'met' if value <= target else 'MISSED'})", flush=True)
    return value <= target
