"""Sum up one suite: its findings, its count of tests, and what a later verification must remember."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core import excuses
from ohx.core.evidence import Tally
from ohx.core.failures import excusals, failed_start, fate_finding, incident_finding
from ohx.core.fates import Account, Excused, Failed, Fate, Missing, Passed, Spared
from ohx.core.findings import Finding
from ohx.core.history import Count, History, PastFailure
from ohx.core.incidents import Incident
from ohx.core.journal import Journal
from ohx.core.results import Result, TestId
from ohx.core.runs import Side, Tests

_REMEMBERED_TEXT = 500
_OfFates = dict[tuple[Tests, TestId], Finding]


class Judgement(Struct, frozen=True):
    findings: list[Finding]
    tally: Tally
    excusals: list[excuses.Excusal]
    history: History  # of this verification alone


def judge(found: Account, journal: Journal, unset: Sequence[str] = ()) -> Judgement:
    """`unset` are the variables of `pass_env` that have no value here."""
    of_fates, of_incidents = _findings(found, journal, unset)
    if is_settled(found, journal):
        # A failed test also lowers coverage and upsets teardowns. Listing that would only bury it.
        of_fates = {key: finding for key, finding in of_fates.items() if key[0] is not Tests.PLAIN}
        of_incidents = [
            (incident, finding) for incident, finding in of_incidents if not incident.may_follow_a_failure
        ]

    incidents = [finding for _, finding in of_incidents]
    not_run = [f for (tests, test), f in of_fates.items() if isinstance(found.fates[tests][test], Missing)]
    seen_now = {finding.id for finding in (*incidents, *not_run)}
    earlier = [_seen_earlier(finding) for finding in journal.history.incidents if finding.id not in seen_now]
    lasting = [
        f for incident, f in of_incidents if f.severity != "note" and not incident.run.session.met_a_limit
    ]
    history = History(tuple(_past_failures(found, journal)), (*lasting, *not_run))
    if any(run.request.side is Side.BASE and run.session.met_a_limit for run in journal.runs):
        history = History((), tuple(lasting))  # On an idle machine the base might have excused those tests.
    return Judgement(
        _said_once([*incidents, *_without_parents(of_fates), *earlier]),
        _tally(found, of_fates, of_incidents),
        list(dict.fromkeys(excusals(found))),
        history,
    )


def is_settled(found: Account, journal: Journal) -> bool:
    """Whether the watched runs show something that no approval lifts, so that no further run could help."""
    of_fates, of_incidents = _findings(found, journal, ())
    causes = [finding for (tests, _), finding in of_fates.items() if tests is not Tests.PLAIN]
    causes += [finding for incident, finding in of_incidents if not incident.may_follow_a_failure]
    return any(finding.is_final for finding in causes)


def _findings(
    found: Account, journal: Journal, unset: Sequence[str]
) -> tuple[_OfFates, list[tuple[Incident, Finding]]]:
    own = journal.deciding_session(Tests.OWN)
    of_fates = {
        (tests, test): finding
        for tests, fates in found.fates.items()
        for test, fate in fates.items()
        if not isinstance(fate, Passed | Spared) and (finding := fate_finding(fate, tests, found, own, unset))
    }
    return of_fates, [
        (incident, finding)
        for incident in found.incidents
        if (finding := incident_finding(incident, found, own))
    ]


def _without_parents(findings: _OfFates) -> list[Finding]:
    """A subtest says more than the test around it, unless the two weigh differently."""
    said = {
        (tests, test.parent, finding.rule, finding.approvable)
        for (tests, test), finding in findings.items()
        if test.subtest is not None
    }
    return [f for (tests, test), f in findings.items() if (tests, test, f.rule, f.approvable) not in said]


def _said_once(findings: Sequence[Finding]) -> list[Finding]:
    """Nothing more is said about a test once a finding that no approval lifts names it."""
    kept: dict[tuple[str, bool], Finding] = {}
    settled: set[str] = set()
    for finding in findings:
        if finding.test not in settled or finding.severity == "invalid":
            kept.setdefault((finding.id, finding.approvable), finding)
        if finding.test and finding.is_final:
            settled.add(finding.test)
    return list(kept.values())


def _seen_earlier(finding: Finding) -> Finding:
    message = f"{finding.message} (in an earlier verification of this tree)"
    return replace(finding, message=message, severity="block", approvable=True)


def _tally(found: Account, findings: _OfFates, incidents: Sequence[tuple[Incident, Finding]]) -> Tally:
    """Each protected test counts once, so that an approval of one failure cannot hide the loss of the others."""
    expected, fates = found.expected, found.fates[Tests.LOCKED]
    if expected.task_rule:
        return Tally()
    protected = expected.baseline.protected(expected.scope)
    replaced_files = {finding.path for _, finding in incidents if finding.liftable}
    if any(finding.liftable and failed_start(incident) for incident, finding in incidents):
        replaced_files |= {test.file for test in protected}  # None of them could begin.

    def is_approvable(test: Result) -> bool:
        finding, fate = findings.get((Tests.LOCKED, test.test)), fates[test.test]
        return finding.liftable if finding else isinstance(fate, Missing) and test.file in replaced_files

    def count(*kinds: type) -> int:
        return sum(isinstance(_reason(fates[test.test]), kinds) for test in protected)

    return Tally(
        protected=len(protected),
        passed=count(Passed, excuses.Relabelled, excuses.NeedsEarlierTests),
        spared=count(Spared),
        flaky=count(excuses.Flaky, excuses.DependsOnHashSeed),
        quarantined=count(excuses.Quarantined),
        approvable=sum(map(is_approvable, protected)),
        intermittent=sum(
            isinstance(fate := fates[test.test], Failed) and fate.intermittent for test in protected
        ),
        unlocked=found.new,
    )


def _reason(fate: Fate) -> object:
    return fate.excuse if isinstance(fate, Excused) else fate


def _past_failures(found: Account, journal: Journal) -> list[PastFailure]:
    """Counted without the history, since each verification keeps only what it saw itself."""
    now, past = journal.without_history(), []
    for tests, fates in found.fates.items():
        for fate in fates.values():
            stands = isinstance(fate, Failed) and fate.result.outcome == "failed"
            if stands or isinstance(_reason(fate), excuses.Flaky):
                tried = now.attempts(fate.result.test, tests)
                result = replace(fate.result, text=fate.result.text[:_REMEMBERED_TEXT])
                change, among_others = (tried.change, tried.among_others) if stands else (Count(), Count())
                past.append(PastFailure(tests, result, stands, change, tried.base, among_others))
    return past
