"""Tell a harmless upgrade of pytest or pluggy from a runner that may check less."""

from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from ohx.core.change import Change
from ohx.core.matching import pair
from ohx.core.results import Result
from ohx.core.runs import Program, Purpose, Run, Side, Tests


def is_harmless_upgrade(package: str, change: Change, runs: Sequence[Run]) -> bool:
    """An older release may ignore settings that make a test fail, and one from a new place may be anything."""
    found = change.dependencies
    if found.environment is None or any(each.kind == "source" for each in found.concerns):
        return False
    try:
        old, new = (
            Version(side.packages[package]) for side in (change.contract.terms.environment, found.environment)
        )
    except (KeyError, InvalidVersion):
        return False
    return new > old and _passes_as_much(
        [run for run in runs if run.request.purpose is Purpose.VERDICT and run.request.side is Side.CHANGE]
    )


def _passes_as_much(runs: Sequence[Run]) -> bool:
    """The locked runs have the old runner, and the plain ones the new. A test that it skips or misses fails neither."""

    def passed(suite: Program, tests: Tests) -> list[Result]:
        sessions = (
            run.session for run in runs if run.request.program is suite and run.request.tests is tests
        )
        results = (result for session in sessions for result in session.results)
        return list({r.test: r for r in results if r.outcome == "passed" and not r.is_subtest}.values())

    suites = {id(run.request.program): run.request.program for run in runs}.values()
    sides = [
        (passed(suite, Tests.LOCKED), passed(suite, Tests.PLAIN))
        for suite in suites
        if not getattr(suite, "task_rule", None)
    ]
    return any(old for old, _ in sides) and all(len(pair(old, new).found) == len(old) for old, new in sides)
