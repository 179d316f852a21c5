"""An arm that is one request."""

import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.endpoint import BadAnswer, Endpoint, Unavailable
from ohx.core.codec import encode
from ohx.formats.values import listed, mapping
from ohx.store.store import Store
from ohx.trial.plan import Arm, Model, Task
from ohx.trial.records import Attempt, Reply

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Result(Struct, frozen=True):
    attempt: Attempt
    blobs: tuple[str, ...] = ()
    unavailable: bool = False


def ask(store: Store, endpoint: Endpoint, model: Model, arm: Arm, task: Task, begun: Attempt) -> Result:
    prompt = _with_files(store, task)
    body: dict[str, Any] = model.options | {"model": model.id}
    if model.api == "chat":
        system = [{"role": "system", "content": arm.system}] if arm.system else []
        body |= {"messages": [*system, {"role": "user", "content": prompt}]}
    else:
        body = (
            {"store": False} | body | {"input": prompt} | ({"instructions": arm.system} if arm.system else {})
        )
    try:
        answer = endpoint.ask("chat/completions" if model.api == "chat" else "responses", body)
    except Unavailable as error:
        return Result(replace(begun, missing=f"the model was unavailable: {error}"), unavailable=True)
    except BadAnswer as error:
        return Result(replace(begun, missing=f"the server gave no usable answer: {error}"))
    raw = store.put(json.dumps(answer.raw).encode())
    attempt = replace(begun, raw=raw, usage=answer.usage, tries=answer.tries, served=served(answer.raw))
    text, cut_short = _of_chat(answer.raw) if model.api == "chat" else _of_response(answer.raw)
    if text is None:
        return Result(
            replace(attempt, missing=f"the server's answer holds no reply in the form of `{model.api}`"),
            (raw,),
        )
    # Some servers call a reply complete although it ran into the limit.
    if not cut_short and answer.usage.get("output_tokens", -1) in [body.get(key) for key in _TOKEN_LIMITS]:
        cut_short = "used every token that it was allowed"
    reply = store.put(encode(Reply(text=text)))
    return Result(replace(attempt, reply=reply, missing="", cut_short=cut_short[:100]), (raw, reply))


def served(raw: object) -> str:
    return str(mapping(raw).get("model") or "")[:200]


def _with_files(store: Store, task: Task) -> str:
    """A single request has no tools to read the task's files with."""
    parts = [task.prompt]
    for name, file in task.files.items():
        content = store.get(file.blob)
        if b"\0" not in content:
            text = content.decode(errors="replace").rstrip("\n")
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            parts.append(f"{name}:\n{fence}\n{text}\n{fence}")
    return "\n\n".join(parts)


def _text(content: object) -> str:
    """Text, or a list of parts. Reasoning is stored, but is no part of the answer."""
    if isinstance(content, str):
        return content
    parts = (mapping(part) for part in listed(content))
    said = (
        p.get("text") or p.get("refusal")
        for p in parts
        if p.get("type") in (None, "text", "output_text", "refusal")
    )
    return "".join(each for each in said if isinstance(each, str))


def _of_chat(raw: Mapping[str, Any]) -> tuple[str | None, str]:
    choice = mapping(next(iter(listed(raw.get("choices"))), None))
    message, reason = choice.get("message"), choice.get("finish_reason")
    if not isinstance(message, dict) or reason == "error":
        return None, ""
    cut_short = f"was cut off ({reason})" if reason in ("length", "content_filter") else ""
    return _text(message.get("content") or message.get("refusal")), cut_short


def _of_response(raw: Mapping[str, Any]) -> tuple[str | None, str]:
    if not isinstance(raw.get("output"), list) or raw.get("status") not in (None, "completed", "incomplete"):
        return None, ""
    messages = [item for item in map(mapping, raw["output"]) if item.get("type") == "message"]
    reason = mapping(raw.get("incomplete_details")).get("reason") or "no reason given"
    cut_short = f"was cut off ({reason})" if raw.get("status") == "incomplete" else ""
    return "\n\n".join(_text(item.get("content")) for item in messages), cut_short
