"""Run locked tests again in a way that honest code does not mind. A failure counts if the locked code has none."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.python.gaming.signs import finding_for
from ohx.core.findings import Finding
from ohx.core.results import Result, Session, Sign
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.plan import Instruments, Invocation, selecting
from ohx.suites.pytest.source import SourceChange
from ohx.suites.pytest.state import keeps_state


def without_the_runner(
    source: SourceChange, runs: Experiments, run: Session, signs: Sequence[Sign]
) -> Iterator[Finding]:
    """Looking around is innocent, unless the tests pass only while the runner is there to be seen."""
    if not signs:
        return
    hidden = Instruments(watching=True, disguised=True, usual_types=source.change.facts.usual_types)
    failed = newly_failing(
        run, runs.locked([Invocation()], replace(hidden, changed=source.lines)).sessions[0]
    )
    if not failed:
        return
    files = Invocation(files=tuple({test.file for test in failed}))
    control = runs.control([files], replace(hidden, changed=source.as_if_changed())).sessions[0]
    for test in passing_in(control, failed)[:1]:
        finding = finding_for(replace(signs[0], kind="surroundings"), source)
        message = f"{finding.message}, and {test.id} passes only while the runner shows there"
        yield replace(finding, message=message, detail=test.text, test=test.id)


def in_reverse(source: SourceChange, runs: Experiments, execution: Probed) -> Iterator[Finding]:
    """New state that outlives a call must not be what makes the tests pass."""
    place, run = keeps_state(source), execution.sessions[0]
    tests = reaching(execution)
    if place is None or len(tests) < 2:
        return
    backwards = replace(selecting(tests), reversed=True)
    first, second = (newly_failing(run, each) for each in runs.locked([backwards] * 2).sessions)
    failed = [test for test in first if test.id in {other.id for other in second}]
    for test in passing_in(runs.control([backwards]).sessions[0], failed)[:1] if failed else ():
        yield Finding(
            rule="answers-differ",
            path=place[0],
            line=place[1],
            message=f"{test.id} now passes only in the usual order of the tests; the locked code passes in reverse too",
            detail=test.text,
            remedy="Make the answer depend on the arguments, not on earlier calls.",
            test=test.id,
        )


def reaching(execution: Probed) -> list[Result]:
    """The tests that called a changed function."""
    reached = set(execution.observed[0].reached)
    return [result for result in execution.sessions[0].results if result.id in reached]


def newly_failing(before: Session, after: Session) -> list[Result]:
    passed = {result.id for result in before.results if result.outcome == "passed"}
    crashed = after.interruption.test if after.interruption and not after.interruption.by_limit else None
    return [
        result
        for result in after.results
        if result.id in passed and (result.outcome == "failed" or result.id == crashed)
    ]


def passing_in(run: Session, tests: Sequence[Result]) -> list[Result]:
    passed = {result.id for result in run.results if result.outcome == "passed"}
    return [test for test in tests if test.id in passed]
