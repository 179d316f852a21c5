"""Start a command in the sandbox, on a throwaway copy of its tree."""

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from ohx.core.commands import Command, Ending, Place, TimeLimits
from ohx.core.environment import Environment
from ohx.core.errors import NotAvailable
from ohx.core.paths import is_below
from ohx.core.settings import Settings
from ohx.core.tree import SYMLINK, LockedFile, Source, Tree
from ohx.git.checkout import write_files
from ohx.sandbox.interface import MIB, Job, Limits, Listener, Mount, Outcome, Sandbox

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


class Launcher(Struct, frozen=True, kw_only=True):
    """What all the jobs of one command share."""

    sandbox: Sandbox
    environment: Environment
    settings: Settings
    folder: str  # the project's
    repository: Path
    hidden: tuple[Path, ...]  # the store first
    read: Callable[[Source], bytes]
    locked: Mapping[str, LockedFile] | None = None  # the base's files; None at locking
    readable: tuple[Path, ...] = ()  # besides the environment
    home: Path | None = None  # inside the run's folder; by default the job gets an empty one
    path: tuple[Path, ...] = ()  # the toolchains' folders of programs
    mounts: tuple[Mount, ...] = ()  # their packages

    def place(self, folder: Path, hash_seed: int, built: Tree) -> Place:
        return Place(str(folder), str(self.sandbox.place(folder / "tree", self.repository)), hash_seed, built)

    def write_tree(self, folder: Path, tree: Tree) -> None:
        # The environment is mounted at its place in the repository, which nothing else may occupy.
        mounts = [Path(path) for path in self.environment.readable if self.repository in Path(path).parents]
        taken = [str(mount.relative_to(self.repository)) for mount in mounts]

        def is_free(path: str) -> bool:
            overlaps = any(is_below(path, mount) or is_below(mount, path) for mount in taken)
            return not overlaps and not is_below(self.folder, path)

        (folder / "tree").mkdir()
        write_files(folder / "tree", self._contents({p: s for p, s in tree.items() if is_free(p)}))
        (folder / "tree" / self.folder).mkdir(parents=True, exist_ok=True)

    def start(
        self,
        place: Place,
        command: Command,
        listen: Listener,
        stopped: Callable[[], bool] = lambda: False,
        later_limits: Callable[[], TimeLimits | None] = lambda: None,
    ) -> Outcome:
        """The place already holds the tree."""
        folder = Path(place.folder)
        for name, content in command.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            os.utime(folder / name, (1, 1))  # Cached bytecode goes by the time of its source.
        variables = {
            "PATH": ":".join(
                [*map(str, self.path), posixpath.dirname(self.environment.python), _SYSTEM_PATH]
            ),
            "PYTHONHASHSEED": str(place.hash_seed),
            **{name: os.environ[name] for name in self.settings.pass_env if name in os.environ},
            **self.settings.env,
            **command.variables,
        }
        readable = (*map(Path, self.environment.readable), *self.readable)
        job = Job(
            argv=command.argv,
            folder=folder,
            tree=folder / "tree",
            repository=self.repository,
            cwd=self.folder if command.folder is None else command.folder,
            variables=variables,
            readable=readable,
            hidden=self.hidden,
            limits=self.limits(command),
            ledger=command.watched,
            stopped=stopped,
            later_limits=later_limits,
            quiet=readable,
            secret=self.hidden[:1],
            home=self.home,
            mounts=self.mounts,
            links=bool(self.path) or any(source.mode == SYMLINK for source in command.tree.values()),
        )
        if command.services:
            from ohx.lab.services import run_with_services

            return run_with_services(self, job, command, place, listen)
        return self.sandbox.run(job, listen)

    def limits(self, command: Command) -> Limits:
        return Limits(
            seconds=command.limits.whole,
            silent_seconds=command.limits.silence,
            memory_bytes=self.settings.memory_mb * MIB,
            processes=self.settings.processes,
        )

    def ending(self, command: Command, outcome: Outcome) -> Ending:
        limits = self.limits(command)
        reached = {
            "timeout": f"the run passed its limit of {limits.seconds:.0f} s (`timeout`)",
            "silence": f"it hung for {limits.silent_seconds:.0f} s (`test_timeout`)",
            "memory": f"the run used more than {limits.memory_bytes >> 20} MiB of memory (`memory_mb`)",
            "processes": f"the run started more than {limits.processes} processes (`processes`)",
            "output": f"the run printed more than {limits.output_bytes >> 20} MiB",
            "events": "the run sent more events than ohx accepts",
        }
        # Like a limit, this may be the machine's doing, so the result is not kept for next time.
        if (failure := outcome.ledger.failed_service) and failure.at_start:
            return Ending(outcome.status, f"{failure.what} {failure.cause}", failure.log.encode())
        return Ending(outcome.status, reached.get(outcome.ending), outcome.output)

    def is_as_locked(self, tree: Tree, path: str) -> bool:
        locked = (self.locked or {}).get(path)
        return locked is not None and getattr(tree.get(path), "oid", None) == locked.oid

    def _contents(self, tree: Tree) -> Iterator[tuple[str, int, bytes]]:
        for path, source in tree.items():
            try:
                yield path, source.mode, self.read(source)
            except NotAvailable:
                # A file that was pruned or never fetched, and is no part of the change: a test that needs it fails.
                untouched = self.locked is None or self.is_as_locked(tree, path)
                if not untouched or path.endswith(".py"):
                    raise
