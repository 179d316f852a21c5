"""The real lab: each request becomes one job in the sandbox."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from ohx.core.commands import Command, Place, TimeLimits, Unread
from ohx.core.dependencies import Provision
from ohx.core.environment import Environment
from ohx.core.evidence import Confinement
from ohx.core.ledger import Ledger
from ohx.core.progress import Progress
from ohx.core.runs import Purpose, Request, Run, Side, Tests
from ohx.core.toolchains import Need, Toolchain
from ohx.core.tree import Tree
from ohx.environments.providers import Supply
from ohx.lab.begun import Begun
from ohx.lab.jobs import Launcher
from ohx.lab.lending import lend
from ohx.lab.python import PythonSupport
from ohx.lab.supplies import supplied, without_shadows
from ohx.sandbox.folder import run_folder
from ohx.sandbox.headroom import require_headroom
from ohx.suites.build import Built

# Under the others, runs share the machine's ports, and a test would meet itself there.
ISOLATING_SANDBOX = "bubblewrap"
_UNREAD, _NO_TIME = Unread(), TimeLimits(0, 0)


class SandboxLab:
    def __init__(
        self,
        launcher: Launcher,
        python: PythonSupport,
        seeds: tuple[int, int],
        jobs: int,
        progress: Progress,
    ) -> None:
        """`seeds` are the hash seed that was drawn for this verification, and the baseline's."""
        self.launcher, self.python, self.jobs = launcher, python, jobs
        self.hash_seed, self._locked_seed = seeds
        self.runs: list[Run] = []
        self.built: Callable[[Side], Built] = lambda side: Built()
        self.provision: Callable[[Side, Tests], Provision] = lambda side, tests: Provision(
            launcher.environment
        )
        self.needs: tuple[Need, ...] = ()
        self.supply: Callable[[Side, Need], Supply] = lambda side, need: Supply()
        # Gets ready for a need that the contract does not have. Text says why it cannot be met.
        self.admit: Callable[[Need], str] = lambda need: ""
        self.admitted: list[Toolchain] = []
        self.shown: set[Path] = set()  # the toolchains and packages that its runs have been given
        self.reserved: set[str] = set()  # the names of folders that only a toolchain fills
        self.earlier: Callable[[Request], Run | None] = lambda request: None  # one that was begun ahead
        self._progress = progress

    def apart(self) -> "SandboxLab":
        """A lab with a list of runs of its own, so that nothing of its runs can reach a report."""
        seeds = (self.hash_seed, self._locked_seed)

        def without_counts(stage: str, done: int = 0, total: int = 0) -> None:
            self._progress(stage)

        other = SandboxLab(self.launcher, self.python, seeds, self.jobs, without_counts)
        other.built, other.provision = self.built, self.provision
        other.needs, other.supply = self.needs, self.supply
        return other

    def run(self, requests: Sequence[Request]) -> Sequence[Run]:
        batch = _Batch(self._progress)
        if requests:
            self._progress(requests[-1].stage or "Looking closer")
        built = {side: self.built(side).files for side in {each.side for each in requests if each.is_built}}
        start = functools.partial(self._run, batch, built)
        are_shards = all(each.selection.shard is not None for each in requests)
        side_by_side = are_shards or self.launcher.sandbox.name == ISOLATING_SANDBOX
        if len(requests) < 2 or self.jobs == 1 or not side_by_side:
            runs = list(map(start, requests))
        else:
            with ThreadPoolExecutor(self.jobs) as pool:
                try:
                    runs = list(pool.map(start, requests))
                except BaseException:
                    batch.stop.set()  # After an error or Ctrl-C, the other jobs are ended and not waited for.
                    raise
        self.runs += runs
        return runs

    def begin(self, request: Request) -> Begun:
        """For a project with no `build`. The run is not among `runs`."""
        return Begun(lambda begun: self._run(_Batch(self._progress, begun), {}, request))

    def starts_alike(self, request: Request, other: "SandboxLab", theirs: Request) -> bool:
        """Whether two labs would start the same job, but for its time limits and its cached bytecode."""

        def job(lab: SandboxLab, asked: Request) -> object:
            launcher, place = lab._setting(asked, Path("/run"), lab.built(asked.side).files)
            command = asked.program.command(asked, place)
            around = launcher.sandbox.name, launcher.environment, launcher.settings, launcher.hidden
            return around, launcher.folder, replace(command, reader=_UNREAD, limits=_NO_TIME)

        return job(self, request) == job(other, theirs)

    def _setting(self, request: Request, folder: Path, built: Tree) -> tuple[Launcher, Place]:
        given = self.provision(request.side, request.tests)
        hidden = (*self.launcher.hidden, *map(Path, given.hidden))
        launcher = replace(self.launcher, environment=given.environment, hidden=hidden)
        place = launcher.place(folder, self._locked_seed if request.locked_seed else self.hash_seed, built)
        return launcher, replace(place, provision=given, needs=self.needs)

    def _run(self, batch: "_Batch", built: dict[Side, Tree], request: Request) -> Run:
        if earlier := self.earlier(request):
            return earlier
        is_baseline = request.purpose is Purpose.BASELINE
        with run_folder() as folder:
            launcher, place = self._setting(request, folder, built.get(request.side, {}))
            command = request.program.command(request, place)
            if command.bytecode:
                command = self.python.prepare(launcher, command, place, is_baseline)
            supplies = [self.supply(request.side, need) for need in command.needs]
            for supply in supplies:
                self.shown.update(supply.readable, (launcher.repository / each for each in supply.folders))
                self.reserved.update(supply.reserved)
            command = replace(command, tree=without_shadows(launcher, command.tree, supplies))
            launcher.write_tree(folder, command.tree)
            launcher, command = lend(launcher, command, folder)
            if supplies:
                launcher, command = supplied(launcher, command, folder, supplies)

            before, started = _stamps(folder / "tree", command.guarded), time.monotonic()
            outcome = launcher.start(
                place, command, batch.listener(request, command), batch.stop.is_set, batch.later_limits
            )
            command = replace(command, limits=batch.later_limits() or command.limits)
            after, seconds = _stamps(folder / "tree", before), time.monotonic() - started
            reading = command.reader.close(launcher.ending(command, outcome))
            bytecode = self.python.keep(launcher, command, place) if is_baseline else None

        run = Run(
            request=request,
            sessions=reading.sessions,
            confinement=Confinement(launcher.sandbox.name, outcome.guarantees, outcome.gaps),
            observed=reading.observed,
            output=outcome.output if reading.output is None else reading.output,
            ledger=self._as_if_locked(outcome.ledger, launcher.environment) if command.watched else None,
            rewritten=tuple(path for path in before if before[path] != after.get(path)),
            stopped_early=batch.stop.is_set() and outcome.ending == "stopped",
            seconds=seconds,
            bytecode=bytecode,
        )
        if request.purpose is not Purpose.EXPERIMENT and not run.stopped_early and _went_wrong(run):
            require_headroom(launcher.limits(command))
        return run

    def _as_if_locked(self, ledger: Ledger, given: Environment) -> Ledger:
        """Where ohx put the environment and the bytecode is none of the code's doing."""
        python, locked = given.python, self.launcher.environment.python
        if Path(locked).is_relative_to(self.launcher.repository) and python != locked:
            locked = f"./{Path(locked).relative_to(self.launcher.repository)}"  # as the ledger spells it
        cache = f"{self.python.baselines.resolve()}/"

        def moved(target: str) -> str:
            is_script = os.path.dirname(target) == os.path.dirname(python)
            beside = os.path.join(os.path.dirname(locked), os.path.basename(target))
            return locked if target == python else beside if is_script else target

        attempts = (each for each in ledger.attempts if not each.target.startswith(cache))
        return replace(ledger, attempts=tuple(replace(each, target=moved(each.target)) for each in attempts))


