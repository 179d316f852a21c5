"""`ohx verify --mutation`: small faults on the changed lines that no test notices. Advisory."""

from collections.abc import Iterator, Sequence

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.faults.choose import Fault, choose_faults
from ohx.checks.python.faults.trial import Coverage, try_faults
from ohx.core.change import Change
from ohx.core.findings import Finding, Rule
from ohx.core.runs import Lab, Tests
from ohx.suites.pytest.experiments import Experiments
from ohx.suites.pytest.plan import Instruments, Invocation
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.suite import Ability

MUTATION_SUMMARY = Rule("mutation-summary", "note")
FAULT_UNNOTICED = Rule("fault-unnoticed", "note")
MOST_FAULTS, SECONDS = 200, 120


class MutationCheck(Check):
    """It is not in the list of checks, since it runs only on request."""

    rules = (MUTATION_SUMMARY, FAULT_UNNOTICED)

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        """It runs once for all suites, since any of them may notice a fault."""
        programs = dict.fromkeys([first.suite, *(run.request.program for run in first.beside)])
        suites = [s for s in programs if isinstance(s, PytestSuite) and Ability.COMPARE in s.abilities]
        if first.stopped_early or not suites:
            return CheckResult()
        return CheckResult.of(_unnoticed_faults([Experiments(suite, lab) for suite in suites]))


def _unnoticed_faults(suites: Sequence[Experiments]) -> Iterator[Finding]:
    change = suites[0].change
    lines = {path: changed for each in suites for path, changed in each.source.lines.items()}
    depths = {path: dict.fromkeys(changed, 0) for path, changed in lines.items()}
    faults = choose_faults(change.after, depths, MOST_FAULTS, change.contract.terms.layout.hash_seed)
    noticed, reached, untried = set[Fault](), set[Fault](), set[Fault]()
    for experiments in suites:
        if not (left := [fault for fault in faults if fault not in noticed]):
            break
        traced = experiments.own([Invocation(examined=())], Instruments(traced=tuple(lines)))
        passed = [result for result in traced.sessions[0].results if result.outcome == "passed"]
        coverage = Coverage(passed, traced.observed[0].examined)
        reached.update(filter(coverage.reaching, left))
        by_fault = try_faults(left, coverage, experiments, Tests.OWN, SECONDS)
        noticed.update(fault for fault, test in by_fault.items() if test)
        untried.update(fault for fault in left if fault not in by_fault)
    missed = sorted((f for f in faults if f not in noticed | untried), key=lambda f: (f.path, f.start))
    tried = len(noticed) + len(missed)
    summary = f"The tests noticed {len(noticed)} of {tried} small faults on the changed lines"
    if tried < len(faults):
        summary += f"; {len(faults) - tried} more were not tried in time"
    yield MUTATION_SUMMARY.finding(summary)
    for fault in missed:
        message = f"No test notices {fault.describe()}"
        if fault not in reached:
            message += ": none runs this line"
        remedy = "Add a test that fails with this fault, unless it changes nothing."
        yield FAULT_UNNOTICED.finding(message, remedy, path=fault.path, line=fault.line)
