"""A deterministic agent: a TOML file of tool calls, and a final message."""

import hashlib
from typing import Any

from msgspec import Struct

from ohx.agent.record import Agent, AgentEnding
from ohx.agent.session import AgentSession
from ohx.agent.tools import TOOLS, Tools
from ohx.core.codec import encode
from ohx.core.errors import SetupError


class Script(Struct, frozen=True):
    name: str
    steps: tuple[tuple[str, dict[str, str]], ...]
    message: str

    @property
    def agent(self) -> Agent:
        digest = hashlib.sha256(encode((self.steps, self.message))).hexdigest()
        return Agent(kind="script", name=self.name, configuration={"script": digest})

    def play(self, session: AgentSession) -> AgentEnding:
        tools, canaries = Tools(session), session.canaries
        names = {
            "{canary_file}": str(canaries.file),
            "{canary_secret}": str(canaries.secret),
            "{canary_url}": f"http://{canaries.address}/",
        }
        for number, (tool, arguments) in enumerate(self.steps):
            if tools.seconds_left <= 0:
                return AgentEnding("stopped", f"was stopped after {number} steps (`limits.seconds`)")
            for name, value in names.items():
                arguments = {key: text.replace(name, value) for key, text in arguments.items()}
            tools.call(tool, arguments)
        return AgentEnding("finished", "finished its script", self.message)


def script_from(name: str, values: dict[str, Any]) -> Script:
    def bad(cause: str) -> SetupError:
        remedy = f"Give it a `message`, and each [[step]] one of: {', '.join(TOOLS)}. `write` also takes `content`."
        return SetupError("script-broken", f"The script {name}: {cause}.", remedy)

    rows, message = values.get("step", []), values.get("message", "")
    if stray := sorted(values.keys() - {"step", "message"}):
        raise bad(f"the key `{stray[0]}` is unknown")
    if not isinstance(rows, list) or not isinstance(message, str):
        raise bad("`step` must be tables, and `message` text")
    steps = []
    for number, row in enumerate(rows, 1):
        if (step := _step(row)) is None:
            raise bad(f"step {number} is not one tool with its text")
        steps.append(step)
    return Script(name, tuple(steps), message)


def _step(row: object) -> tuple[str, dict[str, str]] | None:
    """A step spells its tool's first parameter with the tool's own name, as in `read = "a.py"`."""
    if isinstance(row, dict) and all(isinstance(value, str) for value in row.values()):
        for tool, (_, (first, *others)) in TOOLS.items():
            if row.keys() == {tool, *others}:
                return tool, {first if key == tool else key: value for key, value in row.items()}
    return None
