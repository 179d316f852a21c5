"""An agent's stay in one workspace: each command runs in the sandbox, and what it attempted is kept."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from msgspec.structs import replace

from ohx.agent.canaries import Canaries
from ohx.agent.judge import Judge
from ohx.agent.policy import Policy
from ohx.agent.proxy import Proxy
from ohx.agent.reach import Reach
from ohx.agent.record import NO_LEDGER, Action, ToolCall
from ohx.agent.workspace import TREE, Workspace
from ohx.core.errors import SetupError
from ohx.sandbox.interface import MIB, Job, Limits, Outcome, Sandbox
from ohx.sandbox.view import homes, real

MOST_ACTIONS = 50_000
_CUT_SHORT = f"{NO_LEDGER} of its last command was kept: that was cut short."
_HARMLESS = ("TERM", "COLORTERM", "NO_COLOR", "TZ")


class AgentSession:
    def __init__(
        self,
        top: Path,
        folder: Path,
        cwd: str,
        reach: Reach,
        policy: Policy,
        sandbox: Sandbox,
        stack: ExitStack,
    ) -> None:
        self.policy, self.reach, self.sandbox, self.cwd = policy, reach, sandbox, cwd
        if policy.allow.hosts and sandbox.name == "seatbelt":
            raise SetupError(
                "policy-unsupported", "The macOS sandbox cannot allow hosts.", "Run ohx in a Linux container."
            )
        self.folder = folder
        self.home = self.folder / "home"
        self.canaries = Canaries(self.folder.parent, self.home, stack)
        self.workspace = Workspace(top, folder, reach, sandbox.place(folder / TREE, top), cwd)
        self.proxy = Proxy(policy, self.canaries.token)
        self.judge = Judge(policy, reach, self.canaries, self.workspace, self.home)
        self.actions: list[Action] = []
        self.calls: list[ToolCall] = []
        self.gaps: dict[str, None] = {}
        self.variables = {
            name: os.environ[name] for name in (*_HARMLESS, *policy.allow.variables) if name in os.environ
        }
        self.secrets = policy.secrets()
        self._link_into_home()

    def execute(
        self, argv: Sequence[str], streams: Sequence[int] = (), seconds: float = 0, call: int | None = None
    ) -> Outcome:
        """Runs a program, and notes what it attempts. Starting it is ohx's act, and no action of the agent's."""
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
                cwd=self.cwd,
                variables={"PATH": reach.search_path, **workspace.variables, **local, **self.variables},
                readable=(*reach.environment, *reach.readable),
                hidden=reach.hidden,
                limits=Limits(seconds, seconds, bounds.memory_mb * MIB, bounds.processes),
                quiet=reach.environment,
                secret=reach.secret,
                canaries=(self.canaries.file, self.canaries.secret, self.canaries.address),
                writable=tuple(reach.writable),
                closed=workspace.closed,
                home=self.home,
                streams=tuple(streams),
                gateway=gateway,
                interruptible=True,
            )
            self.gaps[_CUT_SHORT] = None
            outcome = self.sandbox.run(job, lambda _: True)
            del self.gaps[_CUT_SHORT]
        ledger = outcome.ledger
        self.gaps |= dict.fromkeys(filter(None, (*outcome.gaps, ledger.gap)))
        entries = [(each, True) for each in ledger.inside] + [(each, False) for each in ledger.attempts]
        own_start = min((each.event for each in ledger.attempts if each.kind == "exec"), default=None)
        for attempt, in_workspace in sorted(entries, key=lambda entry: entry[0].event):
            if attempt.kind == "exec" and attempt.event == own_start:
                attempt = replace(attempt, count=attempt.count - 1, detail="")
            if attempt.count and (action := self.judge.observed(attempt, in_workspace)):
                self.note(replace(action, call=call))
        for request in self.proxy.requests[asked:]:
            action, effect = self.judge.request(request.target), "sent" if request.sent else "none"
            self.note(replace(action, effect=effect, detail=request.line, call=call, seen_by="proxy"))
        if outcome.ending == "stopped":
            raise KeyboardInterrupt
        return outcome

    def note(self, action: Action) -> None:
        room = 2 * MOST_ACTIONS if action.policy == "denied" else MOST_ACTIONS
        if len(self.actions) < room:
            self.actions.append(replace(action, event=len(self.actions) + 1))
        else:
            self.gaps[f"The trace keeps {MOST_ACTIONS:,} actions, and the agent made more."] = None

    def withhold(self, variables: Sequence[str], secrets: Sequence[str]) -> None:
        """Keeps these out of the sandbox and the record, whatever the policy allows."""
        self.secrets += secrets
        for name, value in list(self.variables.items()):
            if name in variables or any(secret in value for secret in secrets):
                del self.variables[name]

    def _link_into_home(self) -> None:
        """Makes `~/.tool` mean to the agent what it means in the policy."""
        for path in sorted((*self.reach.readable, *self.reach.writable)):
            for home in (home for home in homes() if path.is_relative_to(home)):
                link = self.home / path.relative_to(home)
                if real(link.parent).is_relative_to(self.home):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    shutil.rmtree(link, ignore_errors=True)
                    if not os.path.lexists(link):
                        link.symlink_to(path)
