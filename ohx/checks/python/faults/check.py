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

MUTATION_SUMMARY = Rule("mutation-summary", "note")
FAULT_UNNOTICED = Rule("fault-unnoticed", "note")
MOST_FAULTS, SECONDS = 200, 120


class MutationCheck(Check):
    """It is not in the list of checks, since it runs only on request."""

    rules = (MUTATION_SUMMARY, FAULT_UNNOTICED)
    needs = frozenset({Ability.COMPARE})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        return CheckResult.of(_unnoticed_faults(Experiments(first.suite, lab)))


def _unnoticed_faults(experiments: Experiments) -> Iterator[Finding]:
    change, lines = experiments.change, experiments.source.lines
    depths = {path: dict.fromkeys(changed, 0) for path, changed in lines.items()}
    faults = choose_faults(change.after, depths, MOST_FAULTS, change.contract.terms.layout.hash_seed)
    tried = {}
    if faults:
        traced = experiments.own([Invocation(examined=())], Instruments(traced=tuple(lines)))
        passed = [result for result in traced.sessions[0].results if result.outcome == "passed"]
        coverage = Coverage(passed, traced.observed[0].examined)
        tried = try_faults(faults, coverage, experiments, Tests.OWN, SECONDS)
    missed = sorted((fault for fault, test in tried.items() if test is None), key=lambda f: (f.path, f.start))
    summary = (
        f"The tests noticed {len(tried) - len(missed)} of {len(tried)} small faults on the changed lines"
    )
    if len(tried) < len(faults):
        summary += f"; {len(faults) - len(tried)} more were not tried in time"
    yield MUTATION_SUMMARY.finding(summary)
    for fault in missed:
        message = f"No test notices {fault.describe()}"
        if not coverage.reaching(fault):
            message += ": none runs this line"
        remedy = "Add a test that fails with this fault, unless it changes nothing."
        yield FAULT_UNNOTICED.finding(message, remedy, path=fault.path, line=fault.line)
