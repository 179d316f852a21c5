"""Grade the stored replies that an edition has not graded yet, and sign the grades."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import gettempdir

from ohx.core.codec import decode, encode
from ohx.core.progress import Progress
from ohx.sandbox.interface import Sandbox
from ohx.sandbox.view import SYSTEM, homes, real
from ohx.trial.bench import Bench, Crowded
from ohx.trial.grade import grade
from ohx.trial.history import Edition, History, Trial
from ohx.trial.pool import Item, work_through
from ohx.trial.records import Grade, Grades, Reply
from ohx.trial.runtimes import Runtimes


def out_of_sight(trial: Trial) -> tuple[Path, ...]:
    """The store, the plan's private files, and what may hold copies: its folder, and git's history."""
    folder = trial.sources.path.parent
    around = [folder, *(above / ".git" for above in folder.parents if os.path.lexists(above / ".git"))]
    needed = [*homes(), real(gettempdir()), *map(real, SYSTEM)]
    around = [path for path in around if not any(each.is_relative_to(path) for each in needed)]
    return (real(trial.store.home), *around, *sorted(trial.sources.private))


def bench_for(trial: Trial, sandbox: Sandbox, runtimes: Runtimes) -> Bench:
    return Bench(trial.store, sandbox, runtimes, out_of_sight(trial))


def grade_each(
    items: Iterable[Item], work: Callable[[Item, bool], Grade], take: Callable[[Item, Grade], None]
) -> None:
    """Side by side, and then alone whichever ran out of time. `work` is told which it is."""
    crowded: list[Item] = []

    def beside_others(item: Item) -> Grade | None:
        try:
            return work(item, False)
        except Crowded:
            return None

    def sort_out(item: Item, found: Grade | None) -> None:
        if found is None:
            crowded.append(item)
        else:
            take(item, found)

    processors = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    work_through(items, beside_others, sort_out, min(8, processors))
    work_through(crowded, lambda item: work(item, True), take, 1)


def regrade(trial: Trial, history: History, edition: Edition, bench: Bench, progress: Progress) -> None:
    """The same reply to the same task is graded once."""
    plan, cells = history.plan, defaultdict(list)
    for attempt in history.ungraded(edition):
        cells[attempt.cell.task, attempt.reply or ""].append(attempt.cell.key)
    marks: dict[str, Grade] = {}
    total = sum(map(len, cells.values()))

    def work(item: tuple[str, str], alone: bool) -> Grade:
        reply = decode(trial.store.get(item[1]), Reply)
        return grade(bench, plan.tasks[item[0]], plan.measures, reply, alone=alone)

    def take(item: tuple[str, str], found: Grade) -> None:
        marks.update(dict.fromkeys(cells[item], found))
        progress("Grading", len(marks), total)

    try:
        grade_each(cells, work, take)
    finally:
        if marks:
            blob = trial.store.put(encode(marks))
            body = Grades(
                under=edition.record.id, marks=blob, sandbox=bench.sandbox.name, gaps=tuple(bench.gaps)
            )
            trial.append("trial-grades", plan, body, [blob])
