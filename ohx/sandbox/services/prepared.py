"""Empty data folders, made once in a sandbox that holds none of a project's code, and copied for each run."""

import hashlib
import os
import shutil
import tempfile
import threading
from pathlib import Path

from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Job, Limits, Sandbox, Services, Step
from ohx.sandbox.services.programs import Server, how_to_install

_SECONDS = 300
_one_at_a_time = threading.Lock()


def prepared_data(sandbox: Sandbox, label: str, server: Server, script: str, cache: Path) -> Path:
    key = os.fsencode(f"{server.digest()}\n{script}")
    entry = cache / f"{server.kind}-{hashlib.sha256(key).hexdigest()[:32]}"
    with _one_at_a_time:
        if not entry.is_dir():
            _make(sandbox, label, server, script, entry)
    return entry


def _make(sandbox: Sandbox, label: str, server: Server, script: str, entry: Path) -> None:
    with run_folder() as folder:
        (folder / "tree").mkdir()
        step = Step(
            label=label,
            argv=("/bin/sh", "-ec", script),
            is_server=True,
            finishes=True,
            data=str(folder / "data"),
            remedy=how_to_install(server.kind),
        )
        job = Job(
            ("/bin/sh", "-c", ":"),
            folder,
            folder / "tree",
            folder.parent / "repository",
            readable=tuple(server.readable()),
            limits=Limits(_SECONDS, _SECONDS),
            ledger=False,
            services=Services((step,)),
        )
        sandbox.run(job, lambda line: True)
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(shutil.move(folder / "data", scratch))
            try:
                draft.rename(entry)
            except OSError:
                if not entry.is_dir():  # Otherwise another ohx was quicker.
                    raise
