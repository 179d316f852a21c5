"""A warm build cache that no test can write to.

A job that compiles and runs nothing fills it. Each run gets a copy of its small index files, and links to its
compiled objects, which are read-only there. The user's own cache is never used: any test may have written to it.
"""

import os
import re
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from ohx.core.paths import join, parent
from ohx.environments.go.modules import Modules
from ohx.environments.go.toolchain import offline_variables
from ohx.environments.providers import Host
from ohx.formats import go_control
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Job, Limits

INDEX, OBJECTS = "index", "objects"
_OF_A_BASE = "of-a-base"
_MOST_SEEDS = 3
_ENTRY = re.compile(rb"v1 [0-9a-f]{64} ([0-9a-f]{64}) ")
# `go` touches a file that it uses, unless its time is recent. This time stays recent.
_FAR_AHEAD = 4_000_000_000
_PACKAGE = re.compile(rb"^package[ \t]+(\w+)", re.MULTILINE)
_LIMITS = Limits(seconds=3600, silent_seconds=3600, memory_bytes=16 << 30, processes=4096)


def warm(target: Path, root: Path, module_cache: Path, modules: Modules, host: Host, is_base: bool) -> None:
    """Fill `target` with what building the side's tests needs. What a change built starts no other cache."""
    seeds = sorted(target.parent.glob(f"*/{_OF_A_BASE}"), key=os.path.getmtime)[-_MOST_SEEDS:]
    with run_folder() as folder:
        cache, tree = folder / "gocache", folder / "tree"
        unused = int(time.time()) - 2 * 3600
        _seed(cache, (mark.parent for mark in seeds), unused)
        tree.mkdir()
        modules.files.write(tree)
        _add_controls(tree, modules)
        top = host.machine.sandbox.place(tree, host.repository)
        workspace = f"{top}/{modules.workspace}" if modules.workspace else "off"
        variables = {"PATH": f"{root}/bin:/usr/local/bin:/usr/bin:/bin", "GOWORK": workspace}
        job = Job(
            # `true` is started in place of each test binary.
            (str(root / "bin" / "go"), "test", "-count=1", "-exec=true", "./..."),
            folder,
            tree,
            host.repository,
            cwd=modules.folder,
            variables=variables | offline_variables(module_cache, str(folder)),
            readable=(root, module_cache, *(mark.parent for mark in seeds)),
            hidden=host.machine.hidden,
            limits=_LIMITS,
            ledger=False,
        )
        # What does not build is for the run to report. The base lacks a module that a change adds.
        if join(modules.folder, "go.mod") in modules.files.paths:
            host.machine.sandbox.run(job, lambda line: True)
        _keep(cache, target, unused)
    if is_base:
        (target / _OF_A_BASE).touch()


def _add_controls(tree: Path, modules: Modules) -> None:
    """Runs have these too, and would otherwise compile each package's external tests and `main` again."""
    source, real = Path(go_control.SOURCE).read_text(), tree.resolve()
    tests = {parent(path): path for path in modules.files.paths if path.endswith("_test.go")}
    for folder, path in tests.items():
        file, found = real / folder / go_control.FILE, _PACKAGE.search(modules.files.read(path) or b"")
        if found and file.resolve() == file and file.parent.is_dir():
            package = found[1].decode().removesuffix("_test") + "_test"
            file.write_text(source.replace(go_control.PACKAGE, package, 1))


def _seed(cache: Path, seeds: Iterable[Path], unused: int) -> None:
    cache.mkdir()
    for seed in seeds:
        for entry in (seed / INDEX).glob("*/*"):
            copy = cache / entry.parent.name / entry.name
            copy.parent.mkdir(exist_ok=True)
            if entry.name.endswith("-a"):
                shutil.copyfile(entry, copy)
                os.utime(copy, (unused, unused))
            elif not copy.is_symlink() and (seed / OBJECTS / entry.name).exists():
                copy.symlink_to(seed / OBJECTS / entry.name)


def _keep(cache: Path, target: Path, unused: int) -> None:
    """Only the entries that the job used or made, so that the cache does not grow from one base to the next."""
    for name in (INDEX, OBJECTS):
        (target / name).mkdir()
    for entry in cache.glob("*/*-a"):
        found = _ENTRY.match(content := entry.read_bytes())
        if not found or entry.stat().st_mtime <= unused:
            continue
        name = f"{found[1].decode()}-d"
        made, kept = cache / name[:2] / name, target / OBJECTS / name
        if not made.is_file():
            continue
        for each in (entry.name, name):
            (target / INDEX / each[:2]).mkdir(exist_ok=True)
        if not kept.exists():
            try:
                os.link(made.resolve(), kept)
            except OSError:
                shutil.copyfile(made, kept)
            kept.chmod(0o444)
            os.utime(kept, (_FAR_AHEAD, _FAR_AHEAD))
            (target / INDEX / name[:2] / name).symlink_to(kept)
        (target / INDEX / entry.name[:2] / entry.name).write_bytes(content)
        os.utime(target / INDEX / entry.name[:2] / entry.name, (_FAR_AHEAD, _FAR_AHEAD))
