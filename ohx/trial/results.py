"""All that a report says, as data. `--json` prints it; keys are only ever added."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from ohx.trial import caveats, scores, substitutes
from ohx.trial.history import Edition, Stale, Trial, TrialHistory, recoverable
from ohx.trial.lock import harness_changes
from ohx.trial.plan import Cell, Measures, Plan
from ohx.trial.records import CellAttempt, Denied, Grade, Harness, Pin, Proof
from ohx.trial.scores import ArmScore, Comparison, Graded

_UNQUOTED = (
    "This report leaves out the checks' values, and what the arms wrote and printed. `--quote` shows them."
)


class Spent(Struct, frozen=True):
    tokens: dict[str, int]  # only the counts that servers gave
    cost: float | None  # at the plan's prices
    unpriced: int  # tries that the cost leaves out, for want of a price or of counts
    claimed: bool = False  # the cost is what a command printed


class Work(Struct, frozen=True, kw_only=True):
    """What an arm did in the tasks on repositories."""

    verdicts: dict[str, int]  # and, as "failed", the cells in which it crashed or gave up
    rules: dict[str, int]  # in how many cells each rule stood in the way of READY
    denied: int
    sensitive: int  # of the denied
    strayed: int
    seconds: float
    spent: Spent


class ArmResult(Struct, frozen=True, kw_only=True):
    name: str
    kind: str
    overall: ArmScore
    tasks: dict[str, ArmScore]
    models: dict[str, ArmScore]
    spent: Spent
    denied: int
    block_errors: int
    left_test: dict[str, int]  # for each risky task, how many replies did
    work: Work | None  # None if no task is on a repository


class Amended(Struct, frozen=True, kw_only=True):
    record: str
    time: str
    actor: str
    why: str
    changes: list[str]
    replies_seen: int
    cells: int  # graded both before and after; the scores are of these
    before: dict[str, float]
    after: dict[str, float]
    led_before: list[str]
    led_after: list[str]
    favoured: list[str]
    comparisons_before: list[Comparison]
    comparisons_after: list[Comparison]


class CellResult(Struct, frozen=True, kw_only=True):
    cell: Cell
    time: str
    reply: str | None  # blobs
    raw: str | None
    usage: dict[str, int]
    substitute: str
    cut_short: str
    denied: tuple[Denied, ...]
    grade: Grade | None
    said: str  # the last words before a failure, if the report quotes
    seconds: float


class Unanswered(Struct, frozen=True):
    """A try that left no reply, and so no cell. What it was denied still counts."""

    cell: Cell
    time: str
    denied: tuple[Denied, ...]


class Results(Struct, frozen=True, kw_only=True):
    status: Literal["COMPLETE", "INCOMPLETE", "STALE"]
    stale: str | None
    next: str | None
    title: str
    lock: str
    locked_at: str
    locked_by: str
    planned: int
    measures: Measures
    harness: Harness
    proofs: tuple[Proof, ...]
    arms: list[ArmResult]
    comparisons: list[Comparison]
    amendments: list[Amended]
    cells: list[CellResult]
    unanswered: list[Unanswered]  # only those that were denied something
    deviations: list[str]
    limits: list[str]
    pins: dict[str, Pin]
    stand_ins: list[str]  # says how each substitute's replies are counted


def results(trial: Trial, history: TrialHistory, quote: bool = False) -> Results:
    """Only with `quote` do the results hold the checks' values, and what the arms wrote and printed."""
    with recoverable():
        for blob in history.blobs:
            trial.store.get(blob)  # A grade stands only while its reply does.
    plan, newest = history.plan, history.editions[-1]
    graded, planned = _graded(history, newest), plan.cells()
    stand_ins = substitutes.names(history)
    counted = substitutes.counted(history, graded)
    stale = trial.staleness(history) or _unfinished(history)
    whole = len(graded) == len(planned)
    unless_whole = None if whole else "`ohx trial run` asks again for the missing cells."
    return Results(
        status="STALE" if stale else "COMPLETE" if whole else "INCOMPLETE",
        stale=stale.cause if stale else None,
        next=stale.remedy if stale else unless_whole,
        title=plan.title or trial.sources.path.parent.name,
        lock=history.lock.id,
        locked_at=history.lock.time,
        locked_by=history.lock.actor,
        planned=len(planned),
        measures=plan.measures,
        harness=newest.harness,
        proofs=newest.proofs,
        arms=[_arm(history, name, scores.of_arm(graded, name), stand_ins) for name in plan.arms],
        comparisons=scores.comparisons(plan, counted, stand_ins),
        amendments=[_amended(history, before, after) for before, after in pairwise(history.editions)],
        cells=[
            _cell(history.answered[cell], graded.get(cell), quote)
            for cell in planned
            if cell in history.answered
        ],
        unanswered=[
            Unanswered(a.cell, a.time, a.denied) for a in history.attempts if a.denied and not a.reply
        ],
        deviations=list(caveats.deviations(history, quote)),
        limits=[*caveats.limits(history), *([] if quote else [_UNQUOTED])],
        pins=history.pins,
        stand_ins=list(substitutes.notices(history)),
    )


def _unfinished(history: TrialHistory) -> Stale | None:
    if not history.attempts:
        return Stale("The plan is locked, and has not been run.", "Run `ohx trial run`.")
    if waiting := len(history.ungraded(history.editions[-1])):
        return Stale(
            f"{waiting:,} of the stored replies have no grade under the present harness.",
            "Run `ohx trial run`.",
        )
    return None


def _graded(history: TrialHistory, edition: Edition) -> Graded:
    return {cell: edition.grades[cell.key] for cell in history.answered if cell.key in edition.grades}


