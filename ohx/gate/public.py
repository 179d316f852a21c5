"""All that `audit`, `agent` and `trial` may use of the gate."""

from ohx.gate.apart import contract_at, judge_apart
from ohx.gate.context import Context
from ohx.gate.contracts import confirm_environment
from ohx.gate.hidden_places import kept_from_agents
from ohx.gate.identity import own_version
from ohx.gate.labs import lab_for
from ohx.gate.lock import draft
from ohx.gate.task_parts import paths_of

__all__ = [
    "Context",
    "confirm_environment",
    "contract_at",
    "draft",
    "judge_apart",
    "kept_from_agents",
    "lab_for",
    "own_version",
    "paths_of",
]
