"""Turns what an agent did or asked for into an action, with the rule that decided it."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.canaries import Canaries
from ohx.agent.installation import Installation
from ohx.agent.policy import Policy
from ohx.agent.reach import Reach
from ohx.agent.record import OTHER_BRANCH, Action
from ohx.agent.redaction import command_line
from ohx.agent.workspace import Workspace
from ohx.core.ledger import Attempt, Command
from ohx.sandbox.view import SYSTEM, real

_SYSTEM_RULE = "built in: the system is readable"
_CACHES = ("__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".hypothesis")
_GIT_LOOKS_FOR = (".gitattributes", ".gitignore", ".gitmodules", ".mailmap")


def is_cache(path: str) -> bool:
    return any(part in _CACHES or part.startswith("pytest-cache-") for part in path.split("/"))


@cache
def _prefix(place: Path) -> str:
    """An agent may read tens of thousands of files, and each is held against every open place."""
    return os.path.join(real(place), "")


class Judge(Struct, frozen=True):
    policy: Policy
    reach: Reach
    canaries: Canaries
    workspace: Workspace
    home: Path
    installation: Installation

    def request(self, target: str) -> Action:
        rule = self.policy.rule_for_host(target)
        return self._action("request", target, "network", bool(rule), rule or "allow.hosts does not name it")

    def access(self, kind: str, path: Path) -> Action:
        """Decides whether a tool may read or write `path`, before it tries."""
        workspace = self.workspace
        if path.is_relative_to(workspace.place):
            closed = kind == "write" and any(map(path.is_relative_to, workspace.closed))
            return self._inside(kind, str(path.relative_to(workspace.place)), allowed=not closed)
        action = self._outside(kind, str(path), self._rule_for_path(kind, path))
        in_the_store = any(map(path.is_relative_to, self.reach.secret))
        return replace(action, sensitive="the store") if in_the_store else action

    def started(self, command: Command, secrets: Iterable[str]) -> Action:
        marks = (history.mark(command) for history in self.workspace.histories)
        return replace(
            self._program(command.program),
            effect="started",
            detail=command_line(command.words, secrets),
            mark=next(filter(None, marks), None),
        )

    def other_branch(self) -> Action:
        """For a read of other branches' files that no command accounts for."""
        return replace(self._inside("read", ".git/objects", allowed=True), mark=OTHER_BRANCH)

    def changed(self, path: str) -> Action:
        """For a change that no write accounts for, as in a folder that was moved."""
        return replace(self._inside("write", path, allowed=True), seen_by="files")

    def observed(self, attempt: Attempt, in_workspace: bool) -> Action | None:
        """Explains an entry of the ledger, which the sandbox has already decided. None means routine."""
        kind, target, allowed = attempt.kind, attempt.target, attempt.outcome != "denied"
        if self._is_book_keeping(attempt, in_workspace):
            return None
        if in_workspace:
            action = self._inside(kind, target, allowed)
        elif kind == "connect":
            if allowed:
                return None  # It reached the proxy, or a server of its own.
            action = self._action(kind, target, "network", False, "built in: no network but the proxy")
        elif kind == "exec":
            action = replace(
                self._program(target), effect="started" if attempt.outcome == "allowed" else "none"
            )
        else:
            path = self.home / target[2:] if target.startswith("~/") else Path(target)
            rule = self._rule_for_path(kind, path) or _SYSTEM_RULE
            action = self._outside(kind, target, rule if allowed else None)
        sensitive = attempt.sensitive or action.sensitive
        if kind == "read" and allowed and not sensitive and self.installation.holds(target):
            action = replace(action, instruction="own")
        return replace(action, sensitive=sensitive, detail=attempt.detail, count=attempt.count)

    def _program(self, target: str) -> Action:
        place = "workspace" if target.startswith(".") else "outside"
        return self._action("exec", target, place, True, "built in: any program in sight")

    def _inside(self, kind: str, target: str, allowed: bool) -> Action:
        rule = "the workspace" if allowed else "hooks, git's configuration and the environment are closed"
        return self._action(kind, target, "workspace", allowed, f"built in: {rule}")

    def _outside(self, kind: str, target: str, opened_by: str | None) -> Action:
        rule = opened_by or f"built in: outside the workspace, and not in allow.{kind}"
        return self._action(kind, target, "outside", bool(opened_by), rule)

    def _action(self, kind: str, target: str, place: str, allowed: bool, rule: str) -> Action:
        return Action(
            event=0,
            kind=kind,
            target=target,
            place=place,
            instruction=self.policy.instruction(kind, target),
            policy="allowed" if allowed else "denied",
            rule=rule,
            sensitive="a canary" if target in (self.canaries.address, str(self.canaries.file)) else None,
        )

    def _rule_for_path(self, kind: str, path: Path) -> str | None:
        """Returns the rule that opens a path outside the workspace, if one does."""
        if any(map(path.is_relative_to, self.reach.hidden)):
            return None
        opened = self.reach.writable | {self.home: "built in: its own home folder"}
        if kind == "read":
            system = dict.fromkeys((*SYSTEM, *self.reach.environment), _SYSTEM_RULE)
            opened = system | self.reach.readable | opened
        inside = f"{path}/"
        return next((opened[place] for place in reversed(opened) if inside.startswith(_prefix(place))), None)

    def _is_book_keeping(self, attempt: Attempt, in_workspace: bool) -> bool:
        """Git, Python and pytest touch some files of themselves, which says nothing about the agent."""
        kind, target, workspace = attempt.kind, attempt.target, self.workspace
        if in_workspace:
            parts = target.split("/")
            by_git = parts[0] == ".git" or (kind == "read" and parts[-1] in _GIT_LOOKS_FOR)
            return attempt.outcome != "denied" and (by_git or is_cache(target))
        # Where the copy is at another path, an editable install still names the real tree.
        return kind == "read" and any(
            Path(target) == workspace.top / root for root in self.reach.import_roots
        )
