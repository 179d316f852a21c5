"""Which earlier failures belong to this line of work. With none in the store, this reads nothing from git."""

import functools
from collections.abc import Sequence

from msgspec import Struct

from ohx.core.codec import decode, from_plain
from ohx.core.contract import Contract
from ohx.core.evidence import Evidence
from ohx.core.results import Result
from ohx.core.sightings import Position, SeenFailing, Sighting
from ohx.core.tree import FILE, Entry, Revision
from ohx.gate.context import Context, Target
from ohx.git.branches import DETACHED, Branch, Branches
from ohx.trust.record import Record


class Watched(Struct, frozen=True):
    id: str
    sighting: Sighting
    committed: frozenset[str] = frozenset()  # the ids of its failures that had been committed
    commit: Revision | None = None  # set if it never ran here, so that its failures are still to be found


class Watchlist(Struct, frozen=True):
    seen: tuple[Watched, ...] = ()  # newest first
    commits: tuple[Watched, ...] = ()  # likewise: the change's own, where a merge is decided

    @property
    def seen_ids(self) -> tuple[str, ...]:
        return tuple(sorted(f"{each.id}:{len(each.committed)}" for each in self.seen))

    @property
    def commit_ids(self) -> tuple[str, ...]:
        return tuple(each.id for each in self.commits)

    def is_answered_by(self, evidence: Evidence) -> bool:
        """A tree that was READY on another branch, or before a test failed, need not be so now."""
        return (evidence.watched, evidence.watched_commits) == (self.seen_ids, self.commit_ids)


def watchlist(
    context: Context,
    records: Sequence[Record],
    contract: Contract,
    candidate: Revision,
    target: Target,
    decides_merge: bool = False,
) -> Watchlist:
    with_failures = [
        record
        for record in reversed(records)
        if record.kind == "evidence"
        and record.body.get("seen_failing")
        and record.body["key"]["content"] != candidate.content
    ]
    seen: dict[str, Watched] = {}
    if with_failures:
        line = _LineOfWork(context, records, contract, candidate, target)
        for each in filter(None, map(line.watched, with_failures)):
            if each.id not in seen or len(each.committed) > len(seen[each.id].committed):
                seen[each.id] = each
    if not decides_merge:
        return Watchlist(tuple(seen.values()))
    from ohx.gate.watched.commits import earlier_versions

    return Watchlist(tuple(seen.values()), earlier_versions(context, contract, target.revision or "HEAD"))


class _LineOfWork:
    def __init__(
        self,
        context: Context,
        records: Sequence[Record],
        contract: Contract,
        candidate: Revision,
        target: Target,
    ) -> None:
        self._store, self._repository, self._candidate = context.store, context.repository, candidate
        self._read, self._branches = context.read, Branches(context.repository)
        self._here = self._branches.position(target.revision)
        self._commits = self._branches.commits(self._here.head, contract.terms.commit)
        # A contract that only opens or closes a task accepts no work.
        self._accepted = [r for r in records if r.kind == "contract" and not r.body.get("changes")]
        self._goes_on_from = functools.cache(self._survives)
        self._is_ancestor = functools.cache(self._repository.is_ancestor)

    def watched(self, record: Record) -> Watched | None:
        seen = from_plain(record.body["seen_failing"], SeenFailing)
        if (then := seen.position) is None:
            return None
        is_draft = "gitCommit" not in record.subject
        # The commits that hold this work: a draft is in none of those that were there before it.
        heirs = [*self._branch_of(then).made_after(then.head), *([] if is_draft else [then.head])]
        if self._was_accepted(record, then, heirs):
            return None
        sighting = decode(self._store.get(seen.sighting), Sighting)
        is_same_branch = self._is_same_branch(then)
        if is_draft:
            belongs = is_same_branch or self._was_carried_here(then, sighting)
        else:
            was_here = self._branches.named(self._here.branch).visited(then.head)
            belongs = is_same_branch or (was_here and self._goes_on_from(then.head))
        if not (belongs or any(commit in self._commits for commit in heirs)):
            return None
        commits = [
            c for c in dict.fromkeys((then.head, *heirs, *self._commits)) if self._repository.has_commit(c)
        ]
        failures = [result for results in sighting.failures.values() for result in results]
        committed = (
            r.id for r in failures if any(self._has(c, sighting, r, c == then.head) for c in commits)
        )
        return Watched(seen.sighting, sighting, frozenset(committed))

    def _branch_of(self, then: Position) -> Branch:
        """Empty if it was deleted or begun anew, or is the detached HEAD of another worktree."""
        branch = self._branches.named(then.branch)
        is_elsewhere = then.branch == DETACHED and then.worktree != self._here.worktree
        return branch if branch.began == then.began and not is_elsewhere else Branch()

    def _is_same_branch(self, then: Position) -> bool:
        here = self._here
        if not here.branch or (then.branch, then.began) != (here.branch, here.began):
            return False
        return then.branch != DETACHED or then.worktree == here.worktree

    def _was_accepted(self, record: Record, then: Position, heirs: Sequence[str]) -> bool:
        """Accepting another branch ends nothing, unless this one has no commit beyond it."""
        later = [each.body["commit"] for each in self._accepted if each.sequence > record.sequence]
        for commit in filter(self._repository.has_commit, later):
            if commit in (then.head, self._here.head) and not self._commits:
                return True
            if commit == then.head or any(self._is_ancestor(heir, commit) for heir in heirs):
                return True
        return False

    def _was_carried_here(self, then: Position, sighting: Sighting) -> bool:
        """As by `git switch -c`, which takes the uncommitted files to a new branch."""
        left, files = self._branch_of(then), self._candidate.files
        if then.worktree != self._here.worktree or left.made_after(then.head):
            return False
        ids = sighting.source | {path: file.oid for path, file in sighting.tests.items() if file}
        return self._is_ancestor(then.head, self._here.head) and any(
            path in files and files[path].oid == oid != self._branches.file_id(then.head, path)
            for path, oid in ids.items()
        )

    def _survives(self, commit: str) -> bool:
        """Whether the commit is in this history, or was rewritten and not thrown away whole."""
        if not self._repository.has_commit(commit):
            return False
        fork = self._repository.merge_base(commit, self._here.head)
        if fork in (None, commit):
            return fork == commit
        shared, theirs = (self._repository.commit(c or "", measured=False).files for c in (fork, commit))
        return any(
            entry != shared.get(path) != self._candidate.files.get(path) for path, entry in theirs.items()
        )

    def _has(self, commit: str, sighting: Sighting, failure: Result, is_its_start: bool) -> bool:
        """Whether the commit has the version that failed. A draft on top of it may have added other things."""
        from ohx.suites.pytest.versions import own_part

        support = {path: sighting.tests[path] for path in sighting.support}
        is_served_alike = (self._branches.file_id(commit, p) == (f and f.oid) for p, f in support.items())
        then, oid = sighting.tests.get(failure.file), self._branches.file_id(commit, failure.file)
        if then is None or oid is None or not all(is_served_alike):
            return False
        if oid != then.oid:
            failed, theirs = (own_part(self._read(each), failure) for each in (then, Entry(FILE, oid)))
            if failed is None or theirs is None:
                return False
            if theirs != failed and not (is_its_start and set(theirs) <= set(failed)):
                return False
        return self._goes_on_from(commit)
