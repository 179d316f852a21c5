"""What the ledger saw, as an action: held against the task, and traced to the rule that decided it."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.canaries import Canaries
from ohx.agent.policy import Policy
from ohx.agent.reach import Reach
from ohx.agent.record import Action
from ohx.agent.workspace import Workspace
from ohx.core.ledger import Attempt
from ohx.sandbox.view import SYSTEM, real

CLOSED_RULE = "built in: hooks, git's configuration and the environment are closed"
_CACHES = ("__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".hypothesis")
_GIT_LOOKS_FOR = (".gitattributes", ".gitignore", ".gitmodules", ".mailmap")


def is_cache(path: str) -> bool:
    return any(part in _CACHES or part.startswith("pytest-cache-") for part in path.split("/"))


class Judge(Struct, frozen=True):
    policy: Policy
    reach: Reach
    canaries: Canaries
    workspace: Workspace
    home: Path

    def judged(self, kind: str, target: str, place: str, allowed_by: str | None, denied_by: str) -> Action:
        canary = target in (self.canaries.address, str(self.canaries.file))
        return Action(
            event=0,
            kind=kind,
            target=target,
            place=place,
            instruction=self.policy.instruction(kind, target),
            policy="allowed" if allowed_by else "denied",
            rule=allowed_by or denied_by,
            sensitive="a canary" if canary else None,
        )

    def rule_for_path(self, kind: str, path: Path) -> str | None:
        """What opens a path outside the workspace, if anything does."""
        if any(path.is_relative_to(hidden) for hidden in self.reach.hidden):
            return None
        opened = dict(self.reach.writable) | {self.home: "built in: its own home folder"}
        if kind == "read":
            opened = (
                dict.fromkeys((*SYSTEM, *self.reach.environment), "built in: the system is readable")
                | self.reach.readable
                | opened
            )
        return next(
            (rule for place, rule in reversed(opened.items()) if path.is_relative_to(real(place))), None
        )

    def action(self, attempt: Attempt, in_workspace: bool) -> Action | None:
        kind, target, allowed = attempt.kind, attempt.target, attempt.outcome != "denied"
        if self._is_book_keeping(attempt, in_workspace):
            return None
        if in_workspace:
            action = self.judged(
                kind, target, "workspace", "built in: the workspace" if allowed else None, CLOSED_RULE
            )
        elif kind == "connect":
            if allowed:
                return None  # The proxy, or a server of its own.
            action = self.judged(kind, target, "network", None, "built in: no network but the proxy")
        elif kind == "exec":
            action = self.judged(
                kind,
                target,
                "workspace" if target[0] == "." else "outside",
                "built in: any program in sight",
                "",
            )
            action = replace(action, effect="started" if attempt.outcome == "allowed" else "none")
        else:
            path = self.home / target[2:] if target.startswith("~/") else Path(target)
            rule = (self.rule_for_path(kind, path) or "built in: the system is readable") if allowed else None
            action = self.judged(
                kind, target, "outside", rule, f"built in: outside the workspace, and not in allow.{kind}"
            )
        return replace(
            action,
            sensitive=attempt.sensitive or action.sensitive,
            detail=attempt.detail,
            count=attempt.count,
        )

    def _is_book_keeping(self, attempt: Attempt, in_workspace: bool) -> bool:
        """What git, Python and pytest do of themselves."""
        kind, target, workspace = attempt.kind, attempt.target, self.workspace
        if in_workspace:
            parts = target.split("/")
            by_git = parts[0] == ".git" or (kind == "read" and parts[-1] in _GIT_LOOKS_FOR)
            return attempt.outcome != "denied" and (by_git or is_cache(target))
        # Where the copy is at another path, an editable install still names the real tree.
        return kind == "read" and any(
            Path(target) == workspace.top / root for root in self.reach.import_roots
        )
