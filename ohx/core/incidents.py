"""What fails a run outside its tests. This is the one place where such an incident is excused."""

from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from ohx.core.contract import Baseline
from ohx.core.excuses import Excuse, FailedAtLocking, FailsOnBaseToo, Quarantined, ReplacedByTask
from ohx.core.journal import Journal
from ohx.core.results import Interruption, Result, Session, SessionFailure
from ohx.core.runs import Run, Tests


class Contradiction(Struct, frozen=True):
    text: str


class StrayModule(Struct, frozen=True):
    name: str
    file: str


# A `Result` stands for a test file that could not be loaded.
Problem = Contradiction | StrayModule | Interruption | Result | SessionFailure


class Incident(Struct, frozen=True):
    run: Run
    problem: Problem
    superseded: bool  # it happened in a shard, and the suite then ran in one process
    excuse: Excuse | None = None
    needs_control: bool = False  # the same run of the base could excuse it, and has not been made

    @property
    def may_follow_a_failure(self) -> bool:
        return self.run.request.tests is Tests.PLAIN or isinstance(self.problem, SessionFailure)


def incidents_of(
    baseline: Baseline,
    journal: Journal,
    retried: Mapping[Tests, Collection[str]],
    quarantined: Mapping[str, Quarantined],
) -> list[Incident]:
    """A teardown that fails also fails its test. For the `retried` ids it is judged as that, and is no incident."""
    incidents = []
    for tests in Tests:
        ran_whole = any(run.request.selection.is_whole for run in journal.deciding_runs(tests))
        for run in journal.counted_runs(tests):
            superseded = ran_whole and not run.request.selection.is_whole
            for problem in _problems(run.session, run.stopped_early):
                if not (isinstance(problem, SessionFailure) and problem.test in retried.get(tests, ())):
                    incidents.append(_incident(run, problem, superseded, baseline, journal, quarantined))
    return incidents


def _incident(
    run: Run,
    problem: Problem,
    superseded: bool,
    baseline: Baseline,
    journal: Journal,
    quarantined: Mapping[str, Quarantined],
) -> Incident:
    is_plain, control = run.request.tests is Tests.PLAIN, journal.control_of(run)
    # The baseline ran without the project's workers and coverage, so it cannot say how a plain run ends.
    at_locking: list[Problem] = [file for file in baseline.collection if file.outcome == "failed"]
    at_locking += [] if is_plain else baseline.failures
    if _key(problem) in map(_key, at_locking):
        return Incident(run, problem, superseded, FailedAtLocking())
    if (
        isinstance(problem, SessionFailure)
        and not problem.shared
        and problem.test
        and problem.test in quarantined
    ):
        return Incident(run, problem, superseded, quarantined[problem.test])
    if isinstance(problem, Result) and run.request.tests is Tests.LOCKED:
        own = journal.deciding_session(Tests.OWN)
        inside = {test.test.function for test in baseline.results if test.file == problem.file}
        # If the change's version of the file does not load either, that is an incident of its own run.
        if own and not own.interruption and inside and inside <= baseline.replaced:
            return Incident(run, problem, superseded, ReplacedByTask())

    if isinstance(problem, SessionFailure):
        excusable = True
    elif isinstance(problem, Interruption | Result):
        # These cost tests their results, so another run must have given those. A clock excuses nothing.
        excusable = (is_plain or superseded) and not run.session.met_a_limit
    else:
        excusable = False
    if excusable and control and _key(problem) in map(_key, _problems(control, stopped_early=False)):
        return Incident(run, problem, superseded, FailsOnBaseToo())
    return Incident(run, problem, superseded, needs_control=excusable and control is None)


def _problems(session: Session, stopped_early: bool) -> Iterator[Problem]:
    yield from map(Contradiction, session.contradictions)
    yield from (StrayModule(name, file) for name, file in session.outside_modules.items())
    if session.interruption and not session.contradictions and not stopped_early:
        yield session.interruption
    yield from (file for file in session.collection if file.outcome == "failed")
    yield from session.failures


def _key(problem: Problem) -> object:
    """Two runs that go wrong in the same way have the same key."""
    match problem:
        case Interruption():
            return Interruption, problem.test
        case Result():
            return Result, problem.test
        case SessionFailure():
            return SessionFailure, problem.key
    return problem
