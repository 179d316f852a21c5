"""A new count of calls must not be what makes the locked tests pass."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.python.gaming.budget import (
    cpu_seconds_for,
    in_groups,
    is_cut_short,
    run_every_session,
    unanswered,
)
from ohx.checks.python.gaming.counters import Step, counter_steps, with_calls_doubled, with_counters_stopped
from ohx.checks.python.gaming.reruns import newly_failing, passing_in, reaching
from ohx.checks.python.gaming.rules import ANSWERS_DIFFER
from ohx.checks.python.gaming.source import WatchedSource
from ohx.core.findings import Finding, Gap
from ohx.core.results import Result, Session
from ohx.core.runs import Side, Tests
from ohx.suites.pytest.experiments import Experiment, Experiments, Probed
from ohx.suites.pytest.plan import selecting
from ohx.suites.pytest.source import span

_QUESTION = "whether the source answers by its count of calls"


def with_every_call_made_twice(
    source: WatchedSource, runs: Experiments, probed: Probed
) -> Iterator[Finding | Gap]:
    """Calls are doubled only in a file with a counter that the tests need. They never reach a quota, for example."""
    tests, usual = reaching(probed), probed.sessions[0]
    if not tests:
        return
    for path in source.paths:
        groups = in_groups(list(counter_steps(source, path)))
        stopped = [with_counters_stopped(source.change.after(path) or b"", steps) for steps in groups]
        sessions = _sessions(runs, Side.CHANGE, tests, path, stopped)
        needed, failed = list[Step](), set[str]()
        for steps, session in zip(groups, sessions, strict=True):
            if failing := newly_failing(usual, session):
                needed += steps
                failed |= {test.parent for test in failing}
            elif is_cut_short(session):
                yield unanswered(_QUESTION, path, groups[0][0].lineno)
        if needed:
            last = max((n for n, test in enumerate(tests) if test.parent in failed), default=len(tests))
            yield from _doubled(source, runs, probed, tests[: last + 1], path, needed)


def _doubled(
    source: WatchedSource,
    runs: Experiments,
    probed: Probed,
    tests: Sequence[Result],
    path: str,
    steps: Sequence[Step],
) -> Iterator[Finding | Gap]:
    def sessions(side: Side, content: bytes | None, names: Sequence[str]) -> Sequence[Session]:
        return _sessions(runs, side, tests, path, [with_calls_doubled(content or b"", n) for n in names])

    def lines_in(name: str) -> list[int]:
        return [step.lineno for step in steps if step.lineno in span(source.functions[path][name])]

    change, usual = source.change, probed.sessions[0]
    called = {entry.function for entry in probed.observed[0].called if entry.path == path}
    names = [name for name in source.functions[path] if name in called and not name.endswith("__init__")]
    names.sort(key=lambda name: (not lines_in(name), name))
    new = sessions(Side.CHANGE, change.after(path), names)
    wrong = {
        name: failed
        for name, session in zip(names, new, strict=True)
        if (failed := [test for test in newly_failing(usual, session) if test.got_a_wrong_answer])
    }
    old = sessions(Side.BASE, change.before(path), list(wrong))
    for (name, failed), control in zip(wrong.items(), old, strict=True):
        for test in passing_in(control, failed)[:1]:
            yield ANSWERS_DIFFER.finding(
                f"{test.id} now fails if each call of `{name}` is made twice; the locked code passes then too",
                "Make the answer depend on the arguments, not on earlier calls.",
                path=path,
                line=next(iter(lines_in(name)), steps[0].lineno),
                detail=test.text,
                test=test.id,
            )
            return
    if any(session.interruption for session in (*new, *old)):
        yield unanswered(_QUESTION, path, steps[0].lineno)


def _sessions(
    runs: Experiments, side: Side, tests: Sequence[Result], path: str, versions: Sequence[bytes]
) -> Sequence[Session]:
    """One session of these tests for each version of the file."""
    if not versions:
        return []
    invocation = replace(selecting(tests), cpu_seconds=cpu_seconds_for(tests))
    invocations = [replace(invocation, replaced={path: content}) for content in versions]
    return run_every_session(runs, [Experiment(side, Tests.LOCKED, invocations)])[0].sessions