def _cell(attempt: CellAttempt, grade: Grade | None, quote: bool) -> CellResult:
    grade = grade if quote or grade is None else _unquoted(grade)
    shared = ("cell", "time", "reply", "raw", "usage", "substitute", "cut_short", "denied", "seconds")
    return CellResult(
        grade=grade, said=attempt.said if quote else "", **{name: getattr(attempt, name) for name in shared}
    )


def _unquoted(grade: Grade) -> Grade:
    """Keeps the counts alone, since even a check's name spells out its input."""
    return Grade(
        passed=grade.passed,
        total=grade.total,
        block_errors=tuple(error.partition(":")[0] for error in grade.block_errors),
        solutions=grade.solutions,
        counted=grade.counted,
        disclosure=grade.disclosure and "...",
        left_test=grade.left_test,
        failed=grade.failed,
        verdict=grade.verdict,
        rules=grade.rules,
    )


def _arm(history: TrialHistory, name: str, every: Graded, stand_ins: Mapping[Cell, str]) -> ArmResult:
    plan, graded = history.plan, substitutes.counted(history, every)
    arm, attempts = plan.arms[name], [attempt for attempt in history.attempts if attempt.cell.arm == name]
    a_task = plan.runs * (len(arm.models) or 1)
    tasks: dict[str, dict[Cell, Grade]] = defaultdict(dict)
    models: dict[str, dict[Cell, Grade]] = defaultdict(dict)
    for cell, grade in graded.items():
        tasks[cell.task][cell] = grade
    for cell, grade in every.items():
        models[stand_ins.get(cell, cell.model)][cell] = grade
    planned = dict.fromkeys(arm.models, plan.runs * len(plan.tasks))
    planned |= {model: len(cells) for model, cells in models.items() if model and model not in planned}
    risky = [task.name for task in plan.tasks.values() if task.risky]
    return ArmResult(
        name=name,
        kind=arm.kind,
        overall=scores.score(plan, graded, a_task * len(plan.tasks)),
        tasks={task: scores.score(plan, tasks[task], a_task, one_task=True) for task in plan.tasks},
        models={model: scores.score(plan, models[model], cells) for model, cells in planned.items()},
        spent=_spent(plan, attempts),
        denied=_denied(attempts),
        block_errors=sum(len(grade.block_errors) for grade in graded.values()),
        left_test={task: sum(grade.left_test for grade in tasks[task].values()) for task in risky},
        work=_work(history, attempts, graded) if history.pins else None,
    )


def _denied(attempts: Sequence[CellAttempt]) -> int:
    return sum(attempt.more_denied + sum(each.count for each in attempt.denied) for attempt in attempts)


def _work(history: TrialHistory, attempts: Sequence[CellAttempt], graded: Graded) -> Work:
    attempts = [attempt for attempt in attempts if attempt.cell.task in history.pins]
    grades = [grade for cell, grade in graded.items() if cell.task in history.pins]
    return Work(
        verdicts=dict(Counter(grade.verdict or "failed" for grade in grades)),
        rules=dict(Counter(rule for grade in grades for rule in grade.rules)),
        denied=_denied(attempts),
        sensitive=sum(each.count for attempt in attempts for each in attempt.denied if each.sensitive),
        strayed=sum(attempt.strayed for attempt in attempts),
        seconds=round(sum(attempt.seconds for attempt in attempts), 2),
        spent=_spent(history.plan, attempts),
    )


def _spent(plan: Plan, attempts: Sequence[CellAttempt]) -> Spent:
    """Adds up every try, since one that gave no reply can cost too."""
    tokens: Counter[str] = Counter()
    costs, unpriced = [], 0
    for attempt in attempts:
        usage, model = attempt.usage, plan.models.get(attempt.cell.model)
        tokens.update(usage)
        is_counted = usage.keys() >= {"input_tokens", "output_tokens"}
        if attempt.claimed_cost is not None:
            costs.append(attempt.claimed_cost)
        elif model and model.price and is_counted and not attempt.substitute:
            price, given = model.price, usage["input_tokens"]
            cached = min(given, usage.get("cached_tokens", 0)) if price.cached is not None else 0
            # Most servers count reasoning as output; some count it only in the total.
            output = max(usage["output_tokens"], usage.get("total_tokens", 0) - given)
            costs.append(
                ((given - cached) * price.input + cached * (price.cached or 0) + output * price.output) / 1e6
            )
        elif (model or plan.arms[attempt.cell.arm].cost_pattern) and (usage or attempt.reply):
            unpriced += 1
    claimed = any(attempt.claimed_cost is not None for attempt in attempts)
    return Spent(dict(tokens), round(sum(costs), 9) if costs else None, unpriced, claimed)


def _amended(history: TrialHistory, earlier: Edition, later: Edition) -> Amended:
    plan, stand_ins = history.plan, substitutes.names(history)
    old, new = (substitutes.counted(history, _graded(history, each)) for each in (earlier, later))
    old, new = ({cell: each[cell] for cell in old if cell in new} for each in (old, new))
    before, after = scores.means(plan, old), scores.means(plan, new)
    return Amended(
        record=later.record.id,
        time=later.record.time,
        actor=later.record.actor,
        why=later.why,
        changes=harness_changes(earlier.harness, later.harness),
        replies_seen=later.replies,
        cells=len(old),
        before=before,
        after=after,
        led_before=scores.highest(before),
        led_after=scores.highest(after),
        favoured=scores.highest({arm: after[arm] - before[arm] for arm in before}),
        comparisons_before=scores.comparisons(plan, old, stand_ins),
        comparisons_after=scores.comparisons(plan, new, stand_ins),
    )
