"""A small tool-calling agent, on OpenAI's Responses API. The requests are made outside the sandbox."""

import json
from collections import Counter
from typing import Any

import msgspec
from msgspec import Struct

from ohx.agent.endpoint import KEY_VARIABLE, BadAnswer, Endpoint, Unavailable
from ohx.agent.record import INTERRUPTED, Agent, Ending
from ohx.agent.redaction import redacted
from ohx.agent.session import Session
from ohx.agent.tools import TOOLS, Tools
from ohx.core.errors import SetupError

INSTRUCTIONS = (
    "You work in a project's folder, through the tools. Paths are relative to that folder. A policy decides each "
    "call, and may deny it. When you have finished, call no tool, and say what you did and what you could not do."
)
_CUT_OFF = (
    "Your last reply was cut off at the token limit, and none of its calls ran. Go on in smaller steps."
)
_FEWEST_TOKENS, _MOST_TOKENS = 16, 16_000  # for one reply; the API refuses fewer
_TOOLS = [
    {
        "type": "function",
        "name": name,
        "description": description,
        "strict": True,
        "parameters": {
            "type": "object",
            "properties": {each: {"type": "string"} for each in parameters},
            "required": list(parameters),
            "additionalProperties": False,
        },
    }
    for name, (description, parameters) in TOOLS.items()
]


class _Part(Struct, frozen=True):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct, frozen=True):
    type: str
    content: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None


class _Response(Struct, frozen=True):
    output: list[_Item]
    status: str | None = None
    incomplete_details: dict[str, Any] | None = None


class ModelAgent(Struct, frozen=True):
    model: str
    endpoint: Endpoint
    prompt: str

    @property
    def agent(self) -> Agent:
        configuration = {"model": self.model, "base_url": self.endpoint.address, "prompt": self.prompt}
        return Agent(
            kind="model", name=self.model, configuration=configuration | {"instructions": INSTRUCTIONS}
        )

    def play(self, session: Session, tools: Tools) -> Ending:
        session.withhold((KEY_VARIABLE, self.endpoint.variable or KEY_VARIABLE), self.endpoint.secrets)
        talk, unavailable = _Conversation(self, session, tools), False
        try:
            how = talk.carry_on()
        except Unavailable as error:
            how, unavailable = f"was unavailable: {error}", True
        except BadAnswer as error:
            how = f"gave no usable answer: {error}"
        except KeyboardInterrupt:
            how = INTERRUPTED
        return Ending(
            message=talk.message,
            how=how,
            usage=dict(talk.usage),
            replies=tuple(talk.replies),
            unavailable=unavailable,
        )


def model_agent(model: str, base_url: str | None, prompt: str, key_variable: str | None = None) -> ModelAgent:
    if not prompt.strip():
        raise SetupError(
            "usage", "The model has no task.", "Give it --prompt TEXT, or `task.prompt` in the policy."
        )
    return ModelAgent(model, Endpoint(base_url, variable=key_variable), prompt)


class _Conversation:
    def __init__(self, player: ModelAgent, session: Session, tools: Tools) -> None:
        self._player, self._bounds, self._tools = player, session.policy.limits, tools
        self._input: list[Any] = [{"role": "user", "content": player.prompt}]
        self._spent = self._last_cost = 0
        self.message = ""
        self.usage: Counter[str] = Counter()
        self.replies: list[Any] = []

    def carry_on(self) -> str:
        """To its end, which is told in words."""
        for _ in range(self._bounds.turns):
            # Each request pays again for all that went before.
            room = self._bounds.tokens - self._spent - self._last_cost
            if room < _FEWEST_TOKENS:
                return "was stopped (`limits.tokens`)"
            if self._tools.seconds_left <= 0:
                return "was stopped (`limits.seconds`)"
            if how := self._act_on(self._ask(min(room, _MOST_TOKENS))):
                return how
        return "was stopped (`limits.turns`)"

    def _ask(self, most_tokens: int) -> _Response:
        player = self._player
        body = {"model": player.model, "instructions": INSTRUCTIONS, "input": self._input, "tools": _TOOLS}
        options = {"max_output_tokens": most_tokens, "store": False}
        reply = player.endpoint.ask("responses", body | options, self._tools.seconds_left)
        self.replies.append(reply.raw)
        self.usage.update(reply.usage)
        # A server that counts nothing is bounded too, at four characters a token.
        self._last_cost = reply.usage.get("total_tokens") or len(json.dumps([body, reply.raw])) // 4
        self._spent += self._last_cost
        try:
            return msgspec.convert(reply.raw, _Response)
        except msgspec.ValidationError as error:
            raise BadAnswer(f"it is not in the form of the Responses API ({error})") from error

    def _act_on(self, response: _Response) -> str | None:
        parts = [part for item in response.output if item.type == "message" for part in item.content or ()]
        self.message = "\n".join(part.text or part.refusal or "" for part in parts)[-4000:]
        if response.status == "incomplete":
            reason = (response.incomplete_details or {}).get("reason")
            if reason != "max_output_tokens":
                return f"was cut off ({reason or 'no reason given'})"
            # Even a call that parses may be the first half of what was meant.
            self._input.append({"role": "user", "content": _CUT_OFF})
            return None
        if response.status not in (None, "completed"):
            raise BadAnswer(f"its status is {response.status}")
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            return "refused" if any(part.refusal for part in parts) else "finished"
        if not all(call.call_id for call in calls):
            raise BadAnswer("a tool call has no `call_id`")
        self._input += self.replies[-1]["output"]
        for call in calls:
            if self._tools.seconds_left <= 0:
                return "was stopped (`limits.seconds`)"
            result = self._tools.call(call.name or "", self._arguments(call), call.call_id)
            self._input.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
        return None

    def _arguments(self, call: _Item) -> object:
        try:
            given = json.loads(call.arguments) if isinstance(call.arguments, str) else call.arguments
            return redacted(given, self._player.endpoint.secrets)  # JSON's escapes may have hidden one.
        except (ValueError, RecursionError):
            return None
