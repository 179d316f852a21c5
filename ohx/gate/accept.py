"""Replace a contract, knowing what that gives up."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.check import CheckResult, StaticCheck
from ohx.checks.python.edits.comparison import judge_edits
from ohx.checks.python.edits.suspects import sort_tests
from ohx.checks.registry import CHECKS
from ohx.core.change import Change
from ohx.core.codec import decode
from ohx.core.contract import Agreement, Baseline, Contract
from ohx.core.errors import SetupError, Untrusted
from ohx.core.excuses import Excusal
from ohx.core.findings import Finding
from ohx.core.losses import Cause
from ohx.core.matching import pair
from ohx.core.progress import Progress
from ohx.core.results import Session
from ohx.core.verdict import objection
from ohx.environments.identity import package_changes
from ohx.gate.context import Context, Target
from ohx.gate.contracts import key_for
from ohx.gate.earlier import latest_evidence
from ohx.gate.examine import ExaminationPlan, examine
from ohx.gate.guard import guard_for
from ohx.gate.identity import today
from ohx.gate.labs import lab_for
from ohx.gate.lent import lent_changes
from ohx.gate.lock import Draft, draft, sign
from ohx.gate.lock_patterns import no_longer_locked
from ohx.gate.losses import causes_of
from ohx.sandbox.interface import Sandbox
from ohx.store.contracts import load_contract
from ohx.suites.pytest.change import python_change, suite_key
from ohx.suites.pytest.ids import from_the_top
from ohx.suites.runners import locked_suites
from ohx.trust.record import Record


class Proposal(Struct, frozen=True):
    draft: Draft  # its terms list what is lost
    lost: tuple[tuple[str, str], ...]  # the same, each after its file
    environment: tuple[str, ...]  # what changed there
    gained: int
    causes: tuple[Cause, ...]  # the lost findings, as they are shown
    lost_otherwise: tuple[tuple[str, str], ...]  # the rest of `lost`


class _Ran(Struct, frozen=True):
    findings: Sequence[Finding]
    excusals: Sequence[Excusal]


def propose(context: Context, target: Target, sandbox: Sandbox, progress: Progress) -> Proposal:
    revision = context.resolve(target)
    records = context.project().records()
    newest = load_contract(context.store, records)
    old = guard_for(context, records, revision, target).contract
    new = draft(context, revision, old.terms.layout.folder, sandbox, progress)

    change, environment = Change(old, revision, context.read), _environment_changes(context, old, new)
    last = latest_evidence(records, key_for(context, old, revision))
    ran: _Ran | None = None
    if last is not None and last[1].complete and last[1].verdict != "INVALID" and not environment:
        ran = _Ran(last[1].findings, last[1].excusals)
    given_up = _given_up(ran.findings if ran else _findings_without_runs(change, new))
    lost = _lost_otherwise(change, new, given_up, ran)
    # Only runs can show that edited tests check as much as before.
    if ran is None and (given_up or lost) and (ran := _examined(context, old, new, sandbox, progress)):
        given_up = _given_up(ran.findings)
        lost = _lost_otherwise(change, new, given_up, ran)

    gained = new.terms.protected
    for key, was in old.baselines.items():
        gained -= len(pair(was.protected(), _successor(key, old, new).protected()).found)
    lost += [("", text) for text in no_longer_locked(old, new)]
    for before in old.terms.checks:
        for after in (check for check in new.terms.checks if check.name == before.name):
            if (more := sum(after.problems.values()) - sum(before.problems.values())) > 0:
                lost.append(("", f"the check {before.name} now tolerates {more} more of its complaints"))
    every = (*((finding.path or "", finding.in_words) for finding in given_up), *lost)
    terms = replace(
        new.terms, replaces=newest.id, lost=tuple(text for _, text in every), tasks=newest.terms.tasks
    )
    causes = tuple(causes_of(change, given_up)) if given_up else ()
    return Proposal(replace(new, terms=terms), every, environment, max(0, gained), causes, tuple(lost))


def accept(context: Context, proposal: Proposal) -> Contract:
    return sign_replacement(context, proposal.draft)


def sign_replacement(context: Context, drafted: Draft) -> Contract:
    def still_current(records: tuple[Record, ...]) -> None:
        if [r.id for r in records if r.kind == "contract"][-1:] != [drafted.terms.replaces]:
            raise SetupError(
                "contract-moved",
                "Another command replaced the contract meanwhile.",
                "Run this command again.",
            )

    return sign(context, drafted, still_current)


def _given_up(findings: Sequence[Finding]) -> list[Finding]:
    """A failed test or checker is left out, since it shows in what the new baseline protects."""
    about_the_contract = {rule.id for check in CHECKS for rule in check.rules if rule.may_be_a_note}
    of_checkers = {rule.id for check in CHECKS for rule in check.rules} - about_the_contract
    return [
        finding
        for finding in findings
        if finding.severity == "block" and not finding.for_owner and finding.rule not in of_checkers
        if finding.approvable or finding.rule in about_the_contract
    ]


def _lost_otherwise(
    change: Change, new: Draft, given_up: Sequence[Finding], ran: _Ran | None
) -> list[tuple[str, str]]:
    """The protected tests that the new baseline lacks, apart from those that a finding names or a run has cleared."""
    old, edited, lost = change.contract, set(change.paths), list[tuple[str, str]]()
    said = {finding.test for finding in given_up}
    if ran and not any(f.severity != "note" and f not in given_up for f in ran.findings):
        said |= {test.id for was in old.baselines.values() for test in was.results if test.file in edited}
    said |= {each.subject for each in ran.excusals} if ran else set()
    for key, was in old.baselines.items():
        lost += _lost_tests(was, _successor(key, old, new), said, edited)
    return lost


def _examined(
    context: Context, old: Contract, new: Draft, sandbox: Sandbox, progress: Progress
) -> _Ran | None:
    """Runs the tests as `verify` would, but in the environment that is being accepted. None if they did not end."""
    environment = new.terms.environment
    change = Change(
        replace(old, terms=replace(old.terms, environment=environment)), new.revision, context.read
    )
    quarantine = [entry for entry in old.terms.settings.quarantine if entry.holds_on(today())]
    try:
        lab = lab_for(context, change, environment, sandbox, 1, progress)
        found = examine(
            change, locked_suites(change), lab, ExaminationPlan(checks=CHECKS, quarantine=quarantine)
        )
    except (SetupError, Untrusted):
        return None
    runs = [run for each in found.suites for run in (*each.first.locked, each.first.own) if run]
    if any(run.session.interruption for run in runs) or objection(found.findings) == "INVALID":
        return None
    return _Ran(found.findings, [each for suite in found.suites for each in suite.judgement.excusals])


def _findings_without_runs(change: Change, new: Draft) -> list[Finding]:
    """The new baseline stands in for the change's own run, and every doubt about an edit counts as a loss."""
    suites = (
        (s, _successor(suite_key(s.suite_name), change.contract, new)) for s in python_change(change).suites
    )
    edits = CheckResult.joined(
        judge_edits(sort_tests(suite, Session(now.results, now.collection), None)) for suite, now in suites
    )
    static = CheckResult.joined(check.read(change) for check in CHECKS if isinstance(check, StaticCheck))
    notes = change.contract.terms.settings.notes
    return [finding for finding in (*edits.findings, *static.findings) if finding.rule not in notes]


