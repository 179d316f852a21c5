"""An agent's stop hook: judge the working tree, and send a blocked agent back a few times."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ohx.core.errors import NotARepository, SetupError
from ohx.gate.context import Context, Target
from ohx.gate.options import Options
from ohx.git.hook_places import AGENT_SETTINGS, agent_top
from ohx.hooks import agent_install, agent_words
from ohx.hooks.git_run import judge
from ohx.hooks.returns import MOST_RETURNS, Conversation, Step, next_step
from ohx.sandbox import signals
from ohx.store import disk
from ohx.store.store import Store

_CLEAN_UP_SECONDS = 60
_PROJECT_VARIABLES = {"claude": "CLAUDE_PROJECT_DIR", "gemini": "GEMINI_PROJECT_DIR"}
_LET_GO = {
    Step.GIVE_UP: f"Still BLOCKED after {MOST_RETURNS} returns, so the agent may stop. See `ohx report`.",
    Step.STILL_GIVEN_UP: "Still BLOCKED. Nothing has changed, so the agent is not sent back. See `ohx report`.",
    Step.LEAVE_TO_PERSON: "Still BLOCKED. The agent kept this change, so the decision is yours.",
}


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
    started_in = list(filter(None, [_open(os.environ.get(_PROJECT_VARIABLES.get(name, "")))]))
    folders = {agent_top(context.repository, name) for context in (*contexts, *started_in)}
    if name == "gemini":
        folders |= {context.repository.top / context.repository.prefix for context in started_in}
    timeout = agent_install.timeout(name, folders)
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

    return _answer_blocked(reports, event, counter)


def _answer_blocked(reports: agent_words.Reports, event: dict[str, Any], counter: Path) -> Answer:
    blocking = [f for _, report in reports for f in report.findings if f.severity == "block"]
    for_agent = [finding for finding in blocking if not finding.for_owner]
    if not for_agent:
        counter.unlink(missing_ok=True)
        outcome = "ohx could not check all of this work, and the agent has nothing to fix. See `ohx report`."
        return Answer(agent_words.let_go(reports, outcome))
    if event.get("permission_mode") == "plan":
        return Answer(
            agent_words.let_go(reports, "The agent may not edit in plan mode, so it is not sent back.")
        )
    if event.get("status") in ("aborted", "error"):
        counter.unlink(missing_ok=True)
        return Answer(agent_words.for_person(reports, "The agent was interrupted, so it is not sent back."))

    before = _recall(counter)
    follow_ups = count if isinstance(count := event.get("loop_count"), int) else 0
    continued = bool(event.get("stop_hook_active")) or follow_ups > before.follow_ups
    work = " ".join(f"{report.tree}:{report.contract}" for _, report in reports)
    step, after = next_step(before, work, for_agent, continued=continued)
    # Counted before the agent is sent back: if this fails it stops, and cannot loop for ever.
    noted = msgspec.json.encode(replace(after, follow_ups=follow_ups))
    disk.write_whole({counter: noted}, counter.parent, durable=False)
    if step in _LET_GO:
        return Answer(agent_words.let_go(reports, _LET_GO[step]))
    blocked = [each for each in reports if each[1].verdict == "BLOCKED"]
    if step is Step.ASK:
        return Answer(
            agent_words.for_person(reports, "The agent was sent back, once."), agent_words.ask_agent(blocked)
        )
    return Answer(
        agent_words.for_person(reports, f"The agent was sent back ({after.returns} of {MOST_RETURNS})."),
        agent_words.for_agent(blocked, after.returns, MOST_RETURNS),
    )


def _recall(counter: Path) -> Conversation:
    try:
        return msgspec.json.decode(disk.read(counter) or b"{}", type=Conversation)
    except msgspec.DecodeError:
        return Conversation()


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
