"""A service's command that fails is the change's fault, unless it fails on the base too."""

from ohx.checks.check import Check, CheckResult, First
from ohx.core.change import Change
from ohx.core.failures import SERVICE_BROKEN, service_finding
from ohx.core.findings import Rule
from ohx.core.runs import Lab, Purpose, Request, Selection, Side
from ohx.suites.suite import Ability

SERVICE_NOT_STARTED = Rule("service-not-started", severity="invalid", may_be_a_note=False)


class StartCheck(Check):
    rules = (SERVICE_BROKEN, SERVICE_NOT_STARTED)
    needs = frozenset({Ability.WATCH})

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        runs = [*first.locked, *([first.own] if first.own else [])]
        failures = [found for run in runs if (found := run.ledger and run.ledger.failed_service)]
        if not failures:
            return CheckResult()
        # A worker fails while the tests run, so it needs as long on the base.
        selection = Selection(files=()) if all(each.at_start for each in failures) else Selection()
        (control,) = lab.run([Request(first.suite, Purpose.EXPERIMENT, Side.BASE, selection=selection)])
        if failure := control.ledger and control.ledger.failed_service:
            finding = SERVICE_NOT_STARTED.finding(
                f"On the locked commit too, {failure.what} {failure.cause}",
                "This machine lacks something that the command had at locking. Install what its log names.",
                detail=failure.log,
            )
            return CheckResult([finding])
        # A failure at the start has ended its run, and is reported with that.
        return CheckResult([service_finding(each) for each in failures if not each.at_start])


CHECK = StartCheck()
