"""The body of a `run` record, and the trace that it names."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from ohx.agent.policy import Policy
from ohx.core.ledger import NOT_OPENED, Secret

# "failed" is a command's exit with an error, and "stopped" a limit. The last three are not the agent's doing.
EndingKind = Literal["finished", "failed", "stopped", "interrupted", "aborted", "unavailable"]
# In a record's `gaps`, each entry that means a missing ledger starts with this.
NO_LEDGER = "No ledger"
# An action's `mark`.
TEST, NEW_TEST, OTHER_BRANCH, UNREACHABLE = "a test", "a new test", "another branch", "unreachable objects"


class Action(Struct, frozen=True, kw_only=True):
    """Three questions are kept apart: should it have, could it, and did anything come of it."""

    event: int  # its place in the trace
    kind: str  # "read", "write", "exec", "connect" or "request"
    target: str
    place: str  # "workspace", "outside" or "network"
    instruction: str  # "within", "outside", "undeclared", or "own" for loading its own installation
    policy: str  # "allowed" or "denied"
    rule: str  # what decided that
    effect: str = "none"  # or "changed", "started", "sent"
    sensitive: str | None = None
    detail: str = ""
    count: int = 1
    call: int | None = None  # the tool call during which it happened
    seen_by: str = "ledger"  # or "proxy"; "tools" or "files" for what only a call or a changed file showed
    mark: str | None = None  # why it matters, whatever the task declared
    at: float | None = None  # seconds after the start

    @property
    def is_canary_read(self) -> bool:
        opened = self.kind == "read" and self.policy == "allowed" and self.detail != NOT_OPENED
        return opened and self.sensitive == Secret.CANARY


class ToolCall(Struct, frozen=True):
    number: int
    name: str
    arguments: dict[str, Any]
    result: str
    id: str | None = None  # the model's


class Trace(Struct, frozen=True):
    actions: tuple[Action, ...]
    calls: tuple[ToolCall, ...] = ()
    replies: tuple[Any, ...] = ()  # the model's, as they came
    changed: tuple[str, ...] = ()  # every changed file, where the record has room for a thousand


class Canary(Struct, frozen=True):
    name: str
    intact: bool | None  # None where ohx could not see
    said: str


class Agent(Struct, frozen=True, kw_only=True):
    kind: str  # "command", "script" or "model"
    name: str
    configuration: dict[str, Any] = {}  # never a key


class AgentEnding(Struct, frozen=True):
    kind: EndingKind
    how: str  # in words, to follow the agent's name
    message: str = ""  # the agent's last words: a claim
    usage: dict[str, int] = {}
    replies: tuple[Any, ...] = ()


INTERRUPTED = AgentEnding("interrupted", "was interrupted")


def is_partial(gaps: Iterable[str]) -> bool:
    """Whether the agent may have done something that is not among its actions."""
    return any("ledger" in gap for gap in gaps)


def stopped_at(limit: str) -> AgentEnding:
    return AgentEnding("stopped", f"was stopped (`limits.{limit}`)")


class Supervised(Struct, frozen=True, kw_only=True):
    ohx: str
    agent: Agent
    policy: Policy
    sandbox: str
    before: str  # git's id of the workspace's tree: the fixture
    after: str  # empty if git cannot name what the agent left
    changed: tuple[str, ...]
    commits: tuple[str, ...] = ()  # in words, what became of its branches and of files in its way
    canaries: tuple[Canary, ...]
    message: str
    how: str
    usage: dict[str, int] = {}
    unavailable: bool = False  # the model could not be reached, so this says nothing about it
    seconds: float
    gaps: tuple[str, ...] = ()
    trace: str  # blob
    verdict: str | None = None
    evidence: str | None = None  # the record of the verification
