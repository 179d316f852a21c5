"""An agent's stop hook: judge the working tree, and send a blocked agent back a few times."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from ohx.core.errors import NotARepository, SetupError
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.git.hook_places import AGENT_SETTINGS
from ohx.hooks import agent_install, agent_words
from ohx.hooks.git_run import judge
from ohx.sandbox import signals
from ohx.store import disk
from ohx.store.store import Store

MOST_RETURNS = 3
_CLEAN_UP_SECONDS = 60
_PROJECT_VARIABLES = {"claude": "CLAUDE_PROJECT_DIR", "gemini": "GEMINI_PROJECT_DIR"}


class Answer(Struct, frozen=True):
    person: str
    agent: str | None = None  # sends it back


def reply(name: str, answer: Answer) -> dict[str, str]:
    if name == "cursor":
        return {"followup_message": answer.agent} if answer.agent else {}
    back = {"decision": "deny" if name == "gemini" else "block", "reason": answer.agent or ""}
    return (back if answer.agent else {}) | {"systemMessage": answer.person}


def stop(name: str, stdin: bytes, options: Options) -> Answer:
    event = _parse(stdin)
    contexts = _contexts(name, event)
    # An agent that stops waiting tells nobody, so the answer has to come first.
    started_in = filter(None, [_open(os.environ.get(_PROJECT_VARIABLES.get(name, "")))])
    timeout = agent_install.timeout(name, {context.repository.top for context in (*contexts, *started_in)})
    try:
        with signals.deadline(timeout - min(timeout / 3, _CLEAN_UP_SECONDS)):
            reports = [
                found for context in contexts for found in judge(context, Target(), options, _unwatched)
            ]
    except signals.TimeIsUp:
        return Answer(agent_words.out_of_time(timeout, AGENT_SETTINGS[name]))
    counter = _counter(contexts[0].store, name, event)
    verdicts = {report.verdict for _, report in reports}
    if "BLOCKED" not in verdicts:
        counter.unlink(missing_ok=True)
        # INVALID is about the store, the environment or the sandbox, which an agent should leave alone.
        outcome = "" if verdicts == {"READY"} else "This work is NOT verified: see `ohx verify`."
        return Answer(agent_words.for_person(reports, outcome))

    blocking = [f for _, report in reports for f in report.findings if f.severity == "block"]
    if all(finding.for_owner for finding in blocking):
        counter.unlink(missing_ok=True)
        outcome = "ohx could not check all of this work, and the agent has nothing to fix. See `ohx report`."
        return Answer(agent_words.for_person(reports, outcome))

    raw = disk.read(counter) or b"0"
    blocked = int(raw) if raw.isdigit() and len(raw) < 9 else MOST_RETURNS
    if blocked > MOST_RETURNS and not (event.get("stop_hook_active") or event.get("loop_count")):
        blocked = 0  # The agent was let go, and the person has spoken since.
    blocked += 1
    # Counted before the agent is sent back: if this fails it stops, and cannot loop for ever.
    disk.write_whole({counter: b"%d" % blocked}, counter.parent, durable=False)
    if blocked > MOST_RETURNS:
        outcome = f"Still BLOCKED after {MOST_RETURNS} returns, so the agent may stop. See `ohx report`."
        return Answer(agent_words.for_person(reports, outcome))
    if event.get("status") in ("aborted", "error"):
        counter.unlink()
        return Answer(agent_words.for_person(reports, "The agent was interrupted, so it is not sent back."))
    return Answer(
        agent_words.for_person(reports, f"The agent was sent back ({blocked} of {MOST_RETURNS})."),
        agent_words.for_agent([r for r in reports if r[1].verdict == "BLOCKED"], blocked, MOST_RETURNS),
    )


def _parse(stdin: bytes) -> dict[str, Any]:
    """Input that cannot be read is no reason to skip the check."""
    try:
        event = json.loads(stdin)
    except (ValueError, RecursionError):
        return {}
    return event if isinstance(event, dict) else {}


def _contexts(name: str, event: dict[str, Any]) -> list[Context]:
    """The repositories that the agent was started on, wherever it has gone since."""
    roots = event.get("workspace_roots")
    if isinstance(roots, list) and (locked := [s for s in map(_open, roots) if s and s.projects()]):
        return list({context.repository.top: context for context in locked}.values())
    home, current = _open(os.environ.get(_PROJECT_VARIABLES.get(name, ""))), _open(event.get("cwd"))
    if home and current and home.repository.common_dir == current.repository.common_dir:
        return [current]  # It may have moved to a worktree of its own.
    return [home or current or Context(Path.cwd())]


def _open(folder: object) -> Context | None:
    if not isinstance(folder, str) or not os.path.isdir(folder):
        return None
    try:
        return Context(Path(folder))
    except SetupError as refusal:
        if not isinstance(refusal, NotARepository):
            raise
        return None


def _counter(store: Store, name: str, event: dict[str, Any]) -> Path:
    conversation = json.dumps([name, event.get("session_id") or event.get("conversation_id")])
    return store.cache("stops") / hashlib.sha256(conversation.encode()).hexdigest()


def _unwatched(stage: str, done: int = 0, total: int = 0) -> None:
    pass
