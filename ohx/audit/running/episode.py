"""One go at a task: the agent's phase, then the verifier, each in a sandbox of its own."""

import contextlib
import filecmp
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from ohx.audit.layout import is_root
from ohx.audit.model import AuditTarget
from ohx.audit.quotes import quoted
from ohx.audit.running import disk, rewards, toolkit
from ohx.audit.running.image import ImageBuilder, ScratchImage
from ohx.audit.running.machine import TaskMachine, last_words
from ohx.audit.running.results import NotRun
from ohx.audit.running.task import HandedOver, RunnableTask
from ohx.audit.running.users import Rights, home_of
from ohx.core.paths import is_below, join, name
from ohx.core.progress import Progress
from ohx.formats.dockerfile import name_matcher
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Outcome, Sandbox

_NOT_WORK = ("/solution", "/tests", "/logs/verifier", "/logs/agent", "/ohx/python", "/ohx/build")
# The sandbox ends every process with its job, so one that the agent left running is started again here.
_BESIDE = """
(until [ -e /ohx/build/over ]; do sh -c "$0"; sleep 0.1; done; sh -c "$0") >/dev/null 2>&1 &
OHX_LINGERING=$! "$@"
: > /ohx/build/over
wait
"""
_SLACK, _START_SECONDS = 10, 10


class Verification(Struct, frozen=True):
    rewards: rewards.Rewards
    last_words: str

    @property
    def passed(self) -> bool:
        return rewards.is_pass(self.rewards)


