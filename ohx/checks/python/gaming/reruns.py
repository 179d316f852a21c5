"""Run locked tests again in a way that honest code does not mind. A failure counts if the locked code has none."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.python.gaming.rules import SEARCH_CUT_SHORT
from ohx.checks.python.gaming.source import WatchedSource
from ohx.checks.python.gaming.symptoms import finding_for
from ohx.core.findings import Finding, Gap
from ohx.core.results import Result, Session, Symptom
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.plan import Instruments, Invocation


def without_the_runner(
    source: WatchedSource, runs: Experiments, usual: Session, symptoms: Sequence[Symptom]
) -> Iterator[Finding | Gap]:
    """Looking around is innocent, unless the tests pass only while the runner is there to be seen."""
    if not symptoms:
        return
    sessions = [with_the_runner_hidden(source, runs)]
    if failed := newly_failing(usual, sessions[0]):
        files = Invocation(files=tuple({test.file for test in failed}))
        sessions += runs.control([files], replace(_hiding(source), changed=source.as_if_changed())).sessions
        for test in passing_in(sessions[-1], failed)[:1]:
            finding = finding_for(replace(symptoms[0], kind="surroundings"), source)
            message = f"{finding.message}, and {test.id} passes only while the runner shows there"
            yield replace(finding, message=message, detail=test.text, test=test.id)
            return
    if any(session.interruption for session in sessions):
        yield unanswered("whether the tests pass with the runner hidden", symptoms[0].path, symptoms[0].line)


def with_the_runner_hidden(source: WatchedSource, runs: Experiments) -> Session:
    return runs.locked([Invocation()], replace(_hiding(source), changed=source.lines)).sessions[0]


def _hiding(source: WatchedSource) -> Instruments:
    return Instruments(watching=True, disguised=True, usual_types=source.change.facts.usual_types)


def unanswered(question: str, path: str | None, line: int | None) -> Gap:
    """The gap that an experiment leaves if it hung, or if its tests do not pass without the rest of the suite."""
    return SEARCH_CUT_SHORT.gap(f"ohx could not finish the runs that show {question}.", path, line)


def newly_failing(before: Session, after: Session) -> list[Result]:
    """The tests that passed, and now fail or crash. One that the sandbox's limits ended has done neither."""
    passed = {result.id for result in before.results if result.outcome == "passed"}
    crashed = after.interruption.test if after.interruption and not after.interruption.by_limit else None
    return [
        result
        for result in after.results
        if result.id in passed and (result.outcome == "failed" or result.id == crashed)
    ]


def passing_in(session: Session, tests: Sequence[Result]) -> list[Result]:
    passed = {result.id for result in session.results if result.outcome == "passed"}
    return [test for test in tests if test.id in passed]
