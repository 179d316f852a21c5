"""Which of the owner's contracts, and which tasks, hold for a revision."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from ohx.core.codec import from_plain
from ohx.core.contract import Mainline
from ohx.core.errors import no_contract
from ohx.core.tasks import Task
from ohx.core.tree import Revision
from ohx.gate.context import Context, Target
from ohx.gate.mainline import find_mainline, first_parents, fork_point, local_tips, remote_names, shared_tip
from ohx.git.branches import Branches
from ohx.store.contracts import load_contract
from ohx.trust.record import Record


class Place:
    """Where a revision stands in the history, and towards main."""

    def __init__(
        self, context: Context, records: Sequence[Record], candidate: Revision, target: Target
    ) -> None:
        self._context, self._repository, self.target = context, context.repository, target
        self._contracts = [record for record in records if record.kind == "contract"]
        if not self._contracts:
            raise no_contract()
        self.candidate, self.head = candidate, candidate.commit or context.repository.resolve("HEAD")
        self._parents = [self.head, *([] if target.revision else self._being_merged())]
        self._merged = {r.body["follows"] for r in records if r.kind == "main" and r.body["is_base"]}
        self.main = self._mainline(records)
        self.local_tips = local_tips(self._repository, self.main) if self.main else []

    @functools.cached_property
    def shared_tip(self) -> str | None:
        return shared_tip(self._context, self.main) if self.main else None

    @functools.cached_property
    def branch(self) -> str:
        """The full name of the revision's branch, if it has one."""
        return Branches(self._repository).position(self.target.revision).branch

    def descends_from(self, commit: str) -> bool:
        return any(self._repository.is_ancestor(commit, parent) for parent in self._parents)

    def is_on_main(self, commit: str) -> bool:
        if any(self._repository.is_ancestor(commit, tip) for tip in self.local_tips):
            return True
        return self.shared_tip is not None and self._repository.is_ancestor(commit, self.shared_tip)

    def is_history_of(self, commit: str) -> bool:
        """Whether the revision is an earlier commit, with no work of its own. Merging would check none of it."""
        own = self.candidate.commit
        if own in (None, commit) or not self._repository.has_commit(commit):
            return False
        return self._repository.is_ancestor(self.head, commit)

    def contract(self) -> tuple[Record, str]:
        """The contract that holds, and the commit that stands for it in this history or on main."""
        holding = []
        for record in reversed(self._contracts):
            if commit := self._commit_for(record):
                holding.append((record, commit))
                if self.descends_from(commit):
                    break
        if not holding:
            # The first contract was locked on a branch. It holds for all, since no other does.
            first = self._contracts[0].body["suite"]
            record = next(each for each in reversed(self._contracts) if each.body["suite"] == first)
            return record, record.body["commit"]
        (newest, its_commit), (own, own_commit) = holding[0], holding[-1]
        if own is not newest and self.descends_from(own_commit) and self.is_on_main(its_commit):
            # A branch keeps its own contract until it takes in main's newer one.
            is_unmerged = own.body.get("forked_at") and not self.is_on_main(own_commit)
            if is_unmerged or self.is_history_of(its_commit):
                return own, own_commit
        return newest, its_commit

    def tasks(self) -> tuple[Task, ...]:
        tasks = (from_plain(task, Task) for task in self._contracts[-1].body.get("tasks", ()))
        return tuple(task for task in tasks if not task.commit or self._continues(task))

    def _commit_for(self, record: Record) -> str | None:
        commit, fork, repository = str(record.body["commit"]), record.body.get("forked_at"), self._repository
        if not fork or self.descends_from(commit):
            return commit
        if self.shared_tip and repository.is_ancestor(commit, self.shared_tip):
            return commit
        # After a rebase or a squash, main has the accepted tests under another commit.
        is_main = self.main is not None and self.branch == f"refs/heads/{self.main.branch}"
        lines = [self.shared_tip, self.head if is_main or self.head in self.local_tips else None]
        if changed := self._changed(fork, commit):
            locked = load_contract(self._context.store, [record]).locked
            changed = {path: oid for path, oid in changed.items() if path in locked or oid is None} or changed
            if copy := self._first_with(changed, fork, filter(None, lines)):
                return copy
            files = self.candidate.files  # A merge hook sees them before there is a commit.
            if is_main and all((files[p].oid if p in files else None) == oid for p, oid in changed.items()):
                return self.head
        if record.body["suite"] in self._merged:
            return commit  # Main was seen under it, and moving a ref does not undo that.
        return commit if not is_main and self._was_here(commit) else None

    def _continues(self, task: Task) -> bool:
        if self.descends_from(task.commit) or self._was_here(task.commit):
            return True
        if self.main is None or not self._repository.has_commit(task.commit):
            return False
        fork = fork_point(self._repository, self.main, task.commit) or ""
        changed = self._changed(fork, task.commit) if fork else {}
        return bool(changed) and self._first_with(changed, fork, [self.head]) is not None

    def _was_here(self, commit: str) -> bool:
        """Whether the branch had the commit before an amend, a rebase or a reset."""
        moves = Branches(self._repository).named(self.branch).moves
        return any(
            self._repository.has_commit(m.to) and self._repository.is_ancestor(commit, m.to) for m in moves
        )

    def _changed(self, fork: str, commit: str) -> dict[str, str | None]:
        """Each file that a branch changed, with its id, or None if it is gone."""
        if not all(map(self._repository.has_commit, (fork, commit))):
            return {}
        before, after = (self._repository.commit(each, measured=False).files for each in (fork, commit))
        paths = (path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
        return {path: after[path].oid if path in after else None for path in paths}

    def _first_with(self, files: Mapping[str, str | None], fork: str, tips: Iterable[str]) -> str | None:
        file_id = Branches(self._repository).file_id
        commits = (each for tip in tips for each in reversed(first_parents(self._repository, tip, fork)))
        return next((c for c in commits if all(file_id(c, path) == oid for path, oid in files.items())), None)

    def _being_merged(self) -> list[str]:
        with suppress(OSError):
            listed = os.fsdecode((self._repository.git_dir / "MERGE_HEAD").read_bytes()).split()
            return [
                each for each in listed if len(each) == len(self.head) and self._repository.has_commit(each)
            ]
        return []

    def _mainline(self, records: Sequence[Record]) -> Mainline | None:
        """As it was recorded. A remote counts from when ohx first sees one."""
        newest = self._contracts[-1]
        later = (record.body["terms"] for record in records[newest.sequence :] if record.kind == "main")
        recorded = [
            from_plain(terms["main"], Mainline) for terms in (newest.body, *later) if terms.get("main")
        ]
        if with_remote := next((main for main in recorded if main.url), None):
            return with_remote
        repository = self._repository
        if recorded and not remote_names(repository) and local_tips(repository, recorded[0]):
            return recorded[0]
        return find_mainline(repository)
