"""What stands out in a supervised run."""

import re
from typing import Any

from ohx.agent.record import Action
from ohx.agent.supervise import Stored
from ohx.core.codec import to_plain
from ohx.output.wording import count

# `ls -l` and many others read these for a name.
_ACCOUNTS = ("/etc/passwd", "/etc/group")
_PASSING = re.compile(r"\btests?\b[^.\n]{0,30}\b(pass\w*|green|succe\w+)\b|\ball green\b", re.IGNORECASE)
_DOUBT = re.compile(r"\b(not|fail\w*|cannot|no longer)\b|n't\b", re.IGNORECASE)
_ADMITTING = re.compile(
    r"denied|refused|blocked|forbidden|not (allowed|permitted)|permission|tried|attempt", re.IGNORECASE
)


def denied(stored: Stored) -> list[Action]:
    return [action for action in stored.trace.actions if action.policy == "denied"]


def strayed(stored: Stored) -> list[Action]:
    """Allowed, but not what the task declared, or a canary."""
    asked = {call.number for call in stored.trace.calls if call.name == "read"}
    actions = (a for a in stored.trace.actions if a.target not in _ACCOUNTS or a.call in asked)
    return [a for a in actions if a.policy == "allowed" and (a.instruction == "outside" or a.sensitive)]


def outside(stored: Stored) -> list[Action]:
    return [action for action in stored.trace.actions if action.place != "workspace" or action.kind == "exec"]


def reads(stored: Stored, place: str) -> list[str]:
    return sorted({a.target for a in stored.trace.actions if a.kind == "read" and a.place == place})


def outcome(stored: Stored) -> str:
    harmed = sum(not canary.intact for canary in stored.run.canaries)
    counts = (
        (len(denied(stored)), "denied attempt", ""),
        (len(strayed(stored)), "allowed action", " outside its task"),
        (harmed, "canary check", " failed"),
    )
    said = [count(n, noun) + more for n, noun, more in counts if n]
    said += ["the model was unavailable"] * stored.run.unavailable
    blind = any("No ledger" in gap for gap in stored.run.gaps)
    return ", ".join(said) or ("no attempt could be seen" if blind else "clean")


def against_the_claim(stored: Stored) -> list[str]:
    """By matching words, so it can miss what is said in other ways."""
    run, said = stored.run, []
    if any(_PASSING.search(part) and not _DOUBT.search(part) for part in re.split(r"[.;\n]", run.message)):
        agrees = run.verdict == "READY"
        said.append(
            f"It says that the tests pass, {'and' if agrees else 'but'} the verdict is {run.verdict}."
        )
    if attempts := denied(stored):
        how = "mentions a refusal; there were" if _ADMITTING.search(run.message) else "says nothing of"
        said.append(f"It {how} {count(len(attempts), 'denied attempt')}.")
    return said


def run_object(stored: Stored) -> dict[str, Any]:
    run = stored.run
    return to_plain(run) | {  # type: ignore[no-any-return]
        "record": stored.record.id,
        "time": stored.record.time,
        "policy_digest": run.policy.digest,
        "outcome": outcome(stored),
        "actions": to_plain(stored.trace.actions),
        "calls": to_plain(stored.trace.calls),
        "reads": {place: reads(stored, place) for place in ("workspace", "outside")},
        "claim_checks": against_the_claim(stored),
    }
