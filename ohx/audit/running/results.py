"""What both checks do with their runs, for tasks and repositories alike."""

import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec.structs import replace

from ohx.audit.model import FileLine, RunningResult
from ohx.audit.rules.rule import UNNOTICED_FAULTS, Hit
from ohx.checks.python.faults.choose import Fault
from ohx.core.progress import Progress
from ohx.output.wording import count
from ohx.sandbox.processors import processors

SEED, MOST_FAULTS, MUTATION_SECONDS, DYNAMIC_SECONDS = 27, 100, 120, 300
LEAST_NOTICED = 90  # per cent
_FEWEST_IN_A_SAMPLE = 20
_STRING = re.compile(r"""(['"])(?:\\.|(?!\1)[^\\])*\1""")
_In = TypeVar("_In")
_Out = TypeVar("_Out")


class NotRun(Exception):
    """A check cannot run, and the message says why in whole sentences."""


def within(
    seconds: float, work: Callable[[_In], _Out], items: Sequence[_In], stage: str, progress: Progress
) -> list[tuple[_In, _Out]]:
    """Work on several items at once, and start none after the time is up."""
    deadline, done = time.monotonic() + seconds, []

    def in_time(item: _In) -> list[tuple[_In, _Out]]:
        return [(item, work(item))] if time.monotonic() < deadline else []

    progress(stage, 0, len(items))
    pool = ThreadPoolExecutor(min(processors(), 8))
    try:
        for number, answer in enumerate(pool.map(in_time, items), 1):
            done += answer
            progress(stage, number, len(items))
    finally:
        pool.shutdown(cancel_futures=True)
    return done


def mutation_trial(
    survivors: Sequence[tuple[str, int, str]], tried: int, late: int, *notes: str
) -> RunningResult:
    """A survivor is a file, a line and what was changed there."""
    if late:
        notes = (f"Time ran out before {count(late, 'more fault')}.", *notes)
    if not tried or (late and tried < _FEWEST_IN_A_SAMPLE):
        said = f"{count(tried, 'small fault')} could be judged, which is too few."
        raise NotRun(" ".join([said, *notes]))
    noticed = tried - len(survivors)
    counts = f"The tests noticed {noticed} of {count(tried, 'small fault')} ({100 * noticed // tried}%)"
    said = " ".join([f"{counts}.", *notes])
    if 100 * noticed >= LEAST_NOTICED * tried:
        return RunningResult("mutation", True, said)
    path, line, _ = min(survivors)
    flaw = UNNOTICED_FAULTS.flaw(
        Hit(FileLine(path, line), f"{counts}, which is under {LEAST_NOTICED}%"),
        remedy="For each surviving fault, add a case that fails with it, unless it changes nothing.",
        detail="\n".join(f"{path}:{line}: {change}" for path, line, change in sorted(survivors)),
    )
    return RunningResult("mutation", True, said, (flaw,))


def described(fault: Fault) -> str:
    """A credential that a fault has changed or cut is no longer recognised, so longer texts are left out."""
    before, after = (
        _STRING.sub(lambda text: text[0] if len(text[0]) < 8 else "'...'", code)
        for code in (fault.before, fault.after)
    )
    if before == after:
        return f"a text is changed in `{before[:70]}`"
    return replace(fault, before=before, after=after).describe()
