"""Grade the stored replies that an edition has not graded yet, and sign the grades."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import gettempdir

from msgspec.structs import replace

from ohx.core.codec import decode, encode
from ohx.core.progress import Progress
from ohx.sandbox.interface import Sandbox
from ohx.sandbox.view import SYSTEM, homes, real
from ohx.trial.bench import Crowded
from ohx.trial.grade import grade
from ohx.trial.history import Edition, Trial, TrialHistory
from ohx.trial.plan import Grading, Plan
from ohx.trial.pool import work_through
from ohx.trial.records import Grade, Grades, Pin, Reply
from ohx.trial.repositories import RepositoryTask
from ohx.trial.runtimes import Grader, provide

TaskReply = tuple[str, str]  # a task's name, and the blob of a reply to it


def out_of_sight(trial: Trial) -> tuple[Path, ...]:
    """Lists the store, the plan's private files, and what may hold copies: its folder, and git's history."""
    folder = trial.sources.path.parent
    around = [folder, *(above / ".git" for above in folder.parents if os.path.lexists(above / ".git"))]
    needed = [*homes(), real(gettempdir()), *map(real, SYSTEM)]
    around = [path for path in around if not any(each.is_relative_to(path) for each in needed)]
    return (real(trial.store.home), *around, *sorted(trial.sources.private))


def grader_for(
    trial: Trial, sandbox: Sandbox, plan: Plan, grading: Grading, pins: Mapping[str, Pin]
) -> Grader:
    repositories = {
        name: RepositoryTask(trial.sources, plan.tasks[name], pin, sandbox) for name, pin in pins.items()
    }
    return replace(
        provide(trial.store, sandbox, out_of_sight(trial), plan, grading), repositories=repositories
    )


def grade_all(
    grader: Grader,
    plan: Plan,
    replies: Collection[TaskReply],
    grades: dict[TaskReply, Grade],
    progress: Progress,
    stage: str,
) -> None:
    """Fills `grades`, side by side and then alone for whichever ran out of time. An interruption keeps those done."""

    def work(item: TaskReply, alone: bool = False) -> Grade | None:
        reply = decode(grader.store.get(item[1]), Reply)
        try:
            return grade(grader, plan.tasks[item[0]], plan.measures, reply, alone=alone)
        except Crowded:
            return None

    def take(item: TaskReply, found: Grade | None) -> None:
        if found:
            grades[item] = found
            progress(stage, len(grades), len(replies))

    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    work_through(replies, work, take, min(8, processors))
    crowded = [item for item in replies if item not in grades]
    work_through(crowded, lambda item: work(item, alone=True), take, 1)


def regrade(
    trial: Trial, history: TrialHistory, edition: Edition, grader: Grader, progress: Progress
) -> None:
    """The same reply to the same task is graded once."""
    cells = {each.cell.key: (each.cell.task, each.reply or "") for each in history.ungraded(edition)}
    grades: dict[TaskReply, Grade] = {}
    try:
        grade_all(grader, history.plan, dict.fromkeys(cells.values()), grades, progress, "Grading")
    finally:
        if marks := {key: grades[item] for key, item in cells.items() if item in grades}:
            blob = trial.store.put(encode(marks))
            body = Grades(
                under=edition.record.id, marks=blob, sandbox=grader.sandbox.name, gaps=tuple(grader.gaps)
            )
            trial.append("trial-grades", history.plan, body, [blob])