class _Batch:
    """The runs that were asked for together. They share a progress bar, and stop together."""

    def __init__(self, progress: Progress, begun: Begun | None = None) -> None:
        self.stop = begun.stop if begun else threading.Event()
        self.later_limits: Callable[[], TimeLimits | None] = lambda: begun.limits if begun else None
        self._progress, self._lock = progress, threading.Lock()
        self._counts: dict[Request, tuple[int, int]] = {}

    def listener(self, request: Request, command: Command) -> Callable[[bytes], bool]:
        def listen(line: bytes) -> bool:
            is_sound = command.reader.feed(line)
            results, total = command.reader.progress()
            told = self._counts.get(request, (0, 0))
            if any(each.outcome == "failed" and each.test in request.stop_at for each in results[told[0] :]):
                self.stop.set()
            with self._lock:
                self._counts[request] = (len(results), total)
                if request.stage and self._counts[request] != told:
                    self._progress(request.stage, *map(sum, zip(*self._counts.values(), strict=True)))
            return is_sound

        return listen


def _went_wrong(run: Run) -> bool:
    results = (result for session in run.sessions for result in (*session.results, *session.collection))
    return run.session.interruption is not None or any(result.outcome == "failed" for result in results)


def _stamps(tree: Path, paths: Iterable[str]) -> dict[str, tuple[int, int, int]]:
    """These are taken from outside, and nothing in the sandbox can set a file's change time back."""
    stamps = {}
    for path in paths:
        with contextlib.suppress(OSError):
            info = os.lstat(tree / path)
            stamps[path] = (info.st_ino, info.st_size, info.st_ctime_ns)
    return stamps
