"""Judge what fails a run outside its tests: a teardown, a hook, pytest's exit status, the process's exit."""

import signal
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from ohx.core.change import Change
from ohx.core.findings import Finding
from ohx.core.request import Selection
from ohx.core.results import Interruption, Run, SessionFailure
from ohx.gate.runs import Runs
from ohx.lab.bench import Execution
from ohx.suites.pytest.sentinel import make_control

RULE = "session-failed"


def new_failures(run: Run, usual: Iterable[SessionFailure]) -> list[SessionFailure]:
    known = {failure.key for failure in usual}
    return [failure for failure in run.failures if failure.key not in known]


def ending_findings(
    change: Change, runs: Runs, executions: Mapping[str, Execution], judged: Collection[str]
) -> Iterator[Finding]:
    """For the locked run and the change's own. The `judged` tests' teardowns count as their results."""
    locked, own = executions["locked"].runs[0], None
    if "own" in executions:
        own = of_own_run(
            executions["own"].runs[0],
            change.contract.suite.failures,
            judged,
            lambda: runs.control([runs.judged(Selection())]).runs[0],
        )
    failures = _of_locked_run(change, runs, locked, judged)
    yield from findings(failures, own)
    usual = {failure.key for failure in change.contract.suite.failures}
    yield from notes(failure for failure in locked.failures if failure.key in usual)


def _of_locked_run(change: Change, runs: Runs, run: Run, judged: Collection[str]) -> list[SessionFailure]:
    """The failures that the locked commit does not have."""
    failures = _unjudged(new_failures(run, change.contract.suite.failures), judged)
    if not failures:
        return []
    whole, control = runs.judged(Selection()), make_control(change)
    if control is None:
        return _unless_in(failures, runs.control([whole]).runs[0])
    with_twin = runs.judged(Selection(twin=control.twin))
    if left := _unless_in(failures, runs.control([with_twin], control=control.mark).runs[0]):
        return left
    # ohx's own failing test may have caused them on both sides, and so hidden a real one.
    without_twin = runs.locked([whole]).runs[0]
    if without_twin.interruption is not None:
        return failures  # A run that did not reach its end clears nothing.
    again = _unjudged(without_twin.failures, judged)
    return again and _unless_in(again, runs.control([whole]).runs[0])


def of_own_run(
    run: Run, usual: Iterable[SessionFailure], judged: Collection[str], control: Callable[[], Run]
) -> list[SessionFailure]:
    """`control` is the same kind of run on the locked commit."""
    failures = _unjudged(new_failures(run, usual), judged)
    return failures and _unless_in(failures, control())


def findings(locked: Sequence[SessionFailure], own: Sequence[SessionFailure] | None) -> Iterator[Finding]:
    """`own` is None if the change has no suite of its own. Where that ends well, the owner may prefer it."""
    theirs = {failure.key: failure for failure in own or ()}
    for failure in theirs.values():
        yield _finding(failure, "the change's own tests", approvable=False)
    for failure in {each.key: each for each in locked if each.key not in theirs}.values():
        yield _finding(failure, "the locked tests", approvable=own is not None)


def notes(failures: Iterable[SessionFailure]) -> Iterator[Finding]:
    """A run that fails on both sides may hide a second cause, so the report says so."""
    for failure in {each.key: each for each in failures if each.kind != "teardown"}.values():
        message = (
            f"After the tests, {_in_words(failure)}, as on the locked commit; a new cause would not show"
        )
        yield Finding(rule=RULE, severity="note", message=message, detail=failure.text)


def unfinished_note(stop: Interruption) -> Finding:
    message = f"Plain pytest does not finish here, nor on the locked commit: {stop.cause}"
    return Finding(rule=RULE, severity="note", message=message, detail=stop.detail)


def _unjudged(failures: Iterable[SessionFailure], judged: Collection[str]) -> list[SessionFailure]:
    return [failure for failure in failures if failure.test not in judged]


def _unless_in(failures: Sequence[SessionFailure], control: Run) -> list[SessionFailure]:
    shown = {failure.key for failure in control.failures}
    return [failure for failure in failures if failure.key not in shown]


def _finding(failure: SessionFailure, whose: str, approvable: bool) -> Finding:
    return Finding(
        rule=RULE,
        message=f"After {whose} have run, {_in_words(failure)}",
        detail=failure.text,
        remedy="Run pytest, and fix what fails it outside the tests.",
        approvable=approvable,
    )


def _in_words(failure: SessionFailure) -> str:
    match failure.kind:
        case "teardown":
            return f"a fixture's teardown fails ({failure.name or 'see below'})"
        case "error":
            return f"pytest ends with an uncaught {failure.name}"
        case "status":
            return f"pytest exits with status {failure.name}, though no test is the cause"
        case "exit" if failure.name.startswith("-"):
            return f"the process is killed as it shuts down: {signal.strsignal(-int(failure.name))}"
        case "exit":
            return f"the process exits with status {failure.name} as it shuts down"
        case "hang":
            return "the process does not exit"
