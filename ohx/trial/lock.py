"""The owner's two acts: signing a plan, and amending its harness."""

from msgspec import to_builtins
from msgspec.structs import asdict

from ohx import __version__
from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.core.progress import Progress
from ohx.output.wording import count
from ohx.sandbox.interface import Sandbox
from ohx.trial.bench import Bench
from ohx.trial.grade import grade
from ohx.trial.history import History, Trial, listed
from ohx.trial.plan import File, Known, Plan, Task
from ohx.trial.records import Amendment, Grade, Harness, Locked, Proof, Reply
from ohx.trial.regrade import bench_for, grade_each, regrade
from ohx.trial.runtimes import provide
from ohx.trust.record import to_json

_Known = tuple[Task, Known, bool]


def lock(trial: Trial, sandbox: Sandbox, again: bool, progress: Progress) -> tuple[History, bool]:
    """Also says whether anything was signed: locking a locked plan changes nothing."""
    plan = trial.written
    with trial.alone():
        history = trial.history_if_locked()
        if history and history.attempts:
            if not (stale := trial.staleness(history)):
                return history, False
            if not again or history.plan.truth == plan.truth:
                raise SetupError("trial-begun", f"{stale.cause} The trial has begun.", stale.remedy)
        bench = bench_for(trial, sandbox, provide(trial.store, plan, plan.grading))
        harness = bench.runtimes.harness
        if history and not trial.changes(history) and history.editions[-1].harness == harness:
            return history, False
        # Not through `encode`, which would sort the keys of a case's arguments.
        blobs = trial.store.put_all([to_json(to_builtins(plan)), *trial.sources.contents.values()])
        proofs = _prove(bench, plan, progress)
        body = Locked(ohx=__version__, plan=blobs[0], harness=harness, proofs=proofs)
        trial.append("trial-plan", plan, body, blobs)
        return trial.history(), True


def amend(trial: Trial, sandbox: Sandbox, why: str, progress: Progress) -> History:
    """The amendment is signed before any reply is regraded, so there is no trying one out."""
    if not why.strip():
        raise SetupError("usage", "--why is empty.", "Say what was wrong with the harness.")
    with trial.alone():
        history = trial.history()
        if fixed := [key for key in trial.changes(history) if not key.startswith("grading.")]:
            raise SetupError(
                "amendment-refused",
                f"An amendment can change only [grading], for all arms alike. This changes {listed(fixed)}.",
                "Put that back, or start over with `ohx trial lock --again`.",
            )
        plan, newest = history.plan, history.editions[-1]
        bench = bench_for(trial, sandbox, provide(trial.store, plan, trial.written.grading))
        if (harness := bench.runtimes.harness) != newest.harness:
            proofs, seen = _prove(bench, plan, progress), len(history.answered)
            body = Amendment(
                ohx=__version__,
                lock=history.lock.id,
                why=why.strip(),
                harness=harness,
                proofs=proofs,
                replies=seen,
            )
            trial.append("trial-amendment", plan, body)
        elif not (newest.why and history.ungraded(newest)):  # Otherwise its regrading was interrupted.
            raise SetupError(
                "nothing-to-amend", "The harness is as it was signed.", "Edit [grading] in the plan first."
            )
        history = trial.history()
        catch_up(trial, history, bench, progress)
        return trial.history()


def catch_up(trial: Trial, history: History, newest: Bench, progress: Progress) -> None:
    """Under earlier editions too, where they can still be had, so that before and after cover the same cells."""
    regrade(trial, history, history.editions[-1], newest, progress)
    for edition in history.editions[:-1]:
        if history.ungraded(edition):
            try:
                runtimes = provide(trial.store, history.plan, edition.harness.grading)
            except SetupError:
                continue
            if runtimes.harness == edition.harness:
                regrade(trial, history, edition, bench_for(trial, newest.sandbox, runtimes), progress)


def harness_changes(before: Harness, after: Harness) -> list[str]:
    def flat(harness: Harness) -> dict[str, str]:
        settings = {
            f"grading.{key}": encode(value).decode() for key, value in asdict(harness.grading).items()
        }
        digests = {"ohx's grading code": harness.grader[:8], "the packages' files": harness.installed[:8]}
        return settings | {"Python": harness.python, "node": harness.node} | digests

    old, new = flat(before), flat(after)
    return [f"{key} from {old[key] or 'none'} to {new[key] or 'none'}" for key in old if old[key] != new[key]]


def _prove(bench: Bench, plan: Plan, progress: Progress) -> tuple[Proof, ...]:
    known = [(task, each, True) for task in plan.tasks.values() for each in task.right]
    known += [(task, each, False) for task in plan.tasks.values() for each in task.wrong]
    grades: dict[int, Grade] = {}

    def work(index: int, alone: bool) -> Grade:
        task, answer, _ = known[index]
        reply = Reply(text=answer.text)
        if not answer.path.lower().endswith(".md"):
            reply = Reply(text="", files={task.answer: File(bench.store.put(answer.text.encode()))})
        return grade(bench, task, plan.measures, reply, alone=alone)

    def take(index: int, found: Grade) -> None:
        grades[index] = found
        progress("Proving the checks", len(grades), len(known))

    grade_each(range(len(known)), work, take)
    return tuple(_proof(each, grades[index]) for index, each in enumerate(known))


def _proof(known: _Known, found: Grade) -> Proof:
    task, answer, right = known
    said = "".join(f"\n{error}" for error in found.block_errors[:3])
    if right and found.faults:
        failed, first = count(found.total - found.passed, "check"), found.faults[0]
        cause = f"The right answer to {task.name}, {answer.path}, fails {failed}.{said}\n{first.check}: {first.why}"
        raise SetupError(
            "checks-unproven", cause, "Mend the check, the answer or [grading]. Nothing was signed."
        )
    if not right and not found.faults:
        cause = f"The wrong answer to {task.name}, {answer.path}, passes every check."
        raise SetupError("checks-unproven", cause, "Add a check that it fails. Nothing was signed.")
    if not right and not found.passed and (found.block_errors if task.script else not found.solutions):
        cause = (
            f"The wrong answer to {task.name}, {answer.path}, does not even load, which proves nothing.{said}"
        )
        raise SetupError("checks-unproven", cause, "Make it a plausible answer. Nothing was signed.")
    return Proof(task.name, answer.path, right, found.passed, found.total)
