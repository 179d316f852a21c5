"""Judge the run that has the project's own workers and coverage."""

import functools
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from ohx.core.contract import Contract
from ohx.core.findings import Finding
from ohx.core.results import Run
from ohx.gate import endings
from ohx.gate.failures import own_findings
from ohx.gate.runs import Runs
from ohx.lab.reconcile import reconcile_own


def plain_findings(
    contract: Contract, runs: Runs, run: Run, moved: Mapping[str, str], reported: list[Finding]
) -> Iterator[Finding]:
    """What fails only with the project's workers or coverage, and does not on the locked commit."""
    control = functools.cache(lambda: runs.plain_control().runs[0])
    plain, said = reconcile_own(contract, run, moved), {(finding.rule, finding.test) for finding in reported}
    judged = {test.id for test in plain.failed}
    findings = [finding for finding in plain.findings if (finding.rule, finding.test) not in said]
    flaky = {finding.test for finding in reported if finding.rule == "test-flaky"}
    failed = [test for test in plain.failed if test.id not in flaky]
    if findings or failed:
        before = reconcile_own(contract, control())
        usual = {(finding.rule, finding.test) for finding in before.findings}
        if not run.met_a_limit:  # A clock excuses nothing.
            findings = [finding for finding in findings if (finding.rule, finding.test) not in usual]
        failed = [test for test in failed if test.id not in {other.id for other in before.failed}]
        judged |= {test.id for test in before.failed}
    yield from own_findings(contract, replace(plain, findings=findings, failed=failed), reported, runs)
    failures = endings.of_own_run(run, (), judged, control)
    yield from endings.findings((), failures)
    yield from endings.notes(() if failures else run.failures)
    if run.interruption and not findings:
        yield endings.unfinished_note(run.interruption)
