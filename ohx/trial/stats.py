"""Intervals and paired differences. Only a report imports this."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from ohx.core.errors import SetupError

try:
    from scipy import stats
except ImportError as error:
    raise SetupError(
        "extra-missing",
        "A trial's report needs SciPy, which is in ohx's `trial` extra.",
        "In a clone of ohx, run `uv tool install '.[trial]'` or `pip install '.[trial]'`.",
    ) from error

_RESAMPLES = 2**14  # Up to 14 tasks that differ, every arrangement is counted.
SAME = 1e-9


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float


class Paired(Struct, frozen=True):
    tasks: int
    difference: float
    low: float | None  # None: the tasks show no spread to estimate it from
    high: float | None
    p: float
    fewest_tasks: int  # that must differ before the test can tell anything
    clear: bool


def estimate(scores: Sequence[float], confidence: float) -> Estimate:
    """Clopper-Pearson, with each score as one observation: the checks of one reply pass or fail together."""
    size, total, tail = len(scores), sum(scores), (1 - confidence) / 2
    low = stats.beta.ppf(tail, total, size - total + 1) if total > SAME else 0
    high = stats.beta.ppf(1 - tail, total + 1, size - total) if total < size - SAME else 1
    return Estimate(fmean(scores), float(low), float(high))


def paired(differences: Sequence[float], confidence: float) -> Paired:
    """One difference for each task. It is clear only if the t interval and the sign-flip test agree."""
    mean, low, high = fmean(differences), None, None
    if max(differences) - min(differences) > SAME:
        ends = stats.t.interval(confidence, len(differences) - 1, loc=mean, scale=stats.sem(differences))
        low, high = max(-1.0, float(ends[0])), min(1.0, float(ends[1]))
    p, differing = 1.0, [each for each in differences if abs(each) > SAME]
    if len(differing) > 1:
        found = stats.permutation_test(
            (differing,),
            lambda sample, axis: sample.sum(axis=axis).round(9),
            permutation_type="samples",
            vectorized=True,
            n_resamples=_RESAMPLES,
            batch=1024,
            random_state=0,
        )
        p = float(found.pvalue)
    fewest = next(size for size in range(1, 64) if 2 / 2**size < 1 - confidence)
    apart = low is None or high is None or low > 0 or high < 0
    return Paired(len(differences), mean, low, high, p, fewest, apart and p < 1 - confidence)
