"""Changed source that a service runs. The tests judge it, but the probe cannot see into another process."""

from ohx.checks.check import Check, CheckResult, First
from ohx.checks.python.untested import first_runs
from ohx.core.change import Change
from ohx.core.findings import Rule
from ohx.core.runs import Lab
from ohx.suites.pytest.suite import PytestSuite
from ohx.suites.service_files import served_in
from ohx.suites.suite import Ability

RUN_BY_A_SERVICE = Rule("run-by-a-service", "note")


class UnwatchedCheck(Check):
    rules = (RUN_BY_A_SERVICE,)
    needs = frozenset({Ability.WATCH})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        if not change.contract.terms.settings.services:
            return CheckResult()
        assert isinstance(first.suite, PytestSuite)
        source, readers = first.suite.source, served_in(first_runs(first))
        gaps = [
            RUN_BY_A_SERVICE.gap(
                f"This changed file is loaded by {min(readers[path])}, "
                "where ohx sees neither which lines run nor whether they game the tests.",
                path,
                min(source.lines[path], default=1),
            )
            for path in source.paths
            if path in readers
        ]
        return CheckResult(gaps=gaps)


CHECK = UnwatchedCheck()
