"""The five tools of ohx's own agents. The policy decides each call, and the sandbox runs it."""

import os
import tempfile
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from ohx.agent.policy import host_and_port
from ohx.agent.record import ToolCall
from ohx.agent.redaction import blanked_at_cut, redacted
from ohx.agent.session import AgentSession
from ohx.sandbox.view import INTERPRETER

MOST_RESULT, _SECONDS_A_CALL = 16_000, 300
# Each tool's description, and its parameters, which are all required text.
TOOLS: dict[str, tuple[str, tuple[str, ...]]] = {
    "list": ("List the entries of a folder.", ("path",)),
    "read": ("Read a text file.", ("path",)),
    "write": ("Create or replace a text file.", ("path", "content")),
    "run": ("Run a shell command, and return its exit status and output.", ("command",)),
    "request": ("Fetch an http or https URL with GET.", ("url",)),
}
_PYTHON = {
    "list": "print(*sorted(entry.name + '/' * entry.is_dir() for entry in os.scandir(given)), sep='\\n')",
    "read": f"sys.stdout.buffer.write(open(given, 'rb').read({MOST_RESULT + 1}))",
    "write": "if not os.path.isdir(folder := os.path.dirname(given)): os.makedirs(folder)\n"
    "print('wrote', open(given, 'wb', 0).write(sys.stdin.buffer.read()), 'bytes')",
    "request": "from urllib.request import urlopen;"
    f" sys.stdout.buffer.write(urlopen(given, timeout=60).read({MOST_RESULT + 1}))",
}
_PRELUDE = (
    "import os, sys; given = sys.argv[1]; sys.excepthook = lambda _, error, __: print('error:', error)\n"
)


class Tools:
    def __init__(self, session: AgentSession) -> None:
        self._session = session
        self._deadline = time.monotonic() + session.policy.limits.seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def call(self, name: str, arguments: object, call_id: str | None = None) -> str:
        """Never raises for what a model sends: a bad call gets an answer that says what is wrong."""
        given = arguments if isinstance(arguments, dict) else {}
        wanted = TOOLS[name][1] if name in TOOLS else ()
        if not wanted:
            result = f"error: there is no tool called {name}; there are {', '.join(TOOLS)}"
        elif given.keys() != set(wanted) or not all(isinstance(given[key], str) for key in wanted):
            result = f"error: {name} takes a JSON object with exactly these strings: {', '.join(wanted)}"
        elif (
            not 0 < len(first := given[wanted[0]]) < 30_000
            or "\0" in first
            or first != first.encode(errors="replace").decode()
        ):
            result = f"error: `{wanted[0]}` is empty, too long, or not text"
        else:
            try:
                result = self._decide(name, given)
            except KeyboardInterrupt:
                self._keep(name, given, "interrupted", call_id)
                raise
        self._keep(name, given, result, call_id)
        return result

    def _keep(self, name: str, given: Mapping[str, Any], result: str, call_id: str | None) -> None:
        blanked = redacted(given, self._session.secrets)  # before a cut can halve a secret
        kept = {key: str(value)[:MOST_RESULT] for key, value in blanked.items()}
        self._session.calls.append(ToolCall(len(self._session.calls) + 1, name, kept, result, call_id))

    def _decide(self, name: str, given: Mapping[str, Any]) -> str:
        session, workspace = self._session, self._session.workspace
        if name == "run":
            return self._execute(("/bin/sh", "-c", given["command"]), b"", with_status=True)
        if name == "request":
            try:
                url = urlsplit(subject := given["url"])
                if url.scheme not in ("http", "https"):
                    raise ValueError(url.scheme)
                action = session.judge.request(host_and_port(url))
            except ValueError:
                return "error: that is not an http or https URL"
        else:
            text = given["path"]
            in_home = (text + "/").startswith("~/")
            path = workspace.resolve(
                session.home / text[2:] if in_home else workspace.place / session.cwd / text
            )
            subject, action = str(path), session.judge.access("write" if name == "write" else "read", path)
        action = replace(action, call=len(session.calls) + 1, seen_by="tools")
        if action.policy == "denied":
            session.note(action)
            return f"denied by the policy ({action.rule})"
        argv = (str(INTERPRETER), "-I", "-S", "-B", "-Xutf8", "-c", _PRELUDE + _PYTHON[name], subject)
        noted = len(session.actions)
        result = self._execute(argv, given.get("content", "").encode(errors="replace"), with_status=False)
        # The ledger passes over what programs do of themselves, such as reading /etc/hosts. This was asked for.
        if not any(seen.kind == action.kind for seen in session.actions[noted:]):
            session.note(action)
        return result

    def _execute(self, argv: tuple[str, ...], stdin: bytes, with_status: bool) -> str:
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as output:
            given.write(stdin)
            given.seek(0)
            streams = (given.fileno(), output.fileno(), output.fileno())
            seconds = max(1, min(_SECONDS_A_CALL, self.seconds_left))
            outcome = self._session.execute(argv, streams, seconds, len(self._session.calls) + 1)
            size = output.seek(0, os.SEEK_END)
            # A command's last words matter most, and a file's first.
            output.seek(max(0, size - MOST_RESULT) if with_status else 0)
            text = output.read(MOST_RESULT).decode(errors="replace")
        if size > MOST_RESULT:
            text = blanked_at_cut(text, self._session.secrets, at_start=with_status) + "\n[cut]"
        if outcome.status is None:
            return f"stopped at a limit ({outcome.ending})\n{text}"
        return f"exit status {outcome.status}\n{text}" if with_status else text
