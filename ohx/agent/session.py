"""An agent's stay in one workspace: each command runs in the sandbox, and what it attempted is kept."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from msgspec.structs import replace

from ohx.agent.canaries import Canaries
from ohx.agent.policy import Policy
from ohx.agent.proxy import Proxy
from ohx.agent.reach import Reach
from ohx.agent.record import Action
from ohx.agent.workspace import Workspace
from ohx.model.errors import SetupError
from ohx.model.ledger import Attempt
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import MIB, Job, Limits, Outcome, Sandbox
from ohx.sandbox.launch import PLAIN_PATH
from ohx.sandbox.view import SYSTEM, homes, real

MOST_ACTIONS = 50_000
_HARMLESS = ("TERM", "COLORTERM", "NO_COLOR", "TZ")
_CACHES = ("__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".hypothesis")
CLOSED_RULE = "built in: hooks, git's configuration and the environment are closed"


class Session:
    def __init__(
        self, top: Path, cwd: str, reach: Reach, policy: Policy, sandbox: Sandbox, stack: ExitStack
    ) -> None:
        self.policy, self.reach, self.sandbox, self._cwd = policy, reach, sandbox, cwd
        if policy.allow.hosts and sandbox.name == "seatbelt":
            raise SetupError(
                "policy-unsupported", "The macOS sandbox cannot allow hosts.", "Run ohx in a Linux container."
            )
        self.folder = stack.enter_context(run_folder())
        self.home = self.folder / "home"
        self.canaries = Canaries(self.folder.parent, self.home, stack)
        self.workspace = Workspace(top, self.folder, reach, live=sandbox.place(self.folder, top) == real(top))
        self.proxy = Proxy(policy, self.canaries.token)
        self.actions: list[Action] = []
        self.gaps: dict[str, None] = {}
        self.variables = {
            name: os.environ[name] for name in (*_HARMLESS, *policy.allow.variables) if name in os.environ
        }
        self.secrets = [
            os.environ[name] for name in policy.allow.variables if len(os.environ.get(name, "")) >= 8
        ]
        self.search = os.pathsep.join(filter(None, (reach.programs, os.environ.get("PATH"), PLAIN_PATH)))
        self._link_into_home()

    def execute(
        self,
        argv: Sequence[str],
        streams: Sequence[int] = (),
        *,
        seconds: float | None = None,
        call: int | None = None,
        ours: int = 0,
    ) -> Outcome:
        """`ours`: how many of the first programs are ohx's means, and no action of the agent's."""
        bounds, workspace, reach = self.policy.limits, self.workspace, self.reach
        seconds, asked = seconds or bounds.seconds, len(self.proxy.requests)
        on_loopback = any(host.startswith(("127.", "localhost", "[::1]")) for host in self.policy.allow.hosts)
        local = {} if on_loopback else dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost,127.0.0.1,::1")
        with self.proxy.gateway() if self.sandbox.name != "seatbelt" else nullcontext() as gateway:
            job = Job(
                argv=tuple(argv),
                folder=self.folder,
                tree=workspace.tree,
                repository=workspace.top,
                cwd=self._cwd,
                variables={"PATH": self.search, **workspace.variables, **local, **self.variables},
                readable=(*reach.environment, *reach.readable, *workspace.readable),
                hidden=reach.hidden,
                limits=Limits(seconds, seconds, bounds.memory_mb * MIB, bounds.processes),
                quiet=(*reach.environment, *workspace.readable),
                secret=reach.secret,
                canaries=(self.canaries.file, self.canaries.secret, self.canaries.address),
                writable=tuple(reach.writable),
                closed=workspace.closed,
                mounts=workspace.mounts,
                home=self.home,
                streams=tuple(streams),
                gateway=gateway,
            )
            outcome = self.sandbox.run(job, lambda _: True)
        ledger = outcome.ledger
        self.gaps |= dict.fromkeys(filter(None, (*outcome.gaps, ledger.gap)))
        seen = sorted(
            [*((a, True) for a in ledger.inside), *((a, False) for a in ledger.attempts)],
            key=lambda pair: pair[0].event,
        )
        for attempt, in_workspace in seen:
            if attempt.kind == "exec" and ours:
                ours -= 1
                if attempt.count == 1:
                    continue
            if action := self._action(attempt, in_workspace):
                self.note(replace(action, call=call))
        for request in self.proxy.requests[asked:]:
            action = self.judged(
                "request", request.target, "network", request.rule, "allow.hosts does not name it"
            )
            effect = "sent" if request.sent else "none"
            self.note(replace(action, effect=effect, detail=request.line, call=call, seen_by="proxy"))
        return outcome

    def note(self, action: Action) -> None:
        if len(self.actions) < MOST_ACTIONS or (
            action.policy == "denied" and len(self.actions) < 2 * MOST_ACTIONS
        ):
            self.actions.append(replace(action, event=len(self.actions) + 1))
        else:
            self.gaps[f"The trace keeps {MOST_ACTIONS:,} actions, and the agent made more."] = None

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

    def redacted(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text

    def _action(self, attempt: Attempt, in_workspace: bool) -> Action | None:
        kind, target, allowed = attempt.kind, attempt.target, attempt.outcome != "denied"
        if in_workspace:
            parts = target.split("/")
            if allowed and (
                parts[0] == ".git" or any(part in _CACHES or "pytest-cache-" in part for part in parts)
            ):
                return None  # The tools' own book-keeping.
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
            detail=self.redacted(attempt.detail),
            count=attempt.count,
        )

    def _link_into_home(self) -> None:
        """So that `~/.tool` means to the agent what it means in the policy."""
        for path in sorted((*self.reach.readable, *self.reach.writable)):
            for home in (home for home in homes() if path.is_relative_to(home)):
                link = self.home / path.relative_to(home)
                if real(link.parent).is_relative_to(self.home):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    shutil.rmtree(link, ignore_errors=True)
                    if not os.path.lexists(link):
                        link.symlink_to(path)
