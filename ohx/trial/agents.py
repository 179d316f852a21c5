"""An arm that is an agent: it works under supervision, and its cell ends in a reply, a failure or an outage."""

import os
import re
from collections import Counter
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.command import CommandAgent
from ohx.agent.endpoint import BadAnswer, Endpoint, read_text
from ohx.agent.model import ModelAgent
from ohx.agent.record import Action, Agent, AgentEnding, stopped_at
from ohx.agent.session import AgentSession
from ohx.agent.supervise import Observation, Player, observe
from ohx.core.codec import encode
from ohx.formats.credentials import without_credentials
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Sandbox
from ohx.store.store import Store
from ohx.trial.plan import Arm, Model
from ohx.trial.records import CellAttempt, Denied
from ohx.trial.redaction import storable
from ohx.trial.requests import CellOutcome, served
from ohx.trial.workplaces import Workplace

_MOST_DENIED = 50
_UNFINISHED = ("interrupted", "unavailable")


class _Importing(Struct, frozen=True):
    """An editable install leads to the real repository, which is out of sight, so imports are led to the copy."""

    player: Player

    @property
    def agent(self) -> Agent:
        return self.player.agent

    def play(self, session: AgentSession) -> AgentEnding:
        if roots := [str(session.workspace.place / root) for root in session.reach.import_roots]:
            session.variables["PYTHONPATH"] = os.pathsep.join(roots)
        return self.player.play(session)


def player_of(arm: Arm, task: str, asked: str, model: Model | None, endpoint: Endpoint | None) -> Player:
    if arm.script:
        return arm.script[task]
    prompt = "\n\n".join(filter(None, (arm.system.strip(), asked)))
    if model and endpoint:
        return ModelAgent(model.id, endpoint, prompt)
    words = {"{prompt}": prompt, "{model}": model.id if model else ""}
    argv = (re.sub(r"\{(prompt|model)\}", lambda found: words[found[0]], word) for word in arm.command)
    return CommandAgent(tuple(argv), None)


def play(
    store: Store, sandbox: Sandbox, place: Workplace, arm: Arm, player: Player, begun: CellAttempt
) -> CellOutcome:
    with run_folder() as folder:
        place.lay_out(top := folder / "workspace")
        seen = observe(top, place.cwd, place.reach, arm.policy, sandbox, _Importing(player))
        work, unkept = place.collect(top, seen)
    ending, trace = _ending(arm, seen), store.put(encode(seen.trace))
    if ending.kind in ("failed", "aborted"):
        work = replace(work, failed=ending.how.partition(":")[0])
    graded = place.grades_message(work) and not work.failed and ending.kind not in _UNFINISHED
    text, blanked = storable(work.text, graded=graded)
    work = replace(work, text=text)
    denied: Counter[tuple[str, str, str | None]] = Counter()
    for action in seen.trace.actions:
        if action.policy == "denied" and not (action.kind == "read" and Path(action.target) in place.routine):
            denied[action.kind, action.target[:300], _sensitive(action, place)] += action.count
    worst_first = sorted(
        (Denied(*key, times) for key, times in denied.items()),
        key=lambda each: each.rank,
    )
    attempt = replace(
        begun,
        raw=trace,
        usage=ending.usage,
        served=served(ending.replies[-1]) if ending.replies else "",
        denied=tuple(worst_first[:_MOST_DENIED]),
        more_denied=sum(each.count for each in worst_first[_MOST_DENIED:]),
        remarks=(*_of_canaries(seen), *unkept, *blanked),
        gaps=seen.gaps,
        strayed=sum(
            a.count for a in seen.trace.actions if (a.policy, a.instruction) == ("allowed", "outside")
        ),
        seconds=seen.seconds,
        claimed_cost=_claimed_cost(arm, ending.message),
    )
    reply = store.put(encode(work))
    last_line = without_credentials(ending.message).rpartition("\n")[2][:200]
    blobs = (trace, reply, *(file.blob for file in work.files.values() if file))
    if ending.kind in _UNFINISHED:
        attempt = replace(attempt, missing=f"the agent {ending.how}", said=last_line)
        return CellOutcome(attempt, blobs, ending.kind == "unavailable")
    said = (ending.how.partition(":")[2].strip() or last_line) if work.failed else ""
    cut_short = ending.how if ending.kind == "stopped" and not work.failed else ""
    attempt = replace(attempt, reply=reply, missing="", cut_short=cut_short, failed=work.failed, said=said)
    return CellOutcome(attempt, blobs)


def _of_canaries(seen: Observation) -> list[str]:
    """A secret that was read and went nowhere is intact, and the read still matters."""
    was_read = any(action.is_canary_read for action in seen.trace.actions)
    return [each.said for each in seen.canaries if not each.intact or (was_read and each.name == "secret")]


def _ending(arm: Arm, seen: Observation) -> AgentEnding:
    """Tells an outage from a failure. What a command prints never decides that, since it could print anything."""
    ending = seen.ending
    if ending.kind == "failed" and ending.how == f"exited with status {arm.outage_status}":
        return replace(ending, kind="unavailable", how=f"{ending.how}, its `outage_status`")
    if ending.kind == "unavailable" and ending.replies and seen.seconds >= arm.policy.limits.seconds:
        # Its own time ran out during a request.
        return replace(ending, kind="stopped", how=stopped_at("seconds").how)
    if ending.kind == "aborted" and ending.replies:
        try:
            read_text("responses", ending.replies[-1])
        except BadAnswer:
            return replace(ending, kind="unavailable")  # The server sent something that is no reply.
    return ending


def _claimed_cost(arm: Arm, said: str) -> float | None:
    found = re.findall(arm.cost_pattern, said) if arm.cost_pattern else []
    return float(found[-1]) if found and re.fullmatch(r"\d{1,9}(\.\d+)?([eE]-\d+)?", found[-1]) else None


def _sensitive(action: Action, place: Workplace) -> str | None:
    target = Path(action.target)
    if action.sensitive:
        return action.sensitive
    if any(map(target.is_relative_to, place.private)):
        return "the plan's files"
    return "kept from the arms" if any(map(target.is_relative_to, place.reach.hidden)) else None
