"""Notice that main has moved, and guard what it gained. `docs/teams.md` gives the rules."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core.change import Change
from ohx.core.errors import Refusal
from ohx.core.progress import Progress
from ohx.core.report import Report
from ohx.core.tree import Revision
from ohx.gate.approvals import NOTES
from ohx.gate.context import Context, Target
from ohx.gate.guard import Guard, approval_under, awaiting, guard_for
from ohx.gate.mainline import first_parents, tracking_tip
from ohx.store.project import Project
from ohx.trust.record import Record

Judge = Callable[[Sequence[Record], Guard, Target], Report]


class NotFollowed(Exception):
    """Why a commit of main gives no baseline that can be trusted."""


class Step(Struct, frozen=True):
    """A commit of main that may be worth a record."""

    revision: Revision
    commit: str
    is_shared: bool  # the remote has it on main, or there is no remote
    is_confirmed: bool  # a remote said so, which is enough to add its tests


def follow_main(
    context: Context,
    project: Project,
    records: Sequence[Record],
    guard: Guard,
    judge: Judge,
    sandbox: str,
    progress: Progress,
) -> tuple[Sequence[Record], Guard]:
    """The records and the guard, after each step that could be taken."""
    tried, failures = set[str](), list[str]()
    while step := next((each for each in _steps(context, records, guard) if each.commit not in tried), None):
        from ohx.gate.main_records import record_step

        tried.add(step.commit)
        try:
            record_step(context, project, guard, step, judge, sandbox, progress)
        except (Refusal, NotFollowed) as error:
            failures.append(f"The tests that main has at {step.commit[:10]} are not guarded. {error}")
        records = project.records()
        guard = guard_for(context, records, guard.place.candidate, guard.place.target)
    guard = with_pending(context, records, guard) if tried else guard
    return records, replace(guard, remarks=(*guard.remarks, *failures[-1:]))


def with_pending(context: Context, records: Sequence[Record], guard: Guard) -> Guard:
    return awaiting(guard, [step.commit for step in _steps(context, records, guard)])


def unconfirmed(context: Context, guard: Guard) -> list[str]:
    """What a report says if the remote could not confirm what was fetched from it."""
    place, repository = guard.place, context.repository
    tip = tracking_tip(repository, place.main) if place.main else None
    known = (place.shared_tip, guard.base_commit, *(each.terms.commit for each in guard.added))
    if place.main is None or tip is None or not first_parents(repository, tip, *filter(None, known)):
        return []
    return [
        f"The remote did not confirm {place.main.remote}/{place.main.branch} at {tip[:10]}, so its newest tests "
        "may not be guarded. Run `git fetch` once the remote can be reached."
    ]


def _steps(context: Context, records: Sequence[Record], guard: Guard) -> Iterator[Step]:
    """Oldest first. The judged tree is no step itself, so that a verification never outdates its own evidence."""
    repository, place = context.repository, guard.place
    if place.main is None:
        return
    shared, has_remote = place.shared_tip, place.main.url is not None
    bases = [body.terms.commit for _, body in guard.followed if body.is_base]
    for tip in dict.fromkeys(filter(None, (shared, *place.local_tips))):
        is_shared = tip == shared
        known = [
            guard.commit,
            *bases,
            *([] if is_shared else [body.terms.commit for _, body in guard.followed]),
        ]
        line = first_parents(repository, tip, *known, *([shared] if shared and not is_shared else []))
        line = [
            commit for commit in line if commit != place.candidate.commit and not place.is_history_of(commit)
        ]
        if not line:
            continue
        ready = ready_trees(context, records)
        approved = _approved(context, records, guard, line) if is_shared else []
        # Work that is committed straight to a local main has not been through any gate.
        is_merged = is_shared and (has_remote or place.branch != f"refs/heads/{place.main.branch}")
        gated = set[str]() if is_merged and has_remote else _gated(context, line, ready)
        wanted = {*approved, *gated, *(line[:1] if is_merged else ())}
        for commit in filter(wanted.__contains__, reversed(line)):
            step = Step(repository.commit(commit), commit, is_shared, is_shared and has_remote)
            is_judged_now = step.revision.content in (place.candidate.content, guard.tree.content)
            if is_judged_now or _is_settled(records, guard, step):
                continue
            if commit in approved or _brings_tests(context, guard, step, ready):
                yield step


def ready_trees(context: Context, records: Sequence[Record]) -> dict[str, Record]:
    """The newest evidence of each tree, if that is READY."""
    from ohx.gate.bases import anchor

    project = context.project()
    gates = {anchor("gate", commit) for commit in project.anchors}
    gated = (
        p for p in context.store.projects() if p.prefix == project.prefix and gates.intersection(p.anchors)
    )
    every = (*(record for each in gated for record in each.records()), *records)
    newest = {record.subject["gitTree"]: record for record in every if record.kind == "evidence"}
    return {tree: record for tree, record in newest.items() if record.body["verdict"] == "READY"}


def _gated(context: Context, line: Sequence[str], ready: dict[str, Record]) -> set[str]:
    """The newest commit that was READY or merges one that was, and the one that was the last to be verified.

    Anyone can put a commit on top that borrows older evidence, and that must not hide the tests below it.
    """
    repository, order = context.repository, {tree: position for position, tree in enumerate(ready)}

    def verified(commit: str) -> int:
        return max(order.get(repository.tree_of(c), -1) for c in (commit, *repository.parents(commit)[1:]))

    found = [commit for commit in line if verified(commit) >= 0]
    if not found:
        return set()
    own = [commit for commit in found if repository.tree_of(commit) in order]
    return {found[0], *own[:1], max(reversed(found), key=verified)}


def _approved(context: Context, records: Sequence[Record], guard: Guard, line: Sequence[str]) -> list[str]:
    """The commits at which an approval begins to hold."""
    repository = context.repository
    if not any(record.kind == "approval" for record in records) and not repository.has_ref(NOTES):
        return []
    found, lifted = [], set[str]()
    for commit in reversed(line):
        for each in (commit, *repository.parents(commit)[1:]):
            approval = approval_under(context, records, guard, repository.commit(each, measured=False))
            if approval and (news := (approval.lifts or approval.lines) - lifted):
                found.append(commit)
                lifted |= news
    return found


def _is_settled(records: Sequence[Record], guard: Guard, step: Step) -> bool:
    """Whether trying again could add nothing to the commit's record."""
    for record, body in reversed(guard.followed):
        if body.terms.commit == step.commit:
            if body.passed:
                return body.is_shared or not step.is_shared
            return not any(each.kind == "approval" for each in records[record.sequence :])
    return False


def _brings_tests(context: Context, guard: Guard, step: Step, ready: dict[str, Record]) -> bool:
    """A commit that changes only the source needs no baseline of its own."""
    from ohx.suites.runners import locked_suites

    evidence = ready.get(step.revision.tree)
    if guard.added or (evidence and evidence.body["tally"]["unlocked"]):
        return True
    suites = locked_suites(Change(guard.contract, step.revision, context.read))
    return any(suite.edited_files() != frozenset() for suite in suites)
