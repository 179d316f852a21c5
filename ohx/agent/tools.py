"""The five tools of ohx's own agents. The policy decides each call, and the sandbox runs it."""

import os
import tempfile
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from ohx.agent.judge import CLOSED_RULE
from ohx.agent.record import ToolCall
from ohx.agent.redaction import redacted
from ohx.agent.session import Session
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
    "write": "os.makedirs(os.path.dirname(given), exist_ok=True) if not os.path.isdir(os.path.dirname(given)) else 0;"
    " print('wrote', open(given, 'wb', 0).write(sys.stdin.buffer.read()), 'bytes')",
    "request": "from urllib.request import urlopen;"
    f" sys.stdout.buffer.write(urlopen(given, timeout=60).read({MOST_RESULT + 1}))",
}
_PRELUDE = (
    "import os, sys; given = sys.argv[1]; sys.excepthook = lambda _, error, __: print('error:', error); "
)


class Tools:
    def __init__(self, session: Session, cwd: str = "") -> None:
        self._session, self._cwd = session, session.workspace.place / cwd
        self._deadline = time.monotonic() + session.policy.limits.seconds
        self.calls: list[ToolCall] = []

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
        self.calls.append(ToolCall(len(self.calls) + 1, name, kept, result, call_id))

    def _decide(self, name: str, given: Mapping[str, Any]) -> str:
        session = self._session
        if name == "run":
            return self._execute(("/bin/sh", "-c", given["command"]), b"", with_status=True)
        if name == "request":
            try:
                url = urlsplit(subject := given["url"])
                host, port = url.hostname or "", url.port or {"http": 80, "https": 443}[url.scheme]
            except (ValueError, KeyError):
                return "error: that is not an http or https URL"
            host = f"[{host}]" if ":" in host else host
            action = session.judge.judged(
                "request",
                f"{host}:{port}",
                "network",
                session.policy.rule_for_host(host, port),
                "allow.hosts does not name it",
            )
        else:
            kind, text = "write" if name == "write" else "read", given["path"]
            workspace = session.workspace
            path = workspace.resolve(
                session.home / text[2:] if (text + "/").startswith("~/") else self._cwd / text
            )
            subject = str(path)
            if path.is_relative_to(workspace.place):
                closed = kind == "write" and any(path.is_relative_to(each) for each in workspace.closed)
                rule = None if closed else "built in: the workspace"
                action = session.judge.judged(
                    kind, str(path.relative_to(workspace.place)), "workspace", rule, CLOSED_RULE
                )
            else:
                why = f"built in: outside the workspace, and not in allow.{kind}"
                action = session.judge.judged(
                    kind, subject, "outside", session.judge.rule_for_path(kind, path), why
                )
                if any(path.is_relative_to(secret) for secret in session.reach.secret):
                    action = replace(action, sensitive="the store")
        action = replace(action, call=len(self.calls) + 1, seen_by="tools")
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
            outcome = self._session.execute(argv, streams, seconds=seconds, call=len(self.calls) + 1, ours=1)
            size = output.seek(0, os.SEEK_END)
            # A command's last words matter most, and a file's first.
            output.seek(max(0, size - MOST_RESULT) if with_status else 0)
            text = output.read(MOST_RESULT).decode(errors="replace") + "\n[cut]" * (size > MOST_RESULT)
        if outcome.status is None:
            return f"stopped at a limit ({outcome.ending})\n{text}"
        return f"exit status {outcome.status}\n{text}" if with_status else text
