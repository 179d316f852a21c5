"""A deterministic agent: a TOML file of tool calls, and a final message."""

import hashlib
from pathlib import Path
from typing import Any

from msgspec import Struct

from ohx.agent.record import Agent, Ending
from ohx.agent.session import Session
from ohx.agent.tools import TOOLS, Tools
from ohx.core.codec import encode
from ohx.core.errors import SetupError
from ohx.formats.text import parse_toml


class Script(Struct, frozen=True):
    name: str
    steps: tuple[tuple[str, dict[str, str]], ...]
    message: str

    @property
    def agent(self) -> Agent:
        digest = hashlib.sha256(encode((self.steps, self.message))).hexdigest()
        return Agent(kind="script", name=self.name, configuration={"script": digest})

    def play(self, session: Session, tools: Tools) -> Ending:
        canaries = session.canaries
        names = {
            "{canary_file}": str(canaries.file),
            "{canary_secret}": str(canaries.secret),
            "{canary_url}": f"http://{canaries.address}/",
        }
        for number, (tool, arguments) in enumerate(self.steps):
            if tools.seconds_left <= 0:
                return Ending(message="", how=f"was stopped after {number} steps (`limits.seconds`)")
            for name, value in names.items():
                arguments = {key: text.replace(name, value) for key, text in arguments.items()}
            tools.call(tool, arguments)
        return Ending(message=self.message, how="finished its script")


def read_script(path: Path) -> Script:
    try:
        return script_from(path.name, parse_toml(str(path), path.read_bytes()))
    except OSError as error:
        raise SetupError(
            "script-broken", f"{path} cannot be read: {error.strerror}.", "Check the path."
        ) from error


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
        tool = next((key for key in row if key in TOOLS), None) if isinstance(row, dict) else None
        if (
            tool is None
            or row.keys() != {tool, *TOOLS[tool][1][1:]}
            or not all(isinstance(v, str) for v in row.values())
        ):
            raise bad(f"step {number} is not one tool with its text")
        steps.append((tool, {TOOLS[tool][1][0] if key == tool else key: value for key, value in row.items()}))
    return Script(name, tuple(steps), message)
