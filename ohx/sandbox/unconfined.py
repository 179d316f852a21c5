"""No sandbox at all, for controls: the caller's files, variables and network are all in reach."""

import os
from pathlib import Path

from ohx.sandbox.interface import Job, Listener, Outcome
from ohx.sandbox.launch import Start, launch


class Unconfined:
    name = "none"

    def place(self, tree: Path, repository: Path) -> Path:
        return tree

    def run(self, job: Job, listener: Listener) -> Outcome:
        return launch(job, listener, _arrange, "Check that the temporary folder is writable.")


def _arrange(job: Job, scratch: Path) -> Start:
    return Start(
        tree=job.tree,
        tmp=scratch / "tmp",
        inherited=dict(os.environ),
        confined=False,
        gaps=("There was no sandbox: the tests could do whatever the caller can.",),
    )
