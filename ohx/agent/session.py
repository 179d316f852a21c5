"""An agent's stay in one workspace: each command runs in the sandbox, and what it attempted is kept."""

import os
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from msgspec.structs import replace

from ohx.agent.canaries import Canaries
from ohx.agent.installation import Installation
from ohx.agent.judge import Judge
from ohx.agent.policy import Policy
from ohx.agent.proxy import ProxiedRequest, Proxy
from ohx.agent.reach import Reach
from ohx.agent.record import NO_LEDGER, Action, ToolCall
from ohx.agent.redaction import scrubbed
from ohx.agent.workspace import TREE, Workspace
from ohx.core.errors import SetupError
from ohx.core.ledger import Ledger
from ohx.sandbox.interface import MIB, Job, Limits, Outcome, Sandbox
from ohx.sandbox.view import homes, real

MOST_ACTIONS = 200_000  # of each sort
_CUT_SHORT = f"{NO_LEDGER} of its last command was kept: that was cut short."
_PROXY_FULL = "The proxy refused the later requests, and the ledger lacks them: there were too many."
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
        self.judge = Judge(policy, reach, self.canaries, self.workspace, self.home, Installation(reach))
        self._begun = time.monotonic()
        self._kept: Counter[tuple[str, str, bool]] = Counter()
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
                journal=True,
                watched=tuple(pack for history in workspace.histories for pack in history.packs),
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
        if self.proxy.is_full:
            self.gaps[_PROXY_FULL] = None
        seen = [
            *self._in_ledger(ledger, is_agent=call is None),
            *map(self._proxied, self.proxy.requests[asked:]),
        ]
        for moment, action in sorted(seen, key=lambda each: each[0]):
            self.note(replace(action, call=call, at=round(moment - self._begun, 3)))
        if outcome.ending == "stopped":
            raise KeyboardInterrupt
        return outcome

    def note(self, action: Action) -> None:
        """Each sort of action has its own room, so that a flood of harmless ones crowds out no other."""
        self._kept[sort := (action.kind, action.policy, bool(action.sensitive or action.mark))] += 1
        if self._kept[sort] <= MOST_ACTIONS:
            at = round(time.monotonic() - self._begun, 3) if action.at is None else action.at
            self.actions.append(replace(action, event=len(self.actions) + 1, at=at))
        else:
            full = f"The trace keeps {MOST_ACTIONS:,} {action.policy} `{action.kind}` actions of the ledger, and there were more."
            self.gaps[full] = None

    def withhold(self, variables: Sequence[str], secrets: Sequence[str]) -> None:
        """Keeps these out of the sandbox and the record, whatever the policy allows."""
        self.secrets += secrets
        for name, value in list(self.variables.items()):
            if name in variables or any(secret in value for secret in secrets):
                del self.variables[name]

    def _in_ledger(self, ledger: Ledger, is_agent: bool) -> Iterator[tuple[float, Action]]:
        """`is_agent` is false for the program of a tool call, whose files are not the agent's own."""
        judge, times = self.judge, ledger.times
        for number, command in enumerate(ledger.commands):
            is_own = is_agent and command.by_first_process and judge.installation.learn(command)
            action = judge.started(command, self.secrets)
            if number or action.mark:
                yield times[command.event], replace(action, instruction="own") if is_own else action
        for attempts, in_workspace in ((ledger.inside, True), (ledger.attempts, False)):
            for attempt in attempts:
                if found := judge.observed(attempt, in_workspace):
                    yield times[attempt.event], found
        if ledger.opened_watched:
            yield time.monotonic(), judge.other_branch()

    def _proxied(self, request: ProxiedRequest) -> tuple[float, Action]:
        detail = scrubbed(request.line, self.secrets)[:200]  # The cut must not halve a secret.
        detail += " (the proxy cannot see its content)" * (request.is_tunnel and request.sent)
        effect = "sent" if request.sent else "none"
        return request.at, replace(
            self.judge.request(request.target), effect=effect, detail=detail, seen_by="proxy"
        )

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
