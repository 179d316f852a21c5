"""How much work a search may do. Budgets count sessions and CPU time, so that a busy machine gives the same verdict.

The sandbox's clock only ends a session that hangs. Such a session shows nothing, and leaves a gap.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from ohx.checks.python.gaming.rules import SEARCH_CUT_SHORT
from ohx.core.findings import Gap
from ohx.core.results import Result, Session
from ohx.suites.pytest.experiments import Experiment, Experiments, Probed

_Item = TypeVar("_Item")
GROUPS_AT_ONCE = 8
_CPU_SECONDS_TO_START, _SLACK = 10, 10


def in_groups(items: Sequence[_Item]) -> list[Sequence[_Item]]:
    """A few items each get a group of their own. More share the groups, since each group costs sessions."""
    size = max(1, math.ceil(len(items) / GROUPS_AT_ONCE))
    return [items[start : start + size] for start in range(0, len(items), size)]


def cpu_seconds_for(tests: Iterable[Result]) -> float:
    """An edit of ours can make the code loop for ever. This ends it, however busy the machine is."""
    return _CPU_SECONDS_TO_START + _SLACK * sum(test.seconds for test in tests)


def is_cut_short(session: Session) -> bool:
    return not session.began or session.met_a_limit


def run_every_session(runs: Experiments, experiments: Sequence[Experiment]) -> list[Probed]:
    """A session that hangs ends its whole job. The later ones get a new job, so that it cannot hide them."""
    firsts = runs.side_by_side(experiments)
    return [_resumed(runs, each, first) for each, first in zip(experiments, firsts, strict=True)]


def _resumed(runs: Experiments, experiment: Experiment, probed: Probed) -> Probed:
    sessions, observed = list(probed.sessions), list(probed.observed)
    start = 0  # of the latest job
    while sessions[start].began:
        cut = next((n for n in range(start, len(sessions)) if is_cut_short(sessions[n])), len(sessions))
        # The earlier sessions may have used up the clock, so a session is given up only if it came first in its job.
        start = max(cut, start + 1)
        if start == len(sessions):
            break
        (rest,) = runs.side_by_side([replace(experiment, invocations=experiment.invocations[start:])])
        sessions[start:], observed[start:] = rest.sessions, rest.observed
    return Probed(sessions, observed)


def unanswered(question: str, path: str | None, line: int | None) -> Gap:
    """The gap that an experiment leaves if it hung, or if its tests do not pass without the rest of the suite."""
    return SEARCH_CUT_SHORT.gap(f"ohx could not finish the runs that show {question}.", path, line)


def over_budget(question: str, path: str, line: int | None) -> Gap:
    """The gap that a change leaves if it holds more than a search can try."""
    text = f"The change is too large for ohx to try {question}."
    return SEARCH_CUT_SHORT.gap(text, path, line, escaped=True)
