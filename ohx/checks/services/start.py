"""A service's command that fails is the change's fault, unless it fails on the base too."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.core.change import Change
from ohx.core.failures import SERVICE_BROKEN, service_finding
from ohx.core.findings import Finding, Rule
from ohx.core.runs import Lab, Purpose, Request, Selection, Side
from ohx.suites.service_files import served_in
from ohx.suites.suite import Ability

SERVICE_NOT_STARTED = Rule("service-not-started", severity="invalid", may_be_a_note=False)
_NAMED = 3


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


def with_locked_files(finding: Finding, first: First) -> Finding:
    """Where only the locked version of a fake or of seed data fails, the code needs no fix."""
    own, suite = first.own, first.suite
    if finding.rule != SERVICE_BROKEN.id or not finding.approvable or not own or own.session.interruption:
        return finding
    edited = list(filter(suite.is_test_side, suite.change.paths))
    served = served_in([*first.locked, own])
    if not (paths := [path for path in edited if path in served] or edited):
        return finding
    remedy = (
        f"It fails with the locked {', '.join(paths[:_NAMED])}{' and others' * (len(paths) > _NAMED)}, "
        "and works with the change's version. If that edit is meant, the code needs no fix."
    )
    return replace(finding, remedy=remedy)


def once_for_all_suites(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Each suite starts the same services, so each meets the same failure."""
    said = set()
    for finding in findings:
        key = (finding.id, finding.approvable)
        if key not in said or finding.rule not in (SERVICE_BROKEN.id, SERVICE_NOT_STARTED.id):
            yield finding
        said.add(key)


CHECK = StartCheck()
