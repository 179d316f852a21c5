"""Run a program, or the probe, on a throwaway copy of a snapshot."""

import contextlib
import os
import posixpath
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from ohx.core.codec import encode, to_plain
from ohx.core.contract import Layout
from ohx.core.environment import Environment
from ohx.core.errors import SetupError
from ohx.core.evidence import Confinement
from ohx.core.ledger import Ledger
from ohx.core.paths import is_below, join, name, parent
from ohx.core.request import Selection, Watch
from ohx.core.results import Result, Run
from ohx.core.settings import Settings
from ohx.core.tree import FILE, SYMLINK
from ohx.environments import bytecode
from ohx.environments.metadata import reinstalled
from ohx.git.checkout import write_files
from ohx.lab.second_try import was_interrupted, with_what_stands
from ohx.sandbox.folder import run_folder
from ohx.sandbox.headroom import require_headroom
from ohx.sandbox.interface import Job, Limits, Listener, Outcome, Sandbox
from ohx.suites.pytest import probe_files
from ohx.suites.pytest.events import Facts, Seen, Stream
from ohx.suites.pytest.trees import Snapshot, Source, with_config

_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_HAS_LINKS = "links"
# Told how many tests have finished, and how many there are.
Progress = Callable[[int, int], None]


class Execution(Struct, frozen=True):
    runs: list[Run]  # one for each selection
    seen: list[Seen]  # likewise
    output: bytes
    confinement: Confinement
    ledger: Ledger
    rewritten: tuple[str, ...] = ()  # files of the test side that were written to
    shards: tuple[Ledger, ...] = ()  # if it was joined from several
    facts: Facts | None = None
    bytecode: str | None = None


