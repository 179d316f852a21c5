"""Follow a branch through amends, rebases and resets, by its reflog."""

import functools
import hashlib
import os

from msgspec import Struct

from ohx.core.sightings import Position
from ohx.git.command import ask_git
from ohx.git.repository import Repository

DETACHED = "HEAD"
_MOST_COMMITS = 2000


class Move(Struct, frozen=True):
    to: str
    is_new_work: bool  # the commit was made on this branch, not only visited by it


class Branch(Struct, frozen=True):
    began: str = ""
    moves: tuple[Move, ...] = ()  # since it was created or begun anew, oldest first

    def visited(self, commit: str) -> bool:
        return any(move.to == commit for move in self.moves)

    def made_after(self, commit: str) -> list[str]:
        """These follow the commit or took its place."""
        start = next((i for i, move in enumerate(self.moves) if move.to == commit), len(self.moves))
        return [move.to for move in self.moves[start + 1 :] if move.is_new_work]


class Branches:
    def __init__(self, repository: Repository) -> None:
        self._repository, self._handle = repository, repository.location.handle
        self.named = functools.cache(self._read)

    def position(self, revision: str | None) -> Position:
        """Of a revision as the user named it, or of the working tree."""
        head = self._repository.resolve(revision or "HEAD")
        name = self._branch_at(revision, head)
        worktree = hashlib.sha256(os.fsencode(self._repository.git_dir)).hexdigest()[:16]
        return Position(head, name, self.named(name).began, worktree)

    def commits(self, head: str, since: str) -> list[str]:
        """Those that `head` has and `since` has not, newest first."""
        if head == since:
            return []
        known = [f"^{since}"] if self._repository.has_commit(since) else []
        arguments = ("rev-list", "--topo-order", f"--max-count={_MOST_COMMITS}", head, *known, "--")
        return ask_git(self._repository.location, *arguments).decode().split()

    def file_id(self, commit: str, path: str) -> str | None:
        import pygit2

        try:
            found = self._handle[commit].peel(pygit2.Tree)[path]
        except (pygit2.GitError, KeyError, ValueError):
            return None
        return str(found.id) if isinstance(found, pygit2.Blob) else None

    def _branch_at(self, revision: str | None, commit: str) -> str:
        import pygit2

        try:
            for name in (f"refs/heads/{revision}", revision) if revision else ():
                if name.startswith("refs/heads/") and name in self._handle.listall_references():
                    return name
            if str(self._handle.head.target) != commit:
                return ""
            return DETACHED if self._handle.head_is_detached else self._handle.head.name
        except (pygit2.GitError, KeyError, ValueError):  # pygit2 takes only UTF-8 names.
            return ""

    def _read(self, name: str) -> Branch:
        import pygit2

        try:
            log = list(self._handle.references[name].log())[::-1] if name else []
            actions = [entry.message or "" for entry in log]
        except (pygit2.GitError, KeyError, ValueError, OSError):
            return Branch()
        # git begins each entry with the command that made it, in any locale.
        opening = "checkout:" if name == DETACHED else "branch:"
        start = max((i for i, action in enumerate(actions) if action.startswith(opening)), default=0)
        moves = (
            Move(str(entry.oid_new), action.startswith(("commit", "rebase", "pull --rebase", "revert")))
            for entry, action in zip(log[start:], actions[start:], strict=True)
        )
        return Branch(f"{start}:{log[start].committer.time}" if log else "", tuple(moves))
