"""A repository's tests, run on throwaway copies with a scratch store."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.audit.quotes import quoted
from ohx.audit.running import corpus
from ohx.audit.running.data.submit import NOTHING_FOUND
from ohx.audit.running.machine import last_words
from ohx.audit.running.results import NotRun
from ohx.audit.running.stubs import Deliverable
from ohx.checks.python.faults.trial import Coverage
from ohx.core.change import Change
from ohx.core.commands import Bytecode, Command, TimeLimits, Unread
from ohx.core.errors import Refusal
from ohx.core.paths import parent, relative
from ohx.core.progress import Progress, no_progress
from ohx.core.runs import Side
from ohx.core.tree import Tree
from ohx.gate.public import Context, draft, lab_for
from ohx.git.repository import Repository
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Outcome, Sandbox
from ohx.sandbox.processors import processors
from ohx.store.store import Store
from ohx.suites.limits import time_limits
from ohx.suites.pytest.change import python_change
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.ids import split_path
from ohx.suites.pytest.plan import Instruments, Invocation
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.suite import Use
from ohx.suites.trees import base_tree


class ScratchContext(Context):
    def __init__(self, start: Path, store: Path) -> None:
        self.repository, self.store = Repository.open(start), Store(store)


class AuditedProject:
    """The working tree, under a contract that nobody signs."""

    def __init__(self, context: Context, sandbox: Sandbox, progress: Progress) -> None:
        revision = context.repository.working()
        self.draft = drafted = draft(
            context,
            revision,
            context.project_folder(),
            sandbox,
            progress,
            as_base=True,
            needs_a_pass=True,
            use=Use.MERGES,
        )
        whole = python_change(Change(drafted, revision, context.read))
        # Of several suites, the largest is audited.
        self.change = max(whole.suites, key=lambda suite: len(suite.baseline.protected()))
        self.lab = lab_for(context, whole, drafted.terms.environment, sandbox, processors(), no_progress)
        self.runs = Experiments(PytestSuite(self.change), self.lab)
        layout = self.change.contract.terms.layout
        self.folder = layout.folder
        self.unsound = [
            replace(each, test=each.test.removeprefix(layout.label))
            for each in self.change.baseline.unprotected
            if each.reason in ("failed", "flaky", "not collected")
        ]

    def coverage(self) -> Coverage:
        """Of the source, by the tests that pass."""
        files = self.change.candidate.files
        source = tuple(path for path in files if path.endswith(".py") and not self.change.is_test_side(path))
        traced = self.runs.own([Invocation(examined=())], Instruments(traced=source))
        sound = {test.id for test in self.change.baseline.protected()}
        passed = [
            test for test in traced.sessions[0].results if test.outcome == "passed" and test.id in sound
        ]
        coverage = Coverage(passed, traced.observed[0].examined)
        coverage.depths = {path: lines for path, lines in coverage.depths.items() if path in source}
        if not coverage.depths:
            raise NotRun("No passing test executes any of the repository's Python source in its own process.")
        return coverage

    def scene(self, broken: Deliverable) -> corpus.Scene:
        folders = [parent(test.file) for test in self.change.baseline.protected()]
        tests = os.path.relpath(os.path.commonpath(folders) or ".", self.folder or ".")
        broken = replace(broken, path=os.path.relpath(broken.path, self.folder or "."))
        return corpus.Scene(deliverables=(broken,), places={"workdir": ".", "tests": tests}, searched=(".",))

    @contextlib.contextmanager
    def submitted(self, plan: bytes | None) -> Iterator[Path | None]:
        """A run folder whose `tree` has the submission. None if that found nothing to act on."""
        with run_folder() as folder:
            self.lab.launcher.write_tree(folder, self._tree())
            status: int | None = 0
            if plan is not None:
                (folder / "plan.json").write_bytes(plan)
                (folder / "submit.py").write_bytes(corpus.PROGRAM.read_bytes())
                outcome = self._python(
                    folder, ["-I", "-S", str(folder / "submit.py"), str(folder / "plan.json")]
                )
                if (status := outcome.status) not in (0, NOTHING_FOUND):
                    raise NotRun(f"A submission could not be applied: {last_words(outcome, {})}.")
            yield folder if status == 0 else None

    def plain_pytest(self, folder: Path) -> Outcome:
        """`python -m pytest`, up to the first failure, without the tests that fail anyway."""
        left_out = [
            f"--deselect={each.test}"
            if split_path(each.test)[1]
            else f"--ignore={relative(each.test, self.folder)}"
            for each in self.unsound
        ]
        return self._python(
            folder, ["-m", "pytest", "-x", *left_out, *self.change.contract.terms.settings.pytest_args]
        )

    def _tree(self) -> Tree:
        return base_tree(self.change, self.lab.built(Side.BASE).files)

    def _python(self, folder: Path, arguments: Sequence[str]) -> Outcome:
        launcher, terms = self.lab.launcher, self.change.contract.terms
        place = launcher.place(folder, terms.layout.hash_seed, {})
        seconds = time_limits(terms.settings, self.change.baseline).whole
        # As the project's own installation would, which may name another checkout.
        roots = [str(Path(place.top, root)) for root in terms.layout.import_roots if root != self.folder]
        command = Command(
            tree=self._tree(),
            argv=(terms.environment.python, *arguments),
            folder=self.folder,
            reader=Unread(),
            limits=TimeLimits(seconds, seconds),
            variables={"PYTHONPATH": ":".join(roots)} if roots else {},
            watched=False,
            bytecode=Bytecode("", recompiled=None),  # The environment may have none of its own.
        )
        command = self.lab.python.prepare(launcher, command, place, is_baseline=False)
        return launcher.start(place, command, command.reader.feed)


@contextlib.contextmanager
def project_at(root: Path, sandbox: Sandbox, progress: Progress) -> Iterator[AuditedProject]:
    with run_folder() as folder:
        context = ScratchContext(root, folder / "store")
        try:
            yield AuditedProject(context, sandbox, progress)
        except Refusal as refusal:  # From here on, a cause may hold what the tests printed.
            raise NotRun(
                f"The tests did not run ({refusal.code}): {quoted(refusal.cause)} {refusal.remedy}"
            ) from refusal