class Bench(Struct, frozen=True, kw_only=True):
    """Everything that the runs of one command share."""

    sandbox: Sandbox
    environment: Environment
    settings: Settings
    layout: Layout
    limits: Limits
    repository: Path
    hidden: tuple[Path, ...]  # the store first
    read: Callable[[Source], bytes]
    baseline: Mapping[str, str] = {}  # path -> git's id at locking
    compiled: bytecode.Bytecode | None = None
    project_bytecode: bool = True  # False: the project's files are compiled anew, with their warnings
    streams: tuple[int, ...] = ()
    ledger: bool = True
    stop: threading.Event = field(default_factory=threading.Event)  # ends every job; copies share it
    observers: list[Callable[[Result], None]] = []  # told of each failure as it arrives
    ledgers: list[Ledger] = []  # of every job so far; copies of a bench share the list

    def pytest(
        self,
        files: Snapshot,
        config: tuple[str | None, Source | None],
        selections: Sequence[Selection],
        watch: Watch | None = None,
        *,
        progress: Progress | None = None,
        learn_into: Path | None = None,
        warm: Path | None = None,
    ) -> Execution:
        """With `learn_into`, this is a baseline run: it reports facts, and its bytecode is kept there."""
        if self.ledger and any(selection.is_made_up for selection in selections):
            # What ohx's own faults and inputs make the code attempt is not the change's doing.
            return replace(self, ledger=False, ledgers=[]).pytest(
                files, config, selections, watch, progress=progress
            )
        watch, given = watch or Watch(), files
        pinned: list[str] = []
        if not selections[0].plain:
            files, config_path = with_config(files, self.layout.folder, *config)
            # The path is relative, since pytest would expand a `$` in the checkout's.
            settings = posixpath.relpath("/" + config_path, "/" + self.layout.folder)
            pinned = ["-c", settings, "--rootdir", parent(settings) or "."]
        files = files | self._own_metadata(files)
        stream = Stream(sum(selection.rounds for selection in selections), self.observers)

        def listen(line: bytes) -> bool:
            sound = stream.feed(line)
            if progress is not None:
                progress(len(stream.current.done), stream.current.collected)
            return sound

        with self.workspace(files) as folder:
            tree = self.sandbox.place(folder / "tree", self.repository)
            plan = to_plain(watch) | {
                "arguments": [*pinned, *self.settings.pytest_args],
                "sessions": selections,
                "learn": learn_into is not None,
            }
            if warm is not None:
                bytecode.seed(folder / "pyc", self.environment, warm)
            before = _stamps(folder / "tree", watch.test_side)
            outcome = self.probe(folder, files, plan, listen)
            after = _stamps(folder / "tree", before)
            kept = bytecode.keep(folder / "pyc", self.environment, tree, learn_into) if learn_into else None

        last_lines = "\n".join(outcome.output.decode(errors="replace").strip().splitlines()[-12:])[-2000:]
        if pinned and config[0]:
            last_lines = last_lines.replace(
                name(config_path), name(config[0])
            )  # The user has only the latter.
        end = stream.sessions[0].end
        runs = [each.run(*self.explain(outcome, each.exit_status), last_lines) for each in stream.sessions]
        if selections[0].to_the_end and runs[0].interruption is None:
            runs[0] = replace(runs[0], failures=stream.sessions[0].failures(outcome.status, last_lines))
        if not self.stop.is_set() and any(map(_failed_unasked, selections, runs, repeat(watch.control))):
            require_headroom(self.limits)
        first = Execution(
            runs=runs,
            seen=[session.seen for session in stream.sessions],
            output=outcome.output,
            confinement=Confinement(self.sandbox.name, outcome.guarantees, outcome.gaps),
            ledger=outcome.ledger,
            rewritten=tuple(path for path in before if before[path] != after.get(path)),
            facts=end.facts if end else None,
            bytecode=kept,
        )
        if not self.ledger or self.stop.is_set() or not any(map(was_interrupted, first.runs)):
            return first
        again = replace(self, ledger=False).pytest(
            given, config, selections, watch, progress=progress, learn_into=learn_into, warm=warm
        )
        return replace(
            again,
            runs=list(map(with_what_stands, first.runs, again.runs)),
            ledger=replace(again.ledger, attempts=outcome.ledger.attempts),
            rewritten=tuple(dict.fromkeys((*first.rewritten, *again.rewritten))),
        )

    @contextlib.contextmanager
    def pool(self, threads: int) -> Iterator[ThreadPoolExecutor]:
        """For jobs side by side. After an error or Ctrl-C they are ended, not waited for."""
        with ThreadPoolExecutor(threads) as pool:
            try:
                yield pool
            except BaseException:
                self.stop.set()
                raise

    def execution(self, runs: list[Run], outcome: Outcome) -> Execution:
        """For a job that is not pytest."""
        return Execution(
            runs,
            [],
            outcome.output,
            Confinement(self.sandbox.name, outcome.guarantees, outcome.gaps),
            outcome.ledger,
        )

    def probe(self, folder: Path, files: Snapshot, plan: Mapping[str, object], listen: Listener) -> Outcome:
        """Start the probe in a workspace."""
        tree = self.sandbox.place(folder / "tree", self.repository)
        (folder / "pyc").mkdir(exist_ok=True)
        if self.compiled is not None:
            self.compiled.offer(
                folder / "pyc",
                self.environment,
                tree,
                lambda p: self.project_bytecode and self._as_locked(files, p),
            )
        common = {
            "tree": str(tree),
            "import_roots": self.layout.import_roots,
            "idle_roots": self.layout.idle_roots,
            "own_names": self.layout.own_names,
            "seed": self.layout.hash_seed,
            "probe": probe_files.install(folder),
        }
        (folder / "plan.json").write_bytes(encode({**common, **plan}))
        argv = (self.environment.python, "-s", str(folder / "probe" / "start.py"), str(folder / "plan.json"))
        return self.start(folder, argv, listen, {"PYTHONPYCACHEPREFIX": str(folder / "pyc")})

    @contextlib.contextmanager
    def workspace(self, files: Snapshot) -> Iterator[Path]:
        """A run folder whose `tree` holds the snapshot."""
        # The environment is mounted at its place in the repository, which nothing else may occupy.
        mounts = [Path(path) for path in self.environment.readable if self.repository in Path(path).parents]
        taken = [str(mount.relative_to(self.repository)) for mount in mounts]

        def clear(path: str) -> bool:
            return not is_below(self.layout.folder, path) and not any(
                is_below(path, place) or is_below(place, path) for place in taken
            )

        with run_folder() as folder:
            (folder / "tree").mkdir()
            write_files(folder / "tree", self._contents({p: s for p, s in files.items() if clear(p)}))
            (folder / "tree" / self.layout.folder).mkdir(parents=True, exist_ok=True)
            if any(_mode(source) == SYMLINK for source in files.values()):
                (folder / _HAS_LINKS).touch()
            yield folder

    def start(
        self, folder: Path, argv: Sequence[str], listen: Listener, variables: Mapping[str, str]
    ) -> Outcome:
        passed = {name: os.environ[name] for name in self.settings.pass_env if name in os.environ}
        usual = {
            "PATH": f"{posixpath.dirname(self.environment.python)}:{_SYSTEM_PATH}",
            "PYTHONHASHSEED": str(self.layout.hash_seed),
        }
        compiled = [self.compiled.folder] if self.compiled else []
        job = Job(
            argv=tuple(argv),
            folder=folder,
            tree=folder / "tree",
            repository=self.repository,
            cwd=self.layout.folder,
            variables={**usual, **passed, **self.settings.env, **variables},
            readable=(*map(Path, self.environment.readable), *compiled),
            hidden=self.hidden,
            limits=self.limits,
            streams=self.streams,
            ledger=self.ledger,
            stopped=self.stop.is_set,
            quiet=(*map(Path, self.environment.readable), *compiled),
            secret=self.hidden[:1],
            links=(folder / _HAS_LINKS).exists(),
        )
        outcome = self.sandbox.run(job, listen)
        self.ledgers.append(outcome.ledger)
        return outcome

    def explain(self, outcome: Outcome, child_status: int | None = None) -> tuple[str, bool]:
        """How a job ended, in words, and whether a limit ended it."""
        limits = self.limits
        reached = {
            "timeout": f"the run passed its limit of {limits.seconds:.0f} s (`timeout`)",
            "silence": f"it hung for {limits.silent_seconds:.0f} s (`test_timeout`)",
            "memory": f"the run used more than {limits.memory_bytes >> 20} MiB of memory (`memory_mb`)",
            "processes": f"the run started more than {limits.processes} processes (`processes`)",
            "output": f"the run printed more than {limits.output_bytes >> 20} MiB",
            "events": "the run sent more events than ohx accepts",
        }
        if child_status is None and outcome.ending in reached:
            return reached[outcome.ending], True
        status = outcome.status if child_status is None else child_status
        if status is None:
            return "ohx stopped the run", False
        if status < 0:
            return f"the process was killed: {signal.strsignal(-status)}", False
        return f"the process exited with status {status} before the run was complete", False

    def _contents(self, files: Snapshot) -> Iterator[tuple[str, int, bytes]]:
        for path, source in files.items():
            try:
                yield path, _mode(source), self.read(source)
            except SetupError as refusal:
                # A large file that was never fetched and is no part of the change: a test that needs it fails.
                untouched = not self.baseline or self._as_locked(files, path)
                if refusal.code != "lfs-content-missing" or not untouched or path.endswith(".py"):
                    raise

    def _own_metadata(self, files: Snapshot) -> Snapshot:
        """After a version bump, the project's metadata says what reinstalling it would say."""
        path = join(self.layout.folder, "pyproject.toml")
        if (
            not self.baseline
            or path not in files
            or self._as_locked(files, path)
            or not self.layout.import_roots
        ):
            return {}
        info = reinstalled(self.environment, path, self.read(files[path]))
        return {join(self.layout.import_roots[0], name): (FILE, content) for name, content in info.items()}

    def _as_locked(self, files: Snapshot, path: str) -> bool:
        source = files.get(path)
        return source is not None and not isinstance(source, tuple) and source.oid == self.baseline.get(path)


def _failed_unasked(selection: Selection, run: Run, control: str | None) -> bool:
    """The control, and a session with ohx's own faults, are meant to fail."""
    if selection.is_made_up or selection.failing or not run.began:
        return False
    failed = (result.id for result in (*run.results, *run.collection) if result.outcome == "failed")
    return run.interruption is not None or any(not control or control not in test for test in failed)


def _mode(source: Source) -> int:
    return source[0] if isinstance(source, tuple) else source.mode


def _stamps(tree: Path, paths: Iterable[str]) -> dict[str, tuple[int, int, int]]:
    """Taken from outside. Nothing in the sandbox can set a file's change time back."""
    stamps = {}
    for path in paths:
        with contextlib.suppress(OSError):
            info = os.lstat(tree / path)
            stamps[path] = (info.st_ino, info.st_size, info.st_ctime_ns)
    return stamps
