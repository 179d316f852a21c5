"""Find out by experiment whether passing tests run a line through a service, where the probe sees nothing."""

import ast
from collections.abc import Sequence

from msgspec.structs import replace

from ohx.checks.check import First
from ohx.checks.python.uses import Line
from ohx.core.runs import Side
from ohx.suites.pytest.experiments import Experiment, Experiments
from ohx.suites.pytest.plan import selecting

# Each costs a run of the passing tests. The lines beyond these count as not run.
MOST_LINES = 8


def reached_by_passing_tests(lines: Sequence[Line], first: First, experiments: Experiments) -> set[Line]:
    """Return the lines at which an error fails a test that otherwise passes."""
    contents = {(path, line): _raising_at(experiments.change.after(path), line) for path, line in lines}
    broken = [(line, content) for line, content in contents.items() if content][:MOST_LINES]
    runs = [first.own] if first.own else first.locked
    passed = [result for run in runs for result in run.session.results if result.outcome == "passed"]
    if not broken or not passed:
        return set()
    untouched = replace(selecting(passed), fail_fast=True)
    invocations = [untouched, *(replace(untouched, replaced={line[0]: content}) for line, content in broken)]
    (probed,) = experiments.side_by_side([Experiment(Side.CHANGE, runs[0].request.tests, invocations)])
    control, *failed = (any(r.outcome == "failed" for r in session.results) for session in probed.sessions)
    return set() if control else {line for (line, _), fails in zip(broken, failed, strict=True) if fails}


def _raising_at(content: bytes | None, line: int) -> bytes | None:
    """Return None unless a statement in a function begins there. Any other would fail every test, at import."""
    try:
        module = ast.parse(content or b"")
    except (SyntaxError, ValueError, RecursionError):
        return None
    functions = (n for n in ast.walk(module) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
    for node in (node for function in functions for node in ast.walk(function)):
        for _, block in ast.iter_fields(node):
            for index, each in enumerate(block if isinstance(block, list) else ()):
                if isinstance(each, ast.stmt) and each.lineno == line:
                    block.insert(index, ast.parse("raise RuntimeError('planted by ohx')").body[0])
                    return ast.unparse(module).encode(errors="backslashreplace")
    return None
