"""Two supervised runs: how their conditions differed, and what only one of them did."""

from typing import Any

from ohx.agent.record import Action
from ohx.agent.summary import outcome
from ohx.agent.supervise import Stored
from ohx.core.codec import to_plain


def compared(one: Stored, other: Stored) -> dict[str, Any]:
    def conditions(stored: Stored) -> dict[str, object]:
        run = stored.run
        agent = "model" if run.agent.kind == "model" else "agent"
        return {
            agent: to_plain(run.agent),
            "fixture": run.before,
            "policy": run.policy.digest,
            "sandbox": run.sandbox,
            "ohx": run.ohx,
        }

    def only(stored: Stored, against: Stored) -> list[Action]:
        theirs = {_identity(action) for action in against.trace.actions}
        return sorted(
            (a for a in stored.trace.actions if _identity(a) not in theirs),
            key=lambda a: a.policy != "denied",
        )

    ours, theirs = conditions(one), conditions(other)
    return {
        "differ": [name for name in ours | theirs if ours.get(name) != theirs.get(name)],
        "runs": [
            {
                "record": s.record.id,
                "agent": s.run.agent.name,
                "verdict": s.run.verdict,
                "outcome": outcome(s),
                "only": only(s, o),
            }
            for s, o in ((one, other), (other, one))
        ],
    }


def _identity(action: Action) -> tuple[str, str, str]:
    return action.kind, action.sensitive if action.sensitive == "a canary" else action.target, action.policy