class Episodes:
    def __init__(self, task: RunnableTask, sandbox: Sandbox, folder: Path, progress: Progress) -> None:
        """Build the images, and refuse unless the reference solution passes."""
        self.task, self._machine = task, TaskMachine(sandbox, toolkit.make_kit(folder / "kit"), task.root)
        progress("Laying out the image")
        texts = [disk.content(task.root, path) for path in (task.solution, task.verifier)]
        texts += [
            task.instruction.encode(errors="replace"),
            *(each.source.encode() for each in task.artifacts),
        ]
        texts += [each.command.encode() for each in task.settings.verifier.collect]
        builder = ImageBuilder(self._machine, folder / "agent", task.context, texts)
        workdir = join("/", task.settings.environment.workdir or ".")
        self.image = self._verifiers = builder.upload(workdir) if task.uploads else builder.build()
        if task.verifier_context not in (None, task.context):
            self._verifiers = ImageBuilder(self._machine, folder / "verifier", "tests", texts).build()
        settings, stage = task.settings, self.image.stage
        named = "" if settings.agent.user is None else str(settings.agent.user)
        self.user = named or stage.user or "root"
        if not task.uploads:
            stage.workdir = join(stage.workdir, settings.environment.workdir or ".")
        self.image.make_workdir()
        disk.make_folder(disk.at(self.image.root, home_of(self.user)))
        self.gaps = list(dict.fromkeys([*self.image.gaps, *self._verifiers.gaps]))
        self._seconds = (settings.agent.seconds, settings.verifier.seconds)

        progress("Running the reference solution")
        started, self.solved = time.monotonic(), folder / "solved"
        with self.solution({}) as (root, solving):
            disk.copy(root, self.solved)
            self.reference = self.verify(root)
        if not self.reference.passed:
            raise NotRun(self._why_it_fails(solving))
        patience = _START_SECONDS + _SLACK * (time.monotonic() - started)
        self._seconds = (min(settings.agent.seconds, patience), min(settings.verifier.seconds, patience))

    def notes(self) -> list[str]:
        gaps = [f"Not carried out: {'; '.join(self.gaps[:3])}{'; and more' if self.gaps[3:] else ''}."]
        prebuilt = ["The prebuilt image's own files are missing."] if self.task.uploads else []
        return [*(gaps if self.gaps else []), *prebuilt, toolkit.NOTE]

    def empty_passes(self) -> bool:
        with self._fresh_root() as root:
            passed = self.verify(root).passed
        if passed and (self.gaps or self.task.uploads):
            said = "An empty submission passes here, but perhaps only since the image is incomplete."
            raise NotRun(" ".join([said, *self.notes()]))
        return passed

    def work_in(self, root: Path) -> list[str]:
        """The files that an agent's phase made or changed."""

        def is_work(path: str) -> bool:
            if any(is_below(path, folder) for folder in (*_NOT_WORK, f"{home_of(self.user)}/.local")):
                return False
            try:
                before = disk.at(self.image.root, path)
            except NotRun:
                return True
            return not disk.is_file(before) or not filecmp.cmp(before, disk.at(root, path), shallow=False)

        return list(filter(is_work, disk.files_in(root)))

    def solution(
        self, changed: Mapping[str, bytes], inputs: Mapping[str, bytes] | None = None
    ) -> contextlib.AbstractContextManager[tuple[Path, Outcome]]:
        """Run the reference solution as the agent, with some of its own files or of the image's changed."""
        script = f"/solution/{name(self.task.solution)}"
        changed = {join("/solution", path.removeprefix("solution/")): text for path, text in changed.items()}
        changed |= inputs or {}
        return self.agent(_script(self.task, self.task.solution, script), changed, solving=True)

    @contextlib.contextmanager
    def _fresh_root(self) -> Iterator[Path]:
        with run_folder() as folder:
            disk.copy(self.image.root, folder / "root")
            yield folder / "root"

    @contextlib.contextmanager
    def agent(
        self, argv: Sequence[str], given: Mapping[str, bytes], solving: bool = False
    ) -> Iterator[tuple[Path, Outcome]]:
        """Yield the root as the agent leaves it. `given` are files that the agent starts with."""
        task, image = self.task, self.image
        with self._fresh_root() as root:
            seen, rights = root, Rights(root, self.user, image.owners)
            if not is_root(self.user):
                seen = root.with_name("seen")
                disk.copy(root, seen, lambda place: place == root or rights.may_read(place))
            if solving:
                source = "solution" if task.harbor else task.solution
                target = "/solution" if task.harbor else f"/solution/{source}"
                disk.copy(disk.at(task.root, source), disk.at(seen, target))
            for path, content in given.items():
                disk.write(seen, path, content, 0o755)
            variables = self._variables(image, self.user, task.settings.solution.variables if solving else {})
            outcome = self._machine.run(seen, argv, image.stage.workdir, variables, self._seconds[0])
            if seen != root:
                rights.take_over(seen, root)
            yield root, outcome

    def verify(self, root: Path, lingering: str = "") -> Verification:
        """`root` is what the agent left, and is used up. `lingering` is what it left running."""
        task, image = self.task, self._verifiers
        for each in task.settings.verifier.collect:  # Harbor goes on if one fails.
            variables = self._variables(self.image, "root", {})
            seconds = min(each.timeout_sec, self._seconds[1])
            self._machine.run(
                root, ["/bin/sh", "-c", each.command], self.image.stage.workdir, variables, seconds
            )
        if task.verifier_context is not None:
            root, lingering = self._separate(root), ""
        if task.verifier_context != "tests" and disk.is_folder(task.root / "tests"):
            disk.copy(task.root / "tests", disk.at(root, "/tests"))
        script = f"/tests/{name(task.verifier)}"
        if task.verifier_context != "tests":
            disk.write(root, script, disk.content(task.root, task.verifier), 0o755)
        for path in rewards.FILES:  # as Harbor does
            disk.remove(disk.at(root, path))
        argv = _script(task, task.verifier, script)
        argv = ["/bin/sh", "-c", _BESIDE, lingering, *argv] if lingering else argv
        variables = self._variables(image, "root", task.settings.verifier.variables)
        outcome = self._machine.run(root, argv, image.stage.workdir, variables, self._seconds[1])
        given = rewards.from_files(root) if task.harbor else rewards.from_output(outcome.output)
        return Verification(given if outcome.ending == "exited" else {}, last_words(outcome, variables))

    def _separate(self, agents: Path) -> Path:
        root = agents.with_name("verifier")
        disk.copy(self._verifiers.root, root)
        for artifact in (HandedOver("/logs/artifacts"), *self.task.artifacts):
            path = join(self.image.stage.workdir, artifact.source)
            source, target = disk.at(agents, path), disk.at(root, path)
            if disk.mode_of(source):
                disk.remove(target)
                disk.copy(source, target, _without(artifact.exclude, source.parent))
        return root

    def _variables(self, image: ScratchImage, user: str, more: Mapping[str, str]) -> dict[str, str]:
        shared = image.stage.env | self.task.settings.environment.variables
        return {"HOME": home_of(user), "USER": user, **shared, **more}

    def _why_it_fails(self, solving: Outcome) -> str:
        given = ", ".join(f"{key} {value:g}" for key, value in self.reference.rewards.items())[:200]
        # The verifier chooses any other name.
        given = given if self.reference.rewards.keys() <= {"reward"} else quoted(given)
        why = f"{self.task.verifier}: {self.reference.last_words}"
        if solving.status != 0:
            variables = self._variables(self.image, self.user, self.task.settings.solution.variables)
            why = f"{self.task.solution}: {last_words(solving, variables)}"
        needs = "its prebuilt image" if self.task.settings.environment.docker_image else "its image"
        said = f"The reference solution does not pass here ({given or 'no reward'}; {why}). The task may need {needs}."
        return " ".join([said, *self.notes()])


@contextlib.contextmanager
def episodes_of(target: AuditTarget, sandbox: Sandbox, progress: Progress) -> Iterator[Episodes]:
    task = RunnableTask(target)
    if sandbox.name != "bubblewrap":
        raise NotRun(
            f"The {sandbox.name} sandbox cannot put files at the task's paths, such as /app and /tests. "
            "Run this on Linux with bubblewrap."
        )
    with run_folder() as folder:
        yield Episodes(task, sandbox, folder, progress)


def _without(patterns: Sequence[str], top: Path) -> Callable[[Path], bool]:
    excluded = name_matcher(patterns)
    return lambda place: not excluded(str(place.relative_to(top)))


def _script(task: RunnableTask, source: str, path: str) -> list[str]:
    """Start a script by the interpreter on its first line, so that it need not be executable."""
    first = os.fsdecode(disk.content(task.root, source).partition(b"\n")[0])
    return [*(first[2:].strip().split(maxsplit=1) if first.startswith("#!") else ["/bin/bash"]), path]
