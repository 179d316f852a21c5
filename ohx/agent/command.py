"""Any program as an agent."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.reach import require_program
from ohx.agent.record import Agent, AgentEnding, stopped_at
from ohx.agent.redaction import command_line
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
            message = last_words(outcome.output)
        else:
            streams = Streams(self.output)
            with streams.opened() as inner:
                outcome = session.execute(self.argv, inner)
            message = last_words(streams.tail)
        if outcome.status is None:
            return replace(stopped_at(_LIMITS.get(outcome.ending, outcome.ending)), message=message)
        return AgentEnding(
            "failed" if outcome.status else "finished", f"exited with status {outcome.status}", message
        )


def last_words(output: bytes) -> str:
    """Returns the last lines that a program printed, without terminal codes."""
    from rich.text import Text

    # A window title may end in a bell, and rich knows only the other terminator.
    text = output.decode(errors="replace").replace("\a", "\x1b\\")
    # Rich drops a line that ends in a carriage return, and fails on a code with too many digits.
    lines = (Text.from_ansi(line[-_MESSAGE_LENGTH:]).plain.rstrip() for line in text.splitlines())
    return "\n".join([*filter(None, lines)][-_MESSAGE_LINES:])[-_MESSAGE_LENGTH:]
