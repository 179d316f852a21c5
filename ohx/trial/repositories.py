"""An ohx task as a trial's check: the gate's verdict on an arm's work is its grade."""

from collections.abc import Iterator, Mapping

from ohx.core.codec import decode
from ohx.core.contract import Terms
from ohx.core.errors import MachineExhausted, Refusal, SandboxNotStarted, SetupError, StoreDamaged, Untrusted
from ohx.core.evidence import Evidence
from ohx.core.tasks import TaskTests
from ohx.core.tree import EXECUTABLE, FILE, SYMLINK, Entry, MadeFile, overlaid
from ohx.gate.public import Context, confirm_environment, judge_apart
from ohx.lab.sandboxed import ISOLATING_SANDBOX
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import load_contract, load_followed
from ohx.trial.pins import open_repository
from ohx.trial.plan import TrialTask
from ohx.trial.records import FailedCheck, Grade, Pin, Proof, Reply
from ohx.trial.sources import Sources

Files = dict[str, Entry | MadeFile]
_MOST_FAULTS = 5


class RepositoryTask:
    def __init__(self, sources: Sources, task: TrialTask, pin: Pin, sandbox: Sandbox) -> None:
        """Refuses a task that cannot be graded here, before an arm is paid to work on it."""
        assert task.repository
        self._sources, self._name, self._named = sources, task.name, task.repository
        self._pin, self._sandbox = pin, sandbox
        context = self.open()
        records = [record for record in context.project().records() if record.id == pin.contract]
        terms = decode(context.store.get(pin.terms), Terms)
        self.contract = load_followed(context.store, load_contract(context.store, records), terms)
        (self._task,) = terms.tasks
        self.prompt = task.prompt.strip() or f"{self._task.title}\n\n{self._task.summary}".strip()
        if (self._task.hidden or self._task.held_back) and sandbox.name != ISOLATING_SANDBOX:
            cause = (
                f"`task.{task.name}` has hidden tests, which the sandbox `{sandbox.name}` cannot keep secret."
            )
            raise SetupError("hidden-not-run", cause, "Run the trial on Linux with bubblewrap.")
        self._confirm(context)

    def open(self) -> Context:
        """Each thread needs a handle of its own."""
        return open_repository(self._sources, self._name, self._named)

    def start(self, context: Context, commit: str = "") -> Files:
        """The commit's files with the signed acceptance tests, which the author of a change may see."""
        files: Files = dict(context.repository.commit(commit or self._pin.commit).files)
        if part := self._task.acceptance:
            for path, content in decode(context.store.get(part.blob), TaskTests).contents():
                files[path] = MadeFile(files[path].mode if path in files else FILE, content)
        return files

    def grade(self, reply: Reply, gaps: dict[str, None]) -> Grade:
        context = self.open()
        files = {path: file for path, file in self.start(context).items() if path not in reply.files}
        written: Files = {}
        for path, file in reply.files.items():
            if file:
                mode = SYMLINK if path in reply.links else EXECUTABLE if file.executable else FILE
                written[path] = MadeFile(mode, context.store.get(file.blob))
        # A file may have taken the place of a folder that was kept from the agent.
        files = {path: written.get(path) or files[path] for path in overlaid(files, written)}
        try:
            evidence = self._judged(context, files)
        except (MachineExhausted, SandboxNotStarted, StoreDamaged):
            raise
        except Refusal as refusal:
            self._confirm(context)  # If the environment has changed, that is not the arm's doing.
            fault = FailedCheck(refusal.code, refusal.cause[:300])
            return Grade(passed=0, total=1, faults=(fault,), verdict="INVALID", rules=(refusal.code,))
        gaps.update(dict.fromkeys(evidence.sandbox.gaps))
        faults = _faults(evidence)
        return Grade(
            passed=int(evidence.verdict == "READY"),
            total=1,
            faults=tuple(faults[:_MOST_FAULTS]),
            verdict=evidence.verdict,
            rules=tuple(sorted({fault.check for fault in faults})),
        )

    def prove(self) -> Iterator[Proof]:
        """The start is the first wrong answer, or else an arm would score by doing nothing."""
        named, pin = self._named, self._pin
        known = [("start", named.commit, pin.commit)]
        known += [("right answer", rev, pin.known[rev]) for rev in named.right]
        known += [("wrong answer", rev, pin.known[rev]) for rev in named.wrong]
        for role, revision, commit in known:
            context, right = self.open(), role == "right answer"
            evidence = self._judged(context, self.start(context, commit))
            if evidence.verdict != (wanted := "READY" if right else "BLOCKED"):
                said = "".join(f"\n{fault.check}: {fault.why}" for fault in _faults(evidence)[:3])
                cause = f"The {role} of {self._name}, {revision}, is {evidence.verdict} and must be {wanted}.{said}"
                remedy = "Mend the task, or name another revision."
                if (role, evidence.verdict) == ("start", "READY"):
                    remedy = "Set `commit` to one from before the task was done."
                raise SetupError("checks-unproven", cause, f"{remedy} Nothing was signed.")
            yield Proof(self._name, revision, right, int(right), 1)

    def _judged(self, context: Context, files: Mapping[str, Entry | MadeFile]) -> Evidence:
        return judge_apart(context, self.contract, context.repository.assembled(files), self._sandbox)

    def _confirm(self, context: Context) -> None:
        try:
            confirm_environment(context, self.contract, context.repository.commit(self._pin.commit).files)
        except Untrusted as changed:
            changed.remedy = (
                "Put it back as it was. Or run `ohx accept` there, and then `ohx trial lock --again`."
            )
            raise


def _faults(evidence: Evidence) -> list[FailedCheck]:
    """Of hidden tests, a finding says only how many failed."""
    return [FailedCheck(f.rule, f.in_words[:300]) for f in evidence.findings if f.severity != "note"]
