"""`ohx verify --mutation`: small faults on the changed lines that no test notices. Advisory."""

from collections.abc import Iterator

from ohx.checks.python.faults.choose import choose_faults
from ohx.checks.python.faults.trial import Coverage, try_faults
from ohx.core.change import Change
from ohx.core.findings import Finding
from ohx.core.request import Selection
from ohx.gate.runs import Runs
from ohx.suites.pytest.source import SourceChange

MOST_FAULTS, SECONDS = 200, 120


def unnoticed_faults(change: Change, runs: Runs, jobs: int) -> Iterator[Finding]:
    lines = SourceChange(change).lines
    depths = {path: dict.fromkeys(changed, 0) for path, changed in lines.items()}
    faults = choose_faults(change.after, depths, MOST_FAULTS, change.contract.terms.layout.hash_seed)
    tried = {}
    if faults:
        traced = runs.own([Selection(examined=())], traced=tuple(lines))
        passed = [result for result in traced.runs[0].results if result.outcome == "passed"]
        coverage = Coverage(passed, traced.seen[0].examined)
        tried = try_faults(
            faults, coverage, lambda s, budget: runs.own(s, budget=budget).runs, change.after, SECONDS, jobs
        )
    missed = sorted((fault for fault, test in tried.items() if test is None), key=lambda f: (f.path, f.start))
    untried = f"; {len(faults) - len(tried)} more were not tried in time" if len(tried) < len(faults) else ""
    summary = f"The tests noticed {len(tried) - len(missed)} of {len(tried)} small faults on the changed lines{untried}"
    yield Finding(rule="mutation-summary", severity="note", message=summary)
    for fault in missed:
        yield Finding(
            rule="fault-unnoticed",
            severity="note",
            path=fault.path,
            line=fault.line,
            message=f"No test notices {fault.describe()}"
            + ("" if coverage.reaching(fault) else ": none runs this line"),
            remedy="Add a test that fails with this fault, unless it changes nothing.",
        )
