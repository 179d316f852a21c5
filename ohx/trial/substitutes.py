"""Whose scores a substitute's are. They never go to the model that it stood in for."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ohx.trial.caveats import of_arms
from ohx.trial.history import TrialHistory
from ohx.trial.plan import Cell
from ohx.trial.scores import Graded


def names(history: TrialHistory) -> dict[Cell, str]:
    """Gives each substitute's cells its own name, which has spaces and so is no model's of the plan."""
    return {
        cell: f"{attempt.substitute} (for {cell.model})"
        for cell, attempt in history.answered.items()
        if attempt.substitute
    }


def counted(history: TrialHistory, graded: Graded) -> Graded:
    """Leaves out the substitutes' cells where an arm stands for its model."""
    if not _arms_differ_in_models(history):
        return graded
    return {cell: grade for cell, grade in graded.items() if not history.answered[cell].substitute}


def notices(history: TrialHistory) -> Iterator[str]:
    cells: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, name in names(history).items():
        cells[name][cell.arm] += 1
    how = "They count for their arms, and are paired only with each other."
    if _arms_differ_in_models(history):
        how = "The arms differ in their models, so these count as missing, and are scored only under Models."
    yield from (f"{name} answered {of_arms(arms)}. {how}" for name, arms in cells.items())


def _arms_differ_in_models(history: TrialHistory) -> bool:
    return len({arm.models for arm in history.plan.arms.values()}) > 1
