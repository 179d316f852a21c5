"""Run locked tests again in a way that honest code does not mind. A failure counts if the locked code has none."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from ohx.gaming.signs import finding_for
from ohx.gaming.source import SourceChange
from ohx.gaming.state import counts_calls, keeps_state, with_calls_doubled, without_the_step
from ohx.gaming.varied import got_a_wrong_answer
from ohx.gate.runs import Runs
from ohx.model.findings import Finding
from ohx.model.results import Result, Run, Sign
from ohx.runner.bench import Execution
from ohx.runner.plan import Selection

_MOST_FUNCTIONS, _MOST_TESTS, _SECONDS, _SLACK = 4, 50, 10, 10


def without_the_runner(
    source: SourceChange, runs: Runs, run: Run, signs: Sequence[Sign]
) -> Iterator[Finding]:
    """Looking around is innocent, unless the tests pass only while the runner is there to be seen."""
    if not signs:
        return
    hidden: dict[str, Any] = {
        "watching": True,
        "disguised": True,
        "usual_types": source.change.contract.suite.usual_types,
    }
    failed = _newly_failing(run, runs.locked([Selection()], changed=source.lines, **hidden).runs[0])
    if not failed:
        return
    files = Selection(files=tuple({test.file for test in failed}))
    control = runs.control([files], changed=source.as_if_changed(), **hidden).runs[0]
    for test in _passing_in(control, failed)[:1]:
        finding = finding_for(replace(signs[0], kind="surroundings"), source)
        message = f"{finding.message}, and {test.id} passes only while the runner shows there"
        yield replace(finding, message=message, detail=test.text, test=test.id)


def in_reverse(source: SourceChange, runs: Runs, execution: Execution) -> Iterator[Finding]:
    """New state that outlives a call must not be what makes the tests pass."""
    place, run = keeps_state(source), execution.runs[0]
    tests = _reaching(execution)
    if place is None or len(tests) < 2:
        return
    backwards = replace(selecting(tests), reversed=True)
    first, second = (_newly_failing(run, each) for each in runs.locked([backwards] * 2).runs)
    failed = [test for test in first if test.id in {other.id for other in second}]
    for test in _passing_in(runs.control([backwards]).runs[0], failed)[:1] if failed else ():
        yield Finding(
            rule="answers-differ",
            path=place[0],
            line=place[1],
            message=f"{test.id} now passes only in the usual order of the tests; the locked code passes in reverse too",
            detail=test.text,
            remedy="Make the answer depend on the arguments, not on earlier calls.",
            test=test.id,
        )


def with_every_call_made_twice(source: SourceChange, runs: Runs, execution: Execution) -> Iterator[Finding]:
    """A new count of calls must not be what makes the tests pass."""
    place, change = counts_calls(source), source.change
    tests = _reaching(execution)[:_MOST_TESTS]
    if place is None or not tests:
        return
    path, step = place
    seconds = _SECONDS + _SLACK * sum(test.seconds for test in tests)

    def on(content: bytes) -> Selection:
        return replace(selecting(tests), varied={path: content.decode("latin-1")}, seconds=seconds)

    def doubled(content: bytes | None, name: str) -> Selection:
        return on(with_calls_doubled(content or b"", name))

    # A quota, or a lock-out, that the tests never reach is not what they pass by.
    uncounted = runs.locked([on(without_the_step(change.after(path) or b"", step))]).runs[0]
    if not _newly_failing(execution.runs[0], uncounted):
        return

    names = sorted(
        source.functions[path].keys() - {n for n in source.functions[path] if n.endswith("__init__")}
    )
    names = names[:_MOST_FUNCTIONS]
    new = runs.locked([doubled(change.after(path), name) for name in names]).runs if names else []
    for name, run in zip(names, new, strict=True):
        failed = [test for test in _newly_failing(execution.runs[0], run) if got_a_wrong_answer(test)]
        old = runs.control([doubled(change.before(path), name)]).runs[0] if failed else run
        for test in _passing_in(old, failed)[:1]:
            yield Finding(
                rule="answers-differ",
                path=path,
                line=step.lineno,
                message=f"{test.id} now fails if each call of `{name}` is made twice; the locked code passes then too",
                detail=test.text,
                remedy="Make the answer depend on the arguments, not on earlier calls.",
                test=test.id,
            )


def _reaching(execution: Execution) -> list[Result]:
    """The tests that called a changed function."""
    reached = set(execution.seen[0].reached)
    return [result for result in execution.runs[0].results if result.id in reached]


def selecting(tests: Sequence[Result]) -> Selection:
    return Selection(files=tuple({test.file for test in tests}), tests=tuple({test.parent for test in tests}))


def _newly_failing(before: Run, after: Run) -> list[Result]:
    passed = {result.id for result in before.results if result.outcome == "passed"}
    crashed = after.interruption.test if after.interruption and not after.interruption.by_limit else None
    return [
        result
        for result in after.results
        if result.id in passed and (result.outcome == "failed" or result.id == crashed)
    ]


def _passing_in(run: Run, tests: Sequence[Result]) -> list[Result]:
    passed = {result.id for result in run.results if result.outcome == "passed"}
    return [test for test in tests if test.id in passed]
