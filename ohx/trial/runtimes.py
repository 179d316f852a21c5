"""What grading runs on: ohx's bare interpreter, node, and the pinned packages."""

import hashlib
import os
import platform
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.environments.uv import run_uv
from ohx.gate.public import own_version
from ohx.sandbox.interface import Sandbox
from ohx.sandbox.view import INTERPRETER
from ohx.store import disk
from ohx.store.store import Store
from ohx.trial.plan import Grading, Plan
from ohx.trial.records import Harness
from ohx.trial.repositories import RepositoryTask

HERE = Path(__file__).parent
CASES = HERE.parent / "suites/pytest/probe/cases.py"
# A trial signs the digest of all code that decides a grade.
_GRADING_CODE = (
    "blocks.py",
    "bench.py",
    "grade.py",
    "inside/python.py",
    "inside/node.cjs",
    "../core/cases.py",
)


class Grader(Struct, frozen=True):
    """Holds all that grading needs under one harness."""

    store: Store
    sandbox: Sandbox
    hidden: tuple[Path, ...]
    harness: Harness
    node: Path | None
    packages: Path | None
    repositories: Mapping[str, RepositoryTask] = {}  # by the task's name
    gaps: dict[str, None] = {}  # what the sandbox could not promise, so far


def provide(store: Store, sandbox: Sandbox, hidden: tuple[Path, ...], plan: Plan, grading: Grading) -> Grader:
    needs_node = any(task.language == "javascript" for task in plan.tasks.values())
    node, version = _node() if needs_node else (None, "")
    packages, installed = _packages(store, grading.packages) if grading.packages else (None, "")
    code = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in (*_GRADING_CODE, CASES)))
    if any(task.repository for task in plan.tasks.values()):
        code.update(own_version().encode())  # The whole gate decides a verdict.
    python = platform.python_version()
    harness = Harness(
        grading=grading, grader=code.hexdigest(), python=python, node=version, installed=installed
    )
    return Grader(store, sandbox, hidden, harness, node, packages)


def _node() -> tuple[Path, str]:
    """Asks node for its own path, since the one on PATH may be a version manager's shim."""
    search = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
    if program := shutil.which("node", path=search) or shutil.which("nodejs", path=search):
        argv = [program, "-p", "process.version + ' ' + process.execPath"]
        done = subprocess.run(argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, text=True)
        version, _, path = done.stdout.strip().partition(" ")
        if os.path.isfile(path):
            return Path(path).resolve(), version
    raise SetupError(
        "node-missing", "A task is in JavaScript, and no `node` on PATH runs.", "Install Node.js 18 or later."
    )


def _packages(store: Store, pins: Sequence[str]) -> tuple[Path, str]:
    """Installs the pins once, and again whenever their files are not as they were installed."""
    name = hashlib.sha256(encode([pins, str(INTERPRETER), platform.python_version()])).hexdigest()[:32]
    root = store.cache("trial-packages") / name
    with disk.locked(root.with_suffix(".lock")):
        site, seal = root / "site", root / "installed"
        if disk.read(seal) != (digest := _digest(site)).encode():
            shutil.rmtree(root, ignore_errors=True)
            _install(site, pins)
            seal.write_text(digest := _digest(site))
    return site, digest


def _install(site: Path, pins: Sequence[str]) -> None:
    target = ["--python", str(INTERPRETER), "--target", str(site)]
    safe = ["--no-build", "--no-deps", "--no-cache", "--link-mode=copy"]
    done = run_uv(["pip", "install", *safe, *target, *pins], Path("/"))
    remedy = "It needs the network, and a wheel of every package."
    if not done.returncode:
        # With no index, this succeeds only if nothing else is needed.
        done = run_uv(["pip", "install", "--dry-run", "--no-index", "--no-cache", *target, *pins], Path("/"))
        remedy = "Pin their dependencies too: `uv pip compile` lists them."
    if done.returncode:
        said = "\n".join(done.stderr.strip().splitlines()[-8:])
        raise SetupError(
            "environment-unbuildable", f"uv could not install `grading.packages`:\n{said}", remedy
        )


def _digest(site: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(site.rglob("*")):
        name = path.relative_to(site)
        # Scripts name the interpreter's path, and RECORD holds their hashes.
        if path.is_file() and name.parts[0] != "bin" and name.name != "RECORD":
            with path.open("rb") as file:
                digest.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
