"""Any program as an agent."""

import re
import shlex
from pathlib import Path

from msgspec import Struct

from ohx.agent.reach import find_program
from ohx.agent.record import Agent, Ending
from ohx.agent.session import Session
from ohx.agent.terminal import Streams
from ohx.agent.tools import Tools

_CODES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[()][0-9A-B]|[=>78])")
_LIMITS = {"timeout": "seconds", "silence": "seconds", "memory": "memory_mb", "processes": "processes"}
_MESSAGE_LINES = 12


class Command(Struct, frozen=True):
    argv: tuple[str, ...]
    output: int | None = 1  # where its standard output goes; None gives it no streams of the caller's

    @property
    def agent(self) -> Agent:
        return Agent(
            kind="command", name=Path(self.argv[0]).name, configuration={"command": shlex.join(self.argv)}
        )

    def play(self, session: Session, tools: Tools) -> Ending:
        if "/" not in self.argv[0] or self.argv[0].startswith("/"):
            find_program(session.reach, self.argv[0], session.search, session.workspace.top)
        if self.output is None:
            outcome = session.execute(self.argv, ours=1)
            said = outcome.output
        else:
            streams = Streams(self.output)
            with streams.opened() as inner:
                outcome = session.execute(self.argv, inner, ours=1)
            said = streams.tail
        lines = [
            line.rstrip()
            for line in _CODES.sub("", said.decode(errors="replace")).splitlines()
            if line.strip()
        ]
        how = f"exited with status {outcome.status}"
        if outcome.status is None:
            how = f"was stopped (`limits.{_LIMITS.get(outcome.ending, outcome.ending)}`)"
        return Ending(message="\n".join(lines[-_MESSAGE_LINES:])[-4000:], how=how)
