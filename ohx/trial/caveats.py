"""Where a trial left its plan, and what it cannot show."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from ohx.output.wording import count
from ohx.trial.history import TrialHistory
from ohx.trial.records import ABANDONED, CHANGED_NOTHING, CellAttempt

# A server may answer with the dated or pinned name of the model that was asked for.
_VERSION = r"(-\d{4}-\d\d-\d\d|-\d{4}|-\d{8}|@[\w.-]+|:latest)?"


def missing(history: TrialHistory, quote: bool) -> dict[str, Counter[str]]:
    """Counts the cells without a reply, by reason and by arm."""
    reasons = {attempt.cell: _with_words(attempt.missing, attempt, quote) for attempt in history.attempts}
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for cell in history.plan.cells():
        if cell not in history.answered:
            why = re.sub(r" \(\d+ tries\)$", "", reasons.get(cell, "not asked yet"))
            why = why if quote else "".join(why.partition(CHANGED_NOTHING)[:2])
            found[f"{cell.model}: {why}" if cell.model else why][cell.arm] += 1
    return found


def failed(history: TrialHistory, quote: bool) -> dict[str, Counter[str]]:
    """Counts the cells in which an arm crashed or gave up, by reason and by arm."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, attempt in history.answered.items():
        if attempt.failed:
            found[_with_words(attempt.failed, attempt, quote)][cell.arm] += 1
    return found


def _with_words(why: str, attempt: CellAttempt, quote: bool) -> str:
    return f"{why}: {attempt.said.rstrip('.')}" if quote and attempt.said else why


def of_arms(cells: Counter[str]) -> str:
    return f"{count(cells.total(), 'cell')} ({', '.join(f'{arm} {n}' for arm, n in sorted(cells.items()))})"


def deviations(history: TrialHistory, quote: bool) -> Iterator[str]:
    plan = history.plan
    for record, replies in history.other_locks:
        if replies:
            seen = f"{replies:,} {'reply' if replies == 1 else 'replies'}"
            yield f"Another version of this plan was locked at {record.time}, and has {seen} that this report leaves out."
    grouped: dict[str, Counter[str]] = defaultdict(Counter)
    for attempt in history.attempts:
        cell, model = attempt.cell, plan.models.get(attempt.cell.model)
        if attempt.substitute and attempt.reply:
            grouped[f"{attempt.substitute} stood in for {cell.model}"][cell.arm] += 1
        elif model and not attempt.substitute and not _is_served(model.id, attempt.served):
            grouped[f"Asked for {model.id}, the server said that {attempt.served} answered"][cell.arm] += 1
        if attempt.missing == ABANDONED:
            grouped["A run ended with work under way, which may have been paid for"][cell.arm] += 1
        elif attempt.missing and cell in history.answered:
            grouped["A try got no reply, and a later run got one"][cell.arm] += 1
        for remark in attempt.remarks:
            where = "a reply" if plan.arms[cell.arm].kind == "request" else "an agent's run"
            grouped[f"In {where}, {remark}"][cell.arm] += 1
    yield from (f"{what}: {of_arms(cells)}." for what, cells in grouped.items())
    yield from (
        f"Missing, and not counted as failed: {of_arms(cells)}; {why}."
        for why, cells in missing(history, quote).items()
    )


def _is_served(asked: str, served: str) -> bool:
    return not served or bool(re.fullmatch(re.escape(asked) + _VERSION, served))


def limits(history: TrialHistory) -> Iterator[str]:
    plan, newest = history.plan, history.editions[-1]
    tasks = plan.tasks.values()
    yield (
        f"The result holds for {count(len(tasks), 'task')} that the plan's author chose, and for what their "
        "checks test. The intervals treat those tasks as a random sample."
    )
    yield "The record shows that the plan was signed before these replies. It cannot show what was tried elsewhere."
    if plan.date:
        yield f"The plan dates itself {plan.date}. That is a claim: it was signed at {history.lock.time}."
    if after := sum(edition.replies > 0 for edition in history.editions):
        yield f"The harness was amended {count(after, 'time')} after replies could be seen."
    if scripted := [arm.name for arm in plan.arms.values() if arm.script]:
        yield f"Scripted arms ({', '.join(scripted)}) repeat themselves, so more runs of them add no evidence."
    if unproven := [task.name for task in tasks if not (task.repository or (task.right and task.wrong))]:
        yield f"Not proved on both a right and a wrong answer: the checks of {', '.join(unproven)}."
    for name, pin in history.pins.items():
        named = plan.tasks[name].repository
        proved = "" if named and named.right else " No right answer showed that it can be done."
        yield f"{name} is the task {pin.task} at commit {pin.commit[:10]}, under the contract {pin.contract[:12]}.{proved}"
    if declared := [arm.name for arm in plan.arms.values() if arm.outage_status]:
        yield f"An outage is taken at a command's word, by its exit status ({', '.join(declared)})."
    if coded := sum(check.code is not None for task in tasks for check in task.checks):
        yield f"Checks written as code ({coded}) share a process with the answer, and code aimed at them can pass them."
    if len(plan.models) > 1 and len({arm.models for arm in plan.arms.values()}) > 1:
        yield "The arms do not all use the same models, so a difference may be the models'."
    short: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, attempt in history.answered.items():
        if attempt.cut_short:
            short[attempt.cut_short][cell.arm] += 1
    yield from (f"Graded as it stood, though it {how}: {of_arms(cells)}." for how, cells in short.items())
    if any(arm.command for arm in plan.arms.values()):
        yield "ohx cannot see the tokens that a command spends, or which model it asks."
    gaps = dict.fromkeys((*newest.gaps, *(gap for attempt in history.attempts for gap in attempt.gaps)))
    yield from (f"The sandbox: {gap}" for gap in gaps)
