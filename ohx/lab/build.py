"""Run the locked `build` command in a sandbox of its own, and take what it made."""

import os
import stat

from msgspec import Struct

from ohx.core.tree import EXECUTABLE, FILE
from ohx.lab.bench import Bench
from ohx.suites.pytest.trees import Snapshot, without_caches

MAX_BUILT_BYTES = 256 * 1024 * 1024
_INTERMEDIATE = (".o", ".obj", ".d", ".rlib", ".rmeta")


class Built(Struct, frozen=True):
    files: Snapshot = {}
    failure: str | None = None
    output: str = ""


def build(bench: Bench, files: Snapshot) -> Built:
    """Only new files are taken, so a build cannot alter the tests or the source that is judged."""
    if bench.settings.build is None:
        return Built()
    quiet = {"PYTHONDONTWRITEBYTECODE": "1"}
    with bench.workspace(files) as folder:
        outcome = bench.start(folder, ("/bin/sh", "-c", bench.settings.build), lambda _: True, quiet)
        output = "\n".join(outcome.output.decode(errors="replace").strip().splitlines()[-15:])[-2000:]
        if outcome.status != 0:
            cause, by_limit = bench.explain(outcome)
            return Built(
                failure=cause if by_limit else f"it exited with status {outcome.status}", output=output
            )
        made: Snapshot = {}
        total = 0
        top = folder / "tree"
        for current, folders, names in os.walk(top) if not top.is_symlink() else ():
            folders[:] = [name for name in folders if name.lower() != ".git"]
            for name in names:
                path = os.path.relpath(full := os.path.join(current, name), top)
                info = os.lstat(full)
                if path in files or not stat.S_ISREG(info.st_mode) or name.endswith(_INTERMEDIATE):
                    continue
                if (total := total + info.st_size) > MAX_BUILT_BYTES:
                    return Built(failure=f"it made more than {MAX_BUILT_BYTES >> 20} MiB of files")
                with open(full, "rb") as file:
                    made[path] = (EXECUTABLE if info.st_mode & stat.S_IXUSR else FILE, file.read())
    return Built(without_caches(made), output=output)
