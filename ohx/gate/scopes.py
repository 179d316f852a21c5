"""Which of the owner's contracts, and which tasks, hold for a revision."""

import functools
import os
from collections.abc import Sequence
from contextlib import suppress

from ohx.core.codec import from_plain
from ohx.core.contract import Mainline
from ohx.core.errors import no_contract
from ohx.core.tasks import Task
from ohx.core.tree import Revision
from ohx.gate.context import Context, Target
from ohx.gate.mainline import find_mainline, first_parents, fork_point, local_tips, shared_tip
from ohx.git.branches import Branches
from ohx.trust.record import Record


class Place:
    """Where a revision stands in the history, and towards main."""

    def __init__(
        self, context: Context, records: Sequence[Record], candidate: Revision, target: Target
    ) -> None:
        self._context, self._repository, self._target = context, context.repository, target
        self._contracts = [record for record in records if record.kind == "contract"]
        if not self._contracts:
            raise no_contract()
        self.candidate, self.head = candidate, candidate.commit or context.repository.resolve("HEAD")
        self._parents = [self.head, *([] if target.revision else self._being_merged())]
        self.main = self._mainline(records)
        self.local_tips = local_tips(self._repository, self.main) if self.main else []

    @functools.cached_property
    def shared_tip(self) -> str | None:
        return shared_tip(self._context, self.main) if self.main else None

    @functools.cached_property
    def branch(self) -> str:
        """The full name of the revision's branch, if it has one."""
        return Branches(self._repository).position(self._target.revision).branch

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
            is_unmerged = own.body.get("forked_at") and not self.is_on_main(own_commit)
            if is_unmerged or self.is_history_of(its_commit):
                return own, own_commit
        return newest, its_commit

    def tasks(self) -> tuple[Task, ...]:
        tasks = (from_plain(task, Task) for task in self._contracts[-1].body.get("tasks", ()))
        return tuple(task for task in tasks if not task.commit or self._continues(task))

    def _commit_for(self, contract: Record) -> str | None:
        commit, fork = contract.body["commit"], contract.body.get("forked_at")
        if not fork or self.descends_from(commit) or self.is_on_main(commit):
            return str(commit)
        return self._copy_of(commit, fork, self.local_tips)

    def _continues(self, task: Task) -> bool:
        """An amend, a rebase or a reset does not end a task."""
        if self.descends_from(task.commit):
            return True
        if Branches(self._repository).named(self.branch).visited(task.commit):
            return True
        if self.main is None or not self._repository.has_commit(task.commit):
            return False
        fork = fork_point(self._repository, self.main, task.commit)
        return fork is not None and self._copy_of(task.commit, fork, ()) is not None

    def _copy_of(self, commit: str, fork: str, tips: Sequence[str]) -> str | None:
        """The first commit that has all of a branch's changed files, as after a rebase or a squash."""
        repository = self._repository
        if not (repository.has_commit(commit) and repository.has_commit(fork)):
            return None
        before, after = (repository.commit(each, measured=False).files for each in (fork, commit))
        changed = {
            path: after[path].oid if path in after else None
            for path in before.keys() | after.keys()
            if before.get(path) != after.get(path)
        }
        if not changed:
            return None
        file_id, files = Branches(repository).file_id, self.candidate.files
        for tip in (self.head, *tips):
            for each in reversed(first_parents(repository, tip, fork)):
                if all(file_id(each, path) == oid for path, oid in changed.items()):
                    return each
        # A merge hook sees the files before there is a commit.
        has_them = all((files[path].oid if path in files else None) == oid for path, oid in changed.items())
        return self.head if has_them else None

    def _being_merged(self) -> list[str]:
        with suppress(OSError):
            listed = os.fsdecode((self._repository.git_dir / "MERGE_HEAD").read_bytes()).split()
            return [each for each in listed if len(each) == len(self.head) and self._repository.has_commit(each)]
        return []

    def _mainline(self, records: Sequence[Record]) -> Mainline | None:
        """As it was recorded. A remote counts from when ohx first sees one."""
        newest = self._contracts[-1]
        later = (record.body["terms"] for record in records[newest.sequence :] if record.kind == "main")
        recorded = [from_plain(terms["main"], Mainline) for terms in (newest.body, *later) if terms.get("main")]
        if with_remote := next((main for main in recorded if main.url), None):
            return with_remote
        found = find_mainline(self._repository)
        if recorded and not (found and found.url) and local_tips(self._repository, recorded[0]):
            return recorded[0]
        return found
