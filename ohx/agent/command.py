"""Any program as an agent."""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.reach import require_program
from ohx.agent.record import Agent, AgentEnding, stopped_at
from ohx.agent.redaction import command_line, redacted
from ohx.agent.session import AgentSession
from ohx.agent.terminal import Streams

_LIMITS = {"timeout": "seconds", "silence": "seconds", "memory": "memory_mb", "processes": "processes"}
_MESSAGE_LINES, _MESSAGE_LENGTH = 12, 4000


class CommandAgent(Struct, frozen=True):
    argv: tuple[str, ...]
    output: int | None = 1  # where its standard output goes; None gives it no streams of the caller's
    secrets: tuple[str, ...] = ()  # that its arguments may hold

    @property
    def agent(self) -> Agent:
        return Agent(
            kind="command",
            name=Path(self.argv[0]).name,
            configuration={"command": command_line(self.argv, self.secrets)},
        )

    def play(self, session: AgentSession) -> AgentEnding:
        require_program(session.reach, self.argv[0], session.workspace.top)
        if self.output is None:
            outcome = session.execute(self.argv)
            message = last_words(outcome.output, session.secrets)
        else:
            streams = Streams(self.output)
            with streams.opened() as inner:
                outcome = session.execute(self.argv, inner)
            message = last_words(streams.tail, session.secrets)
        if outcome.status is None:
            return replace(stopped_at(_LIMITS.get(outcome.ending, outcome.ending)), message=message)
        return AgentEnding(
            "failed" if outcome.status else "finished", f"exited with status {outcome.status}", message
        )


def last_words(output: bytes, secrets: Iterable[str] = ()) -> str:
    """Returns the last lines that a program printed, without terminal codes."""
    from rich.text import Text

    # A window title may end in a bell, and rich knows only the other terminator.
    text = output.decode(errors="replace").replace("\a", "\x1b\\")
    text = redacted(text.replace("\r\n", "\n"), secrets)  # before a cut can halve one
    # Rich drops a line that ends in a carriage return, and fails on a code with too many digits.
    lines = (Text.from_ansi(_end_of(line)).plain.rstrip() for line in text.splitlines())
    return _end_of("\n".join([*filter(None, lines)][-_MESSAGE_LINES:]))


def _end_of(text: str) -> str:
    """Leaves out a word that the cut divides, since the end of a credential no longer looks like one."""
    if len(text) <= _MESSAGE_LENGTH:
        return text
    return re.sub(r"^[^\s,]{0,500}", "", text[-_MESSAGE_LENGTH:])
