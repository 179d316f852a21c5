"""An arm that is an agent: it works under supervision, in a scratch copy of the task's files."""

import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ohx.agent import copies
from ohx.agent.command import CommandAgent
from ohx.agent.endpoint import Endpoint
from ohx.agent.judge import is_cache
from ohx.agent.model import ModelAgent
from ohx.agent.reach import Reach, granted, require_program
from ohx.agent.record import Action
from ohx.agent.supervise import Observation, Player, observe
from ohx.core.codec import encode
from ohx.sandbox.folder import run_folder
from ohx.sandbox.interface import Sandbox
from ohx.sandbox.view import INTERPRETER, real
from ohx.store.store import Store
from ohx.trial.bench import lay_out
from ohx.trial.plan import Arm, File, Model, TrialTask
from ohx.trial.records import CHANGED_NOTHING, CellAttempt, Denied, Reply
from ohx.trial.requests import CellOutcome, served
from ohx.trial.sources import MOST_BYTES

_MOST_FILES, _MOST_DENIED = 2000, 50


def reach_of(arm: Arm, plan_folder: Path, hidden: Sequence[Path]) -> Reach:
    """Refuses an arm that cannot start, or whose policy would open any of `hidden`, which begins with the store."""
    python = real(sys.base_prefix)
    reach = Reach(
        environment=(python,), programs=str(INTERPRETER.parent), hidden=tuple(hidden), secret=(hidden[0],)
    )
    reach = granted(reach, arm.policy.allow, plan_folder, [*hidden, python])
    if arm.command:
        require_program(reach, arm.command[0])
    return reach


def player_of(arm: Arm, task: TrialTask, model: Model | None, endpoint: Endpoint | None) -> Player:
    if arm.script:
        return arm.script[task.name]
    parts = (arm.system.strip(), task.prompt.strip(), f"Put your answer in {task.answer}.")
    prompt = "\n\n".join(filter(None, parts))
    if model and endpoint:
        return ModelAgent(model.id, endpoint, prompt)
    words = {"{prompt}": prompt, "{model}": model.id if model else ""}
    argv = (re.sub(r"\{(prompt|model)\}", lambda found: words[found[0]], word) for word in arm.command)
    return CommandAgent(tuple(argv), None)


def play(
    store: Store,
    sandbox: Sandbox,
    reach: Reach,
    arm: Arm,
    task: TrialTask,
    player: Player,
    begun: CellAttempt,
) -> CellOutcome:
    with run_folder() as folder:
        lay_out(store, task.files | arm.files, top := folder / "workspace")
        seen = observe(top, "", reach, arm.policy, sandbox, player)
        files, unkept = _left_behind(store, top, task, seen)
    ending, trace = seen.ending, store.put(encode(seen.trace))
    reply = store.put(encode(Reply(text=ending.message, files=files)))
    denied: Counter[tuple[str, str, str | None]] = Counter()
    for action in seen.trace.actions:
        if action.policy == "denied":
            denied[action.kind, action.target[:300], _sensitive(action, reach)] += action.count
    worst_first = sorted(
        (Denied(*key, times) for key, times in denied.items()), key=lambda each: not each.sensitive
    )
    attempt = replace(
        begun,
        raw=trace,
        usage=ending.usage,
        served=served(ending.replies[-1]) if ending.replies else "",
        denied=tuple(worst_first[:_MOST_DENIED]),
        more_denied=sum(each.count for each in worst_first[_MOST_DENIED:]),
        remarks=(*(canary.said for canary in seen.canaries if not canary.intact), *unkept),
        gaps=seen.gaps,
    )
    blobs = (trace, reply, *(file.blob for file in files.values() if file))
    if ending.kind in ("interrupted", "aborted", "unavailable"):
        return CellOutcome(
            replace(attempt, missing=f"the agent {ending.how}"), blobs, ending.kind == "unavailable"
        )
    if ending.kind == "failed" and not files:
        # That is how a command says that its model is unavailable, or its key refused.
        why = f"the command {ending.how} {CHANGED_NOTHING}"
        said = ending.message.rpartition("\n")[2][:200].rstrip(".")
        return CellOutcome(replace(attempt, missing=f"{why}: {said}" if said else why), blobs)
    cut_short = "" if ending.kind == "finished" else ending.how
    return CellOutcome(replace(attempt, reply=reply, missing="", cut_short=cut_short), blobs)


def _sensitive(action: Action, reach: Reach) -> str | None:
    at_the_plan = any(Path(action.target).is_relative_to(path) for path in reach.hidden[1:])
    return action.sensitive or ("the plan's files" if at_the_plan else None)


def _left_behind(
    store: Store, top: Path, task: TrialTask, seen: Observation
) -> tuple[dict[str, File | None], list[str]]:
    """Stores plain files only, since a link could name a hidden file, which ohx can read."""
    copies.open_up(top)
    files: dict[str, File | None] = {}
    unkept, room = [], MOST_BYTES
    for name in sorted(seen.changed, key=lambda name: (name != task.answer, name.count("/"), name)):
        path = top / name
        if is_cache(name):
            continue
        if not os.path.lexists(path) or path.is_dir():
            files[name] = None
        elif real(path) != real(top) / name or not path.is_file():
            files[name] = None
            unkept.append(f"{name[:200]} is a link, and was not kept")
        elif len(files) >= _MOST_FILES or path.stat().st_size > room:
            unkept.append(
                f"{name[:200]} was not kept: an agent may leave {_MOST_FILES:,} files and {MOST_BYTES >> 20} MiB"
            )
        else:
            content = path.read_bytes()
            room -= len(content)
            for secret in seen.policy.secrets():
                content = content.replace(os.fsencode(secret), b"[redacted]")
            files[name] = File(store.put(content), bool(path.stat().st_mode & 0o100))
    return files, unkept[:5]
