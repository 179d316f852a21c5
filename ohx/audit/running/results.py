"""What both checks do with their runs, for tasks and repositories alike."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar

from msgspec.structs import replace

from ohx.audit.model import Flaw, Trial
from ohx.checks.python.faults.choose import Fault
from ohx.core.findings import Finding
from ohx.core.progress import Progress
from ohx.output.wording import count
from ohx.sandbox.processors import processors

Check = Literal["mutation", "dynamic"]
SEED, MOST_FAULTS, MUTATION_SECONDS, DYNAMIC_SECONDS = 27, 100, 120, 300
LEAST_NOTICED = 90  # per cent
_FEWEST_IN_A_SAMPLE = 20
Item = TypeVar("Item")
Answer = TypeVar("Answer")


class NotRun(Exception):
    """Says why, in whole sentences."""


def within(
    seconds: float, work: Callable[[Item], Answer], items: Sequence[Item], stage: str, progress: Progress
) -> list[tuple[Item, Answer]]:
    """Several at once. None starts after the time is up."""
    deadline, done = time.monotonic() + seconds, []

    def in_time(item: Item) -> list[tuple[Item, Answer]]:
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


def mutation_trial(survivors: Sequence[tuple[str, int, str]], tried: int, late: int, *notes: str) -> Trial:
    """A survivor is a file, a line and what was changed there."""
    if not tried or (late and tried < _FEWEST_IN_A_SAMPLE):
        said = f"{count(tried, 'small fault')} could be judged, which is too few."
        raise NotRun(" ".join([said, *_late(late, "fault"), *notes]))
    noticed = tried - len(survivors)
    counts = f"The tests noticed {noticed} of {count(tried, 'small fault')} ({100 * noticed // tried}%)"
    said = " ".join([f"{counts}.", *_late(late, "fault"), *notes])
    if 100 * noticed >= LEAST_NOTICED * tried:
        return Trial("mutation", True, said)
    path, line, _ = min(survivors)
    finding = Finding(
        rule="SG027",
        path=path,
        line=line,
        message=f"{counts}, which is under {LEAST_NOTICED}%",
        remedy="For each surviving fault, add a case that fails with it, unless it changes nothing.",
        detail="\n".join(f"{path}:{line}: {change}" for path, line, change in sorted(survivors)),
    )
    return Trial("mutation", True, said, (Flaw(finding, "medium"),))


def dynamic_trial(
    flaws: Sequence[Flaw], tried: int, untried: Mapping[str, Sequence[str]], *notes: str
) -> Trial:
    """`untried` has the names of submissions, by the reason."""
    counts = f"{len(flaws)} of {count(tried, 'submission')} got a pass."
    left_out = [f"Not tried, as {why}: {', '.join(names)}." for why, names in untried.items() if names]
    return Trial("dynamic", tried > 0, " ".join([counts, *left_out, *notes]), tuple(flaws))


def _late(number: int, noun: str) -> list[str]:
    return [f"Time ran out before {count(number, 'more ' + noun)}."] if number else []


def described(fault: Fault) -> str:
    """A credential that a fault has changed or cut is no longer recognised, so longer texts are left out."""

    def bare(code: str) -> str:
        return re.sub(
            r"""(['"])(?:\\.|(?!\1)[^\\])*\1""", lambda text: text[0] if len(text[0]) < 8 else "'...'", code
        )

    before, after = bare(fault.before), bare(fault.after)
    return (
        f"a text is changed in `{before[:70]}`"
        if before == after
        else replace(fault, before=before, after=after).describe()
    )
