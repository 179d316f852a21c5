"""The owner's two acts: signing a plan, and amending its harness."""

from msgspec import to_builtins
from msgspec.structs import asdict

from ohx import __version__
from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.core.progress import Progress
from ohx.output.wording import count
from ohx.sandbox.interface import Sandbox
from ohx.trial.history import Trial, TrialHistory, listed
from ohx.trial.pins import pin_all
from ohx.trial.plan import File, Known, Plan, TrialTask
from ohx.trial.records import Amendment, Grade, Harness, Locked, Proof, Reply
from ohx.trial.regrade import TaskReply, grade_all, grader_for, regrade
from ohx.trial.runtimes import Grader
from ohx.trust.record import to_json


def lock(trial: Trial, sandbox: Sandbox, again: bool, progress: Progress) -> tuple[TrialHistory, bool]:
    """Returns the history, and whether anything was signed: locking a locked plan changes nothing."""
    plan = trial.written
    with trial.alone():
        history = trial.history_if_locked()
        if history and history.attempts:
            stale = trial.staleness(history)
            if stale and (not again or history.plan.truth == plan.truth):
                raise SetupError("trial-begun", f"{stale.cause} The trial has begun.", stale.remedy)
            if not (stale or again):
                return history, False
        pins, held = pin_all(trial.sources, plan)
        grader = grader_for(trial, sandbox, plan, plan.grading, pins)
        if history and not trial.changes(history) and history.pins == pins:
            # A crash may come from the machine, such as from a key that was not set, and no edit mends that.
            crashed = any(attempt.failed for attempt in history.attempts)
            if not crashed and (history.attempts or history.editions[-1].harness == grader.harness):
                return history, False
        # Not through `encode`, which would sort the keys of a case's arguments.
        blobs = trial.store.put_all([to_json(to_builtins(plan)), *trial.sources.contents.values()])
        proofs = _prove(grader, plan, progress)
        body = Locked(ohx=__version__, plan=blobs[0], harness=grader.harness, proofs=proofs, pins=pins)
        trial.append("trial-plan", plan, body, [*blobs, *held])
        return trial.history(), True


def amend(trial: Trial, sandbox: Sandbox, why: str, progress: Progress) -> TrialHistory:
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
        grader = grader_for(trial, sandbox, plan, trial.written.grading, history.pins)
        if grader.harness != newest.harness:
            body = Amendment(
                ohx=__version__,
                lock=history.lock.id,
                why=why.strip(),
                harness=grader.harness,
                proofs=_prove(grader, plan, progress),
                replies=len(history.answered),
            )
            trial.append("trial-amendment", plan, body)
        elif not (newest.why and history.ungraded(newest)):  # Otherwise its regrading was interrupted.
            raise SetupError(
                "nothing-to-amend", "The harness is as it was signed.", "Edit [grading] in the plan first."
            )
        return catch_up(trial, grader, progress)


def catch_up(trial: Trial, newest: Grader, progress: Progress) -> TrialHistory:
    """Grades under earlier editions too, where they can be had, so that before and after cover the same cells."""
    history = trial.history()
    regrade(trial, history, history.editions[-1], newest, progress)
    for edition in filter(history.ungraded, history.editions[:-1]):
        try:
            grader = grader_for(trial, newest.sandbox, history.plan, edition.harness.grading, history.pins)
        except SetupError:
            continue
        if grader.harness == edition.harness:
            regrade(trial, history, edition, grader, progress)
    return trial.history()


def harness_changes(before: Harness, after: Harness) -> list[str]:
    def flat(harness: Harness) -> dict[str, str]:
        settings = {
            f"grading.{key}": encode(value).decode() for key, value in asdict(harness.grading).items()
        }
        digests = {"ohx's grading code": harness.grader[:8], "the packages' files": harness.installed[:8]}
        return settings | {"Python": harness.python, "node": harness.node} | digests

    old, new = flat(before), flat(after)
    return [f"{key} from {old[key] or 'none'} to {new[key] or 'none'}" for key in old if old[key] != new[key]]


def _prove(grader: Grader, plan: Plan, progress: Progress) -> tuple[Proof, ...]:
    def stored(task: TrialTask, answer: Known) -> TaskReply:
        reply = Reply(text=answer.text)
        if not answer.path.lower().endswith(".md"):
            reply = Reply(text="", files={task.answer: File(grader.store.put(answer.text.encode()))})
        return task.name, grader.store.put(encode(reply))

    known = [(task, answer, True) for task in plan.tasks.values() for answer in task.right]
    known += [(task, answer, False) for task in plan.tasks.values() for answer in task.wrong]
    replies = [stored(task, answer) for task, answer, _ in known]
    grades: dict[TaskReply, Grade] = {}
    grade_all(grader, plan, dict.fromkeys(replies), grades, progress, "Proving the checks")
    proofs = [_proof(*each, grades[reply]) for each, reply in zip(known, replies, strict=True)]
    for done, task in enumerate(grader.repositories.values(), 1):
        proofs += task.prove()
        progress("Proving the repositories' tasks", done, len(grader.repositories))
    return tuple(proofs)


def _proof(task: TrialTask, answer: Known, right: bool, found: Grade) -> Proof:
    def unproven(fault: str, remedy: str) -> SetupError:
        cause = f"The {'right' if right else 'wrong'} answer to {task.name}, {answer.path}, {fault}"
        return SetupError("checks-unproven", cause, f"{remedy} Nothing was signed.")

    said = "".join(f"\n{error}" for error in found.block_errors[:3])
    if right and found.faults:
        failed, first = count(found.total - found.passed, "check"), found.faults[0]
        raise unproven(
            f"fails {failed}.{said}\n{first.check}: {first.why}", "Mend the check, the answer or [grading]."
        )
    if not right and not found.faults:
        raise unproven("passes every check.", "Add a check that it fails.")
    if not right and not found.passed and (found.block_errors if task.script else not found.solutions):
        raise unproven(f"does not even load, which proves nothing.{said}", "Make it a plausible answer.")
    return Proof(task.name, answer.path, right, found.passed, found.total)
