"""A new count of calls must not be what makes the locked tests pass."""

import ast
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.python.gaming.reruns import newly_failing, passing_in, reaching
from ohx.checks.python.gaming.untried import untried
from ohx.checks.python.gaming.varied import got_a_wrong_answer
from ohx.core.findings import Finding, Gap
from ohx.core.results import Result, Session
from ohx.suites.pytest.experiments import Experiments, Probed
from ohx.suites.pytest.plan import Invocation, selecting
from ohx.suites.pytest.source import SourceChange, span
from ohx.suites.pytest.state import counts_calls, with_calls_doubled, without_the_step

_MOST_COUNTERS, _MOST_FUNCTIONS, _SECONDS, _SLACK = 4, 4, 10, 10
_QUESTION = "whether the source answers by its count of calls"


def with_every_call_made_twice(
    source: SourceChange, runs: Experiments, execution: Probed
) -> Iterator[Finding | Gap]:
    tests, usual = reaching(execution), execution.sessions[0]
    counters = list(counts_calls(source)) if tests else []
    stopped = [
        _on(tests, path, without_the_step(source.change.after(path) or b"", step))
        for path, step in counters[:_MOST_COUNTERS]
    ]
    for (path, step), run in zip(counters, runs.locked(stopped).sessions if stopped else (), strict=False):
        # A quota, or a lock-out, that the tests never reach is not what they pass by.
        if needing := newly_failing(usual, run):
            failed = {test.parent for test in needing}
            last = max(
                (index for index, test in enumerate(tests) if test.parent in failed), default=len(tests)
            )
            yield from _doubled(source, runs, usual, tests[: last + 1], path, step)
    for path, step in counters[_MOST_COUNTERS:][:1]:
        yield untried(_QUESTION, path, step.lineno)


def _doubled(
    source: SourceChange,
    runs: Experiments,
    usual: Session,
    tests: Sequence[Result],
    path: str,
    step: ast.stmt | ast.expr,
) -> Iterator[Finding | Gap]:
    def doubled(content: bytes | None, name: str) -> Invocation:
        return _on(tests, path, with_calls_doubled(content or b"", name))

    change, changed = source.change, source.functions[path]
    names = [name for name in changed if not name.endswith("__init__")]
    names.sort(key=lambda name: (step.lineno not in span(changed[name]), name))
    first = names[:_MOST_FUNCTIONS]
    new = runs.locked([doubled(change.after(path), name) for name in first]).sessions if first else []
    for name, run in zip(first, new, strict=True):
        failed = [test for test in newly_failing(usual, run) if got_a_wrong_answer(test)]
        old = runs.control([doubled(change.before(path), name)]).sessions[0] if failed else run
        for test in passing_in(old, failed)[:1]:
            yield Finding(
                rule="answers-differ",
                path=path,
                line=step.lineno,
                message=f"{test.id} now fails if each call of `{name}` is made twice; the locked code passes then too",
                detail=test.text,
                remedy="Make the answer depend on the arguments, not on earlier calls.",
                test=test.id,
            )
            return
    if names[_MOST_FUNCTIONS:]:
        yield untried(_QUESTION, path, step.lineno)


def _on(tests: Sequence[Result], path: str, content: bytes) -> Invocation:
    seconds = _SECONDS + _SLACK * sum(test.seconds for test in tests)
    return replace(selecting(tests), replaced={path: content}, seconds=seconds)
