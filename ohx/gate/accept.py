"""Replace a contract, knowing what that gives up."""

from msgspec import Struct
from msgspec.structs import replace

from ohx.checks.python.edits.comparison import judge_edits
from ohx.checks.python.edits.suspects import sort_tests
from ohx.checks.registry import RULES, apply_rules
from ohx.core.change import Change, Observed
from ohx.core.codec import decode
from ohx.core.contract import Contract, protected_results
from ohx.core.errors import SetupError
from ohx.core.evidence import Evidence
from ohx.core.matching import pair
from ohx.core.progress import Progress
from ohx.core.results import Run
from ohx.environments.identity import package_changes
from ohx.gate.context import Context, Target
from ohx.gate.contracts import key_for, load_contract
from ohx.gate.lock import Draft, draft, sign
from ohx.gate.lock_patterns import no_longer_locked
from ohx.gate.status import latest_evidence
from ohx.sandbox.interface import Sandbox
from ohx.trust.record import Record


class Proposal(Struct, frozen=True):
    draft: Draft  # its terms list what is lost
    lost: tuple[tuple[str, str], ...]  # the same, each after its file
    gained: int
    environment: tuple[str, ...]  # what changed there


def propose(context: Context, target: Target, sandbox: Sandbox, progress: Progress) -> Proposal:
    revision = context.resolve(target)
    records = context.project().records()
    old = load_contract(context, records)
    new = draft(context, revision, old.terms.layout.folder, sandbox, progress)

    # A verification may have shown by running them that edited tests check as much as before.
    last = latest_evidence(records, key_for(context, old, revision))
    environment = _environment_changes(context, old, new)
    if last is not None and _saw_everything(last[1]) and not environment:
        findings = list(last[1].findings)
    else:
        own = Run(new.suite.baseline, new.suite.collection)
        change = Change(old, revision, context.read)
        losses = judge_edits(change, sort_tests(change, own, None), (), None)
        findings = apply_rules(change, Observed(losses))
    ruled = {rule.id for rule in RULES}
    given_up = [f for f in findings if f.severity == "block" and (f.approvable or f.rule in ruled)]
    given_up = [finding for finding in given_up if finding.rule != "check-failed"]

    pairing = pair(old.suite.baseline, new.suite.baseline, {test.family for test in old.suite.baseline})
    edited = set(old.changes(revision.files))
    reasons = {entry.test: entry.reason for entry in new.suite.unprotected}
    lost = [(finding.path or "", finding.in_words) for finding in given_up]
    said = {finding.test for finding in given_up}
    uncollected = {result.file for result in new.suite.collection}
    for test in old.protected():
        now = pairing.found.get(test.id)
        if test.id in said or (test.family in said and test.file in edited):
            continue
        if now is not None and now.id in reasons:
            lost.append((test.file, f"{test.id} is no longer protected: {reasons[now.id]}"))
        elif now is None and (test.file in uncollected or test.file not in edited or not pairing.new):
            lost.append((test.file, f"{test.id} no longer runs"))
    lost += [("", text) for text in no_longer_locked(old, Contract("", new.terms, new.suite))]
    for before in old.terms.checks:
        for after in (check for check in new.terms.checks if check.name == before.name):
            if (more := sum(after.problems.values()) - sum(before.problems.values())) > 0:
                lost.append(("", f"the check {before.name} now tolerates {more} more of its complaints"))
    terms = replace(new.terms, replaces=old.id, lost=tuple(text for _, text in lost), tasks=old.terms.tasks)
    gained = len(pair(old.protected(), protected_results(new.suite)).new)
    return Proposal(replace(new, terms=terms), tuple(lost), gained, environment)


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


def _saw_everything(evidence: Evidence) -> bool:
    cut_short = any(f.rule in ("run-incomplete", "build-failed", "more-findings") for f in evidence.findings)
    return evidence.verdict != "INVALID" and not cut_short and not evidence.stopped_early


def _environment_changes(context: Context, old: Contract, new: Draft) -> tuple[str, ...]:
    before, after = old.terms.environment, new.terms.environment
    changes = list(package_changes(before.packages, after.packages).values())
    if before.python != after.python:
        changes.insert(0, f"the interpreter is now {after.python}")
    if not changes and before.manifest != after.manifest:
        a, b = (decode(context.store.get(side.manifest), dict[str, str]) for side in (before, after))
        changes = [f"{name} changed" for name in sorted(a.keys() | b.keys()) if a.get(name) != b.get(name)]
    was, now = old.suite.generated, new.suite.generated
    return (*changes, *(f"{path} changed" for path in now if was.get(path) != now[path]))
