"""A small tool-calling agent, on OpenAI's Responses API. The requests are made outside the sandbox."""

import json
from collections import Counter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ohx.agent.endpoint import KEY_VARIABLE, BadAnswer, Endpoint, Unavailable, output_items, read_text
from ohx.agent.record import INTERRUPTED, Agent, AgentEnding, stopped_at
from ohx.agent.redaction import redacted, scrubbed
from ohx.agent.session import AgentSession
from ohx.agent.tools import TOOLS, Tools
from ohx.formats.values import listed, mapping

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


class ModelAgent(Struct, frozen=True):
    model: str
    endpoint: Endpoint
    prompt: str

    @property
    def agent(self) -> Agent:
        given = {"model": self.model, "base_url": self.endpoint.address, "prompt": scrubbed(self.prompt, ())}
        return Agent(kind="model", name=self.model, configuration=given | {"instructions": INSTRUCTIONS})

    def play(self, session: AgentSession) -> AgentEnding:
        session.withhold((KEY_VARIABLE, self.endpoint.variable or KEY_VARIABLE), self.endpoint.secrets)
        talk = _Conversation(self, session)
        try:
            ending = talk.carry_on()
        except Unavailable as error:
            ending = AgentEnding("unavailable", f"was unavailable: {error}")
        except BadAnswer as error:
            ending = AgentEnding("aborted", f"gave no usable answer: {error}")
        except KeyboardInterrupt:
            ending = INTERRUPTED
        return replace(
            ending, message=talk.message[-4000:], usage=dict(talk.usage), replies=tuple(talk.replies)
        )


class _Conversation:
    def __init__(self, player: ModelAgent, session: AgentSession) -> None:
        self._player, self._bounds, self._tools = player, session.policy.limits, Tools(session)
        self._input: list[Any] = [{"role": "user", "content": player.prompt}]
        self._spent = self._last_cost = 0
        self.message = ""
        self.usage: Counter[str] = Counter()
        self.replies: list[Any] = []

    def carry_on(self) -> AgentEnding:
        for _ in range(self._bounds.turns):
            # Each request pays again for all that went before.
            room = self._bounds.tokens - self._spent - self._last_cost
            if room < _FEWEST_TOKENS:
                return stopped_at("tokens")
            if self._tools.seconds_left <= 0:
                return stopped_at("seconds")
            if ending := self._act_on(self._ask(min(room, _MOST_TOKENS))):
                return ending
        return stopped_at("turns")

    def _ask(self, most_tokens: int) -> dict[str, Any]:
        player = self._player
        body = {"model": player.model, "instructions": INSTRUCTIONS, "input": self._input, "tools": _TOOLS}
        options = {"max_output_tokens": most_tokens, "store": False}
        reply = player.endpoint.ask("responses", body | options, self._tools.seconds_left)
        self.replies.append(reply.raw)
        self.usage.update(reply.usage)
        # A server that counts nothing is bounded too, at four characters a token.
        self._last_cost = reply.usage.get("total_tokens") or len(json.dumps([body, reply.raw])) // 4
        self._spent += self._last_cost
        return reply.raw

    def _act_on(self, reply: dict[str, Any]) -> AgentEnding | None:
        self.message, cut_off = read_text("responses", reply)
        if cut_off == "max_output_tokens":
            # Even a call that parses may be the first half of what was meant.
            self._input.append({"role": "user", "content": _CUT_OFF})
            return None
        if cut_off:
            return AgentEnding("stopped", f"was cut off ({cut_off})")
        calls = output_items(reply, "function_call")
        if not calls:
            parts = [part for item in output_items(reply, "message") for part in listed(item.get("content"))]
            refused = any(mapping(part).get("refusal") for part in parts)
            return AgentEnding("finished", "refused" if refused else "finished")
        if not all(isinstance(call.get("call_id"), str) and call["call_id"] for call in calls):
            raise BadAnswer("a tool call has no `call_id`")
        self._input += reply["output"]
        for call in calls:
            if self._tools.seconds_left <= 0:
                return stopped_at("seconds")
            name, call_id = str(call.get("name") or ""), call["call_id"]
            result = self._tools.call(name, self._decoded(call.get("arguments")), call_id)
            self._input.append({"type": "function_call_output", "call_id": call_id, "output": result})
        return None

    def _decoded(self, arguments: object) -> object:
        try:
            given = json.loads(arguments) if isinstance(arguments, str) else arguments
            return redacted(given, self._player.endpoint.secrets)  # JSON's escapes may have hidden one.
        except (ValueError, RecursionError):
            return None
