"""Run black-box cases. The expected results never enter the sandbox."""

import json
import random
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from ohx.core.cases import MAX_BYTES, Given, fault
from ohx.core.results import Result, Run
from ohx.core.tasks import Case
from ohx.lab.bench import Bench, Execution
from ohx.suites.pytest.trees import Snapshot

_SECONDS_A_CASE = 30
_INPUTS = ("function", "args", "kwargs", "command", "stdin")


def run_cases(bench: Bench, files: Snapshot, cases: Sequence[Case], seed: str) -> Execution:
    """One result for each case, in order. They run in an order that `seed` decides."""
    order = random.Random(seed).sample(range(len(cases)), len(cases))
    faults: dict[int, str | None] = {}

    def listen(line: bytes) -> bool:
        try:
            given = msgspec.convert(json.loads(line), Given)
        except (ValueError, RecursionError, msgspec.ValidationError):
            return False
        if not 0 <= given.index < len(order):
            return False
        position = order[given.index]
        # Or the code could guess until it is right.
        faults[position] = "it gave two answers" if position in faults else fault(cases[position], given)
        return True

    seconds = bench.settings.test_timeout or _SECONDS_A_CASE
    whole = bench.settings.timeout or 600 + len(cases)
    bench = replace(bench, limits=replace(bench.limits, seconds=whole, silent_seconds=2 * seconds + 10))
    inputs = [{"index": n} | {key: getattr(cases[i], key) for key in _INPUTS} for n, i in enumerate(order)]
    # With the folders that pytest's `pythonpath` or a conftest added for the locked tests.
    roots = list(dict.fromkeys((*bench.layout.import_roots, *bench.layout.search_path)))
    plan = {"cases": inputs, "seconds": seconds, "most_bytes": MAX_BYTES, "import_roots": roots}
    with bench.workspace(files) as folder:
        outcome = bench.probe(folder, files, plan, listen)
    cause, by_limit = bench.explain(outcome)
    unanswered = f"it gave no result: {cause if by_limit else 'the process ended, or hung on import'}"
    results = []
    for position, case in enumerate(cases):
        why = faults.get(position, unanswered)
        results.append(Result(case.name, "", "passed" if why is None else "failed", text=why or ""))
    return bench.execution([Run(tuple(results))], outcome)
