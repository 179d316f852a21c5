"""An arm that is one request."""

import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.endpoint import Api, BadAnswer, Completion, Endpoint, Rejected, Unavailable, read_text
from ohx.agent.redaction import scrubbed
from ohx.core.codec import encode
from ohx.formats.values import mapping
from ohx.store.store import Store
from ohx.trial.plan import Arm, Model, TrialTask
from ohx.trial.records import CellAttempt, Reply
from ohx.trial.redaction import storable

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class CellOutcome(Struct, frozen=True):
    attempt: CellAttempt
    blobs: tuple[str, ...] = ()
    unavailable: bool = False


class Provider(Endpoint):
    """Only a request that is rejected is the arm's fault. An answer that is no reply is an outage."""

    def ask(self, api: Api, body: Mapping[str, Any], seconds: float = 3600) -> Completion:
        try:
            return super().ask(api, body, seconds)
        except Rejected:
            raise
        except BadAnswer as error:
            raise Unavailable(f"the server gave no usable answer: {error}") from None


def ask(
    store: Store, endpoint: Endpoint, model: Model, arm: Arm, task: TrialTask, begun: CellAttempt
) -> CellOutcome:
    prompt = _with_files(store, task)
    body: dict[str, Any] = model.options | {"model": model.id}
    api: Api = "chat/completions" if model.api == "chat" else "responses"
    if model.api == "chat":
        system = [{"role": "system", "content": arm.system}] if arm.system else []
        body |= {"messages": [*system, {"role": "user", "content": prompt}]}
    else:
        body = {"store": False, **body, "input": prompt}
        if arm.system:
            body["instructions"] = arm.system
    try:
        answer = endpoint.ask(api, body)
    except Unavailable as error:
        return CellOutcome(replace(begun, missing=f"the model was unavailable: {error}"), unavailable=True)
    except Rejected as error:
        failed = "had its request rejected"
        reply = store.put(encode(Reply(text="", failed=failed)))
        return CellOutcome(replace(begun, reply=reply, missing="", failed=failed, said=str(error)), (reply,))
    raw = store.put(json.dumps(scrubbed(answer.raw, ())).encode())
    attempt = replace(begun, raw=raw, usage=answer.usage, tries=answer.tries, served=served(answer.raw))
    try:
        text, cut_off = read_text(api, answer.raw)
    except BadAnswer:
        why = f"the server's answer holds no reply in the form of `{model.api}`"
        return CellOutcome(replace(attempt, missing=why), (raw,))
    cut_short = f"was cut off ({cut_off})" if cut_off else ""
    # Some servers call a reply complete although it ran into the limit.
    if not cut_short and answer.usage.get("output_tokens", -1) in [body.get(key) for key in _TOKEN_LIMITS]:
        cut_short = "used every token that it was allowed"
    text, remarks = storable(text, graded=True)
    reply, attempt = store.put(encode(Reply(text=text))), replace(attempt, remarks=remarks)
    return CellOutcome(replace(attempt, reply=reply, missing="", cut_short=cut_short[:100]), (raw, reply))


def served(raw: object) -> str:
    return str(mapping(raw).get("model") or "")[:200]


def _with_files(store: Store, task: TrialTask) -> str:
    """A single request has no tools to read the task's files with."""
    parts = [task.prompt]
    for name, file in task.files.items():
        content = store.get(file.blob)
        if b"\0" not in content:
            text = content.decode(errors="replace").rstrip("\n")
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            parts.append(f"{name}:\n{fence}\n{text}\n{fence}")
    return "\n\n".join(parts)