def _successor(key: str, old: Agreement, new: Agreement) -> Baseline:
    """What became of a suite. A test that another suite has newly taken over is given its old id."""
    was, now = old.baselines.get(key, Baseline()), new.baselines.get(key, Baseline())
    wanted = {from_the_top(result): result.test for result in was.results}
    for result in now.results:
        wanted.pop(from_the_top(result), None)
    results, unprotected = list(now.results), list(now.unprotected)
    for other, baseline in new.baselines.items():
        had = set(map(from_the_top, old.baselines.get(other, Baseline()).protected()))
        entries = {entry.test: entry for entry in baseline.unprotected}
        for result in baseline.results if wanted and other != key else ():
            if from_the_top(result) not in had and (test := wanted.pop(from_the_top(result), None)):
                results.append(replace(result, test=test))
                unprotected += [replace(entries[result.id], test=str(test))] if result.id in entries else []
    return replace(now, results=tuple(results), unprotected=tuple(unprotected))


def _lost_tests(
    old: Baseline, new: Baseline, said: Collection[str | None], edited: Collection[str]
) -> Iterator[tuple[str, str]]:
    """`said` are the tests that a finding names already."""
    pairing = pair(old.results, new.results, {test.family for test in old.results})
    reasons = {entry.test: entry.reason for entry in new.unprotected}
    uncollected = {result.file for result in new.collection}
    for test in old.protected():
        now = pairing.found.get(test.test)
        if test.id in said or (test.family in said and test.file in edited):
            continue
        if now is not None and now.id in reasons:
            yield test.file, f"{test.id} is no longer protected: {reasons[now.id]}"
        elif now is None and (test.file in uncollected or test.file not in edited or not pairing.new):
            yield test.file, f"{test.id} no longer runs"


def _environment_changes(context: Context, old: Contract, new: Draft) -> tuple[str, ...]:
    before, after = old.terms.environment, new.terms.environment
    changes = list(package_changes(before.packages, after.packages).values())
    if before.python != after.python:
        changes.insert(0, f"the interpreter is now {after.python}")
    if not changes and before.manifest != after.manifest:
        a, b = (decode(context.store.get(side.manifest), dict[str, str]) for side in (before, after))
        changes = [f"{name} changed" for name in sorted(a.keys() | b.keys()) if a.get(name) != b.get(name)]
    changes += lent_changes(old.inventory.lent, new.inventory.lent)
    was, now = old.generated, new.generated
    return (*changes, *(f"{path} changed" for path in now if was.get(path) != now[path]))
