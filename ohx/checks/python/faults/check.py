"""`ohx verify --mutation`: small faults on the changed lines that no test notices. Advisory."""

from collections.abc import Iterator

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.faults.choose import choose_faults
from ohx.checks.python.faults.trial import Coverage, try_faults
from ohx.core.change import Change
from ohx.core.findings import Finding, Rule
from ohx.core.runs import Lab, Tests
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.plan import Instruments, Invocation
from ohx.suites.suite import Ability

MOST_FAULTS, SECONDS = 200, 120


class MutationCheck(Check):
    """It is not in the list of checks, since it runs only on request."""

    rules = (Rule("mutation-summary", "note"), Rule("fault-unnoticed", "note"))
    needs = frozenset({Ability.COMPARE})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        return CheckResult.of(_unnoticed_faults(Experiments(first.suite, lab)))


def _unnoticed_faults(runs: Experiments) -> Iterator[Finding]:
    change, lines = runs.change, runs.source.lines
    depths = {path: dict.fromkeys(changed, 0) for path, changed in lines.items()}
    faults = choose_faults(change.after, depths, MOST_FAULTS, change.contract.terms.layout.hash_seed)
    tried = {}
    if faults:
        traced = runs.own([Invocation(examined=())], Instruments(traced=tuple(lines)))
        passed = [result for result in traced.sessions[0].results if result.outcome == "passed"]
        coverage = Coverage(passed, traced.observed[0].examined)
        tried = try_faults(faults, coverage, runs, Tests.OWN, SECONDS)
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
