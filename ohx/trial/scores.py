"""From grades to scores. The task is the unit: more runs of one task say nothing about other tasks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from ohx.output.wording import count
from ohx.trial.plan import Cell, Plan
from ohx.trial.records import Grade
from ohx.trial.stats import SAME, Estimate, Paired, estimate, paired

Graded = Mapping[Cell, Grade]


class Bounds(Struct, frozen=True):
    """Where a figure would lie if the missing cells all went against it, and if all went its way."""

    least: float
    most: float


class ArmScore(Struct, frozen=True, kw_only=True):
    replies: int
    missing: int  # planned cells without a grade
    passed: int  # checks
    checks: int
    solved: int  # replies that passed every check
    score: Estimate | None
    failed: int  # replies in which the arm crashed or gave up
    bounds: Bounds | None  # None if no cell is missing


class Comparison(Struct, frozen=True):
    arm: str
    baseline: str
    confidence: float
    paired: Paired | None
    conclusion: str
    bounds: Bounds | None = None  # of the difference; None if no cell is missing
    settled: bool = True  # at both bounds, the same arm would be called better, or neither


def value(plan: Plan, grade: Grade) -> float:
    return (
        grade.passed / grade.total if plan.measures.score == "checks" else float(grade.passed == grade.total)
    )


def by_task(plan: Plan, graded: Graded) -> dict[str, float]:
    values = defaultdict(list)
    for cell, grade in graded.items():
        values[cell.task].append(value(plan, grade))
    return {task: fmean(each) for task, each in values.items()}


def of_arm(graded: Graded, arm: str) -> Graded:
    return {cell: grade for cell, grade in graded.items() if cell.arm == arm}


def score(plan: Plan, graded: Graded, planned: int, *, one_task: bool = False) -> ArmScore:
    values = (
        [value(plan, grade) for grade in graded.values()] if one_task else [*by_task(plan, graded).values()]
    )
    total, missing = sum(value(plan, grade) for grade in graded.values()), planned - len(graded)
    return ArmScore(
        failed=sum(bool(grade.failed) for grade in graded.values()),
        # Every task has as many cells, so with none missing the mean over tasks is the mean over cells.
        bounds=Bounds(total / planned, (total + missing) / planned) if missing else None,
        replies=len(graded),
        missing=missing,
        passed=sum(grade.passed for grade in graded.values()),
        checks=sum(grade.total for grade in graded.values()),
        solved=sum(grade.passed == grade.total for grade in graded.values()),
        score=estimate(values, plan.measures.confidence) if values else None,
    )


def comparisons(plan: Plan, graded: Graded, stand_ins: Mapping[Cell, str] = {}) -> list[Comparison]:
    """Compares each arm with the baseline. They share the chance of a false finding (Bonferroni)."""
    baseline, found, planned = plan.measures.baseline, [], plan.cells()
    confidence = 1 - (1 - plan.measures.confidence) / (len(plan.arms) - 1)
    for arm in (name for name in plan.arms if name != baseline):
        differences = _differences(plan, graded, arm, baseline, stand_ins)
        result = paired(differences, confidence) if differences else None
        made = Comparison(arm, baseline, confidence, result, _conclusion(arm, baseline, result, differences))
        missing = [cell for cell in planned if cell.arm in (arm, baseline) and cell not in graded]
        found.append(_bounded(plan, graded, stand_ins, made, missing) if missing else made)
    return found


def _bounded(
    plan: Plan, graded: Graded, stand_ins: Mapping[Cell, str], made: Comparison, missing: Sequence[Cell]
) -> Comparison:
    """Compares again with every missing cell won by the baseline, and then by the arm."""
    ends = []
    # A missing cell would be asked of whichever model its partner had.
    partners = {replace(cell, arm=""): name for cell, name in stand_ins.items()}
    asked = {cell: partners.get(replace(cell, arm=""), "") for cell in missing}
    for winner in (made.baseline, made.arm):
        filled = {cell: Grade(passed=int(cell.arm == winner), total=1) for cell in missing}
        differences = _differences(
            plan, {**graded, **filled}, made.arm, made.baseline, {**stand_ins, **asked}
        )
        ends.append(paired(differences, made.confidence))
    settled = all(_better(end) == _better(made.paired) for end in ends)
    conclusion = made.conclusion
    if _better(made.paired) and not settled:
        conclusion += " The missing cells could overturn that."
    bounds = Bounds(ends[0].difference, ends[1].difference)
    return replace(made, bounds=bounds, settled=settled, conclusion=conclusion)


def _better(found: Paired | None) -> int:
    return 0 if found is None or not found.clear else 1 if found.difference > 0 else -1


def _differences(
    plan: Plan, graded: Graded, arm: str, baseline: str, stand_ins: Mapping[Cell, str]
) -> list[float]:
    """Arms with the same models are paired by the model that answered, so that it cannot pass for a difference."""
    same_models = plan.arms[arm].models == plan.arms[baseline].models
    values: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for cell, grade in sorted(graded.items(), key=lambda item: item[0]):
        model = stand_ins.get(cell) or cell.model
        values[cell.task, model if same_models else ""][cell.arm].append(value(plan, grade))
    per_task = defaultdict(list)
    for (task, _), arms in values.items():
        if arm in arms and baseline in arms:
            per_task[task].append(fmean(arms[arm]) - fmean(arms[baseline]))
    return [fmean(each) for each in per_task.values()]


def _conclusion(arm: str, baseline: str, found: Paired | None, differences: list[float]) -> str:
    if found is None:
        return f"The sample is too small to tell: no task has replies from both {arm} and {baseline}."
    tasks, points = count(found.tasks, "task"), f"{abs(found.difference) * 100:.1f} points"
    ahead, behind = (arm, baseline) if found.difference > 0 else (baseline, arm)
    if found.clear:
        return f"{ahead} did better than {behind}, by {points} over {tasks}."
    lead = (
        f"{ahead} leads {behind} by {points}"
        if abs(found.difference) > SAME
        else f"{arm} and {baseline} are level"
    )
    differing = sum(abs(each) > SAME for each in differences)
    why = "a difference of this size could be chance"
    if differing < found.fewest_tasks:
        why = f"they differ on {differing} of {tasks}, and it takes at least {found.fewest_tasks}"
    return f"{lead}. The sample is too small to tell which is better: {why}."


def means(plan: Plan, graded: Graded) -> dict[str, float]:
    tasks = {arm: by_task(plan, of_arm(graded, arm)) for arm in plan.arms}
    return {arm: fmean(each.values()) for arm, each in tasks.items() if each}


def highest(values: Mapping[str, float]) -> list[str]:
    """Returns the leading arms, or none if all are level."""
    top = [arm for arm, each in values.items() if each > max(values.values()) - SAME]
    return top if len(top) < len(values) else []
