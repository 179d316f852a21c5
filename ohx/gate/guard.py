"""All that a revision is judged by: the owner's contract, and what main has gained since. Runs no tests."""

import hashlib
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.codec import from_plain
from ohx.core.contract import Contract, Followed, Terms
from ohx.core.evidence import Approval
from ohx.core.findings import Finding
from ohx.core.tree import Revision
from ohx.gate.approvals import approval_for
from ohx.gate.context import Context, Target
from ohx.gate.scopes import Place
from ohx.store.contracts import load_contract, load_followed
from ohx.trust.record import Record


class Guard(Struct, frozen=True, kw_only=True):
    place: Place
    owners: Contract  # as it was signed
    commit: str  # the commit that stands for it here
    followed: tuple[tuple[Record, Followed], ...]  # all the `main` records that follow it, oldest first
    base: Followed | None  # the newest commit of main that passed the gate
    added: tuple[Followed, ...]  # commits of main beyond that, which only add tests
    contract: Contract  # what the change is compared with: `base`, or else the owner's
    tree: Revision  # what is judged: the revision, merged with the commits of main that it lacks
    conflict: Finding | None = None
    remarks: tuple[str, ...] = ()

    @property
    def base_commit(self) -> str:
        return self.base.terms.commit if self.base else self.commit


def guard_for(
    context: Context,
    records: Sequence[Record],
    candidate: Revision,
    target: Target | None = None,
    *,
    without: Collection[str] = (),
    with_tasks: bool = True,
) -> Guard:
    """`without` names commits of main whose added tests are left out."""
    place = Place(context, records, candidate, target or Target())
    record, commit = place.contract()
    owners = load_contract(context.store, [record])
    followed = tuple(
        (each, from_plain(each.body, Followed))
        for each in records
        if each.kind == "main" and each.body["follows"] == owners.terms.suite
    )
    base, added = _in_force(place, [body for _, body in followed])
    added = tuple(each for each in added if each.terms.commit not in without)
    contract = load_followed(context.store, owners, base.terms) if base else owners
    tasks = place.tasks() if with_tasks else ()
    beside = [each.terms.suite for each in (base, *added) if each]
    if tasks != owners.terms.tasks:
        beside.append(repr(tasks))
    contract = replace(contract, terms=replace(contract.terms, tasks=tasks), guard=_digest(beside))
    guard = Guard(
        place=place,
        owners=owners,
        commit=commit,
        followed=followed,
        base=base,
        added=added,
        contract=contract,
        tree=candidate,
    )
    commits = (guard.base_commit, *(each.terms.commit for each in added))
    if lacking := [c for c in commits if not (place.descends_from(c) or place.is_history_of(c))]:
        from ohx.gate.old_branches import as_merged

        guard = as_merged(context, guard, lacking)
        # The same files need not conflict on another branch.
        return awaiting(guard, lacking) if guard.conflict else guard
    return guard


def awaiting(guard: Guard, commits: Sequence[str]) -> Guard:
    """Evidence from before main got these commits must not count as if they had been looked at."""
    if not commits:
        return guard
    return replace(guard, contract=replace(guard.contract, guard=_digest([guard.contract.guard, *commits])))


def beside(context: Context, guard: Guard, terms: Terms) -> Contract:
    """Another baseline that holds, less the tests that the open tasks replace."""
    tasks = tuple(task for task in guard.contract.terms.tasks if task.replaces)
    bare = (replace(task, acceptance=None, hidden=None, cases=None, held_back=None) for task in tasks)
    return load_followed(context.store, guard.owners, replace(terms, tasks=tuple(bare)))


def approval_under(
    context: Context, records: Sequence[Record], guard: Guard, revision: Revision
) -> Approval | None:
    """An approval is spent once the findings that it lifted are part of main."""
    place, trusted = guard.place, [guard.base_commit]
    if place.main and place.main.url and revision.commit and place.shared_tip:
        trusted.append(place.shared_tip)
        if context.repository.is_ancestor(revision.commit, place.shared_tip):
            trusted += context.repository.parents(revision.commit)[:1]
    live, spent = live_records(records, guard), _spent(guard)
    approval = approval_for(context, live, revision, trusted)
    if approval is None or approval.lifts is None or approval.lifts.isdisjoint(spent):
        return approval
    # A git note has no place in the chain, so only a later approval in the store renews what was spent.
    renewed = {loss for r in live if r.kind == "approval" for loss in r.body.get("lifts") or ()}
    lifts = approval.lifts - (spent.keys() - renewed)
    return replace(approval, lifts=lifts) if lifts else None


def live_records(records: Sequence[Record], guard: Guard) -> list[Record]:
    """Spent approvals, and later contracts of other branches, keep only their place in the chain."""
    spent, suite = _spent(guard), guard.owners.terms.suite
    newest = max(r.sequence for r in records if r.kind == "contract" and r.body["suite"] == suite)

    def counts(record: Record) -> bool:
        if record.kind == "approval":
            return all(spent.get(loss, 0) < record.sequence for loss in record.body.get("lifts") or ())
        return record.kind != "contract" or record.sequence <= newest

    return [record if counts(record) else replace(record, kind="inactive") for record in records]


def _spent(guard: Guard) -> dict[str, int]:
    """Each loss that is part of main, with the position of the record that says so."""
    return {
        loss: record.sequence
        for record, body in guard.followed
        if body.spent and not guard.place.is_history_of(body.terms.commit)
        for loss in body.spent
    }


def _in_force(place: Place, followed: Sequence[Followed]) -> tuple[Followed | None, tuple[Followed, ...]]:
    """An earlier commit of main is judged by what held then."""
    base, added = None, list[Followed]()
    for each in followed:
        if not place.is_history_of(each.terms.commit):
            added = [old for old in added if old.terms.commit not in each.replaces]
            if each.is_base:
                base = each
            else:
                added.append(each)
    return base, tuple(added)


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest() if parts else ""
