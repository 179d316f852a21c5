"""A broken base is stood in for by an earlier commit. This accounts for what the branch did between the two.

The mending change is not blamed for that, and may not undo the checks that came with it.
"""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from ohx.checks import settings
from ohx.checks.check import StaticCheck
from ohx.checks.gained_tests import GAINED_TEST_LOST, edited_gains, edited_tests, unrun_gains, was_rewritten
from ohx.checks.settings import ohx_settings
from ohx.checks.settings.common import is_test
from ohx.core.change import Change
from ohx.core.contract import Agreement
from ohx.core.errors import SetupError
from ohx.core.evidence import Evidence
from ohx.core.findings import Finding, Rule
from ohx.core.results import Result
from ohx.core.runs import Tests
from ohx.core.tree import LockedFile, Revision
from ohx.core.verdict import decide
from ohx.formats.settings import read_settings
from ohx.gate.broken_base import Breakage
from ohx.gate.context import Context
from ohx.store.migrations import read_session
from ohx.suites.pytest.change import python_change

BASE_BROKEN = Rule("base-broken", "note")
_ON_SETTINGS = [check for check in settings.CHECKS if isinstance(check, StaticCheck)]


def in_words(contract: Agreement, breakage: Breakage) -> str:
    return (
        f"The base ({breakage.base[:10]}) is broken, so this change is judged by "
        f"{contract.terms.commit[:10]}, the last commit that gave a contract."
    )


def require_mended(evidence: Evidence, breakage: Breakage) -> None:
    """A change that leaves the base as broken as it was is not the cause of the failures."""
    if evidence.verdict == "BLOCKED" and not (evidence.tally.passed or evidence.tally.own_passed):
        cause = (
            f"The base ({breakage.base[:10]}) gives no contract, and no test passes with this change either."
        )
        raise SetupError(breakage.code, f"{cause} {breakage.cause}", breakage.remedy)


def as_a_mend(
    context: Context, contract: Agreement, breakage: Breakage, result: Revision, evidence: Evidence
) -> Evidence:
    """`evidence` is for `result` under the earlier commit's contract. No approval is applied here."""
    if evidence.verdict == "INVALID":
        return replace(evidence, reusable=False)
    base = context.repository.commit(breakage.base)
    merged, mend = Change(contract, base, context.read), Change(_at(contract, base), result, context.read)
    followed = python_change(Change(contract, result, context.read)).followed
    edits_tests = bool(edited_tests(python_change(merged), mend, followed))
    findings = _without_the_bases(context, evidence, merged, mend, edits_tests)
    known = {finding.id for finding in findings if finding.severity == "block"}
    more = [
        *_loosened(mend),
        *_laxer_settings(context, contract, base),
        *edited_gains(python_change(merged), mend, followed),
    ]
    if not any(finding.is_final for finding in findings):  # Otherwise the runs may have been cut short.
        told = {finding.path for finding in more}
        unrun = unrun_gains(python_change(merged), _results(context, evidence))
        more += [finding for finding in unrun if finding.path not in told]
    findings += [finding for finding in more if finding.id not in known]
    findings.append(BASE_BROKEN.finding(in_words(contract, breakage).rstrip("."), detail=breakage.cause))
    tally = evidence.tally
    if not any(finding.liftable for finding in findings):
        # The base had given these tests up already.
        tally = replace(tally, protected=tally.protected - tally.approvable, approvable=0)
    return replace(
        evidence,
        verdict=decide(findings, tally, evidence.sandbox),
        findings=tuple(sorted(findings, key=lambda finding: finding.severity == "note")),
        tally=tally,
        approval=None,
        reusable=False,
    )


def _at(contract: Agreement, revision: Revision) -> Agreement:
    files = {path: LockedFile(entry.mode, entry.oid, None) for path, entry in revision.files.items()}
    return Agreement(contract.terms, replace(contract.inventory, files=files))


def _loosened(change: Change) -> list[Finding]:
    found = (finding for check in _ON_SETTINGS for finding in check.read(change).findings)
    return [finding for finding in found if finding.rule not in change.contract.terms.settings.notes]


def _without_the_bases(
    context: Context, evidence: Evidence, merged: Change, mend: Change, edits_tests: bool
) -> list[Finding]:
    """What only needs approval, and is the branch's own doing, becomes a note."""
    had = Counter(finding.id for finding in _loosened(merged))
    on_settings = {rule.id for check in _ON_SETTINGS for rule in check.rules}
    results = _results(context, evidence)

    def is_the_bases(finding: Finding) -> bool:
        if finding.rule in on_settings:
            had[finding.id] -= 1
            return had[finding.id] >= 0
        if finding.path is None or finding.path not in merged.paths or finding.path in mend.paths:
            return False
        if finding.test is None:
            return not (edits_tests and is_test(python_change(merged), finding.path))
        # With an edited fixture, a pass may be the mend's doing.
        return was_rewritten(merged, finding.path, finding.test, () if edits_tests else results)

    return [
        replace(finding, severity="note", message=f"Already on the base: {finding.message}", remedy="")
        if finding.liftable and is_the_bases(finding)
        else finding
        for finding in evidence.findings
    ]


def _laxer_settings(context: Context, contract: Agreement, base: Revision) -> Iterator[Finding]:
    """The runs went by the earlier commit's settings, which may forgive what the base's no longer do."""
    back = Change(_at(contract, base), context.repository.commit(contract.terms.commit), context.read)
    folder = contract.terms.layout.folder
    try:
        if read_settings(back.before, folder)[1] == contract.terms.settings:
            return
    except SetupError:
        return
    for path, loss in ohx_settings.loosened_settings(python_change(back), folder):
        message = f"The change was judged by older settings, which forgive more than the base's: {loss.text}"
        yield GAINED_TEST_LOST.finding(
            message, "Keep the settings at least as strict as the base has them.", path=path
        )


def _results(context: Context, evidence: Evidence) -> list[Result]:
    """Those of the change's own versions of the tests."""
    runs = (run for run in evidence.runs if run.name.partition(":")[0] == Tests.OWN)
    return [result for run in runs for result in read_session(context.store.get(run.results)).results]
