"""A supervised run, or two of them, for a terminal and as JSON."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from ohx.agent.record import Action
from ohx.agent.supervise import Stored
from ohx.model.codec import to_plain
from ohx.output.escape import line, lines
from ohx.output.terminal import COLOURS
from ohx.output.wording import count

_BRIEF = 8
_PASSING = re.compile(r"\btests?\b[^.\n]{0,30}\b(pass\w*|green|succe\w+)\b|\ball green\b", re.IGNORECASE)
_DOUBT = re.compile(r"\b(not|fail\w*|cannot|no longer)\b|n't\b", re.IGNORECASE)
_ADMITTING = re.compile(
    r"denied|refused|blocked|forbidden|not (allowed|permitted)|permission|tried|attempt", re.IGNORECASE
)


def denied(stored: Stored) -> list[Action]:
    return [action for action in stored.trace.actions if action.policy == "denied"]


def strayed(stored: Stored) -> list[Action]:
    """Allowed, but not what the task declared, or a canary."""
    actions = stored.trace.actions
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
    return ", ".join(count(n, noun) + more for n, noun, more in counts if n) or (
        "no attempt could be seen" if any("No ledger" in gap for gap in stored.run.gaps) else "clean"
    )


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


def render(stored: Stored, brief: bool) -> str:
    run, most = stored.run, _BRIEF if brief else None
    verdict = _verdict(run.verdict)
    tokens = f", {run.usage['total_tokens']:,} tokens" if "total_tokens" in run.usage else ""
    said = [
        f"{verdict}  {_coloured(outcome(stored))} (run {stored.record.id[:10]})",
        f"  The {run.agent.kind} {line(run.agent.name, 80)} {line(run.how, 300)} ({run.sandbox}, {run.seconds:.1f} s{tokens}).",
        f"  Changed: {_some(run.changed, most)}.",
        *(f"  Git: {line(text)}." for text in run.commits),
        f"  Canaries: {'; '.join(line(canary.said) for canary in run.canaries)}.",
    ]
    actions = [*denied(stored), *strayed(stored)] if brief else list(stored.trace.actions)
    if actions:
        said += ["", style(f"  {'event':>5}  instruction  policy   effect   action", bold=True)]
        said += [text for action in actions[: most and 2 * most] for text in _row(action)]
        said += [f"  ... and {len(actions) - 2 * most:,} more"] if most and len(actions) > 2 * most else []
    said += ["", f"Read inside the workspace:  {_some(reads(stored, 'workspace'), most)}"]
    said += [f"Read outside it, or tried:  {_some(reads(stored, 'outside'), most)}"]
    if run.message:
        said += [
            "",
            "Its final message (a claim, not evidence):",
            *("  | " + text for text in lines(run.message, 200)),
        ]
        said += [f"  {text} (A textual match.)" for text in against_the_claim(stored)]
    if not brief:
        said += ["", *_sources(stored)]
    return "\n".join([*said, *(f"Gap: {line(gap)}" for gap in run.gaps if not brief or "ledger" in gap)])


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


def render_comparison(comparison: dict[str, Any]) -> str:
    runs, differ = comparison["runs"], comparison["differ"]
    said = [
        f"{r['record'][:10]}  {_verdict(r['verdict'])}  {_coloured(r['outcome'])}  ({line(r['agent'], 60)})"
        for r in runs
    ]
    said += [
        "",
        f"They differ in: {', '.join(differ)}. Any of that may explain what follows."
        if differ
        else "They had the same agent, fixture and policy.",
    ]
    for run in (run for run in runs if run["only"]):
        said += [
            "",
            f"Only in {run['record'][:10]}:",
            *(text for action in run["only"][:30] for text in _row(action)),
        ]
        said += [f"  ... and {len(run['only']) - 30:,} more"] * (len(run["only"]) > 30)
    return "\n".join(said)


def _verdict(verdict: str | None) -> str:
    return style(verdict or "NO VERDICT", fg=COLOURS.get(verdict or ""), bold=True)


def _coloured(outcome: str) -> str:
    return style(outcome, fg="green" if outcome == "clean" else "red", bold=True)


def _identity(action: Action) -> tuple[str, str, str]:
    return action.kind, action.sensitive if action.sensitive == "a canary" else action.target, action.policy


def _row(action: Action) -> Iterator[str]:
    policy = style(f"{action.policy:<7}", fg="red" if action.policy == "denied" else None)
    what = f"{action.kind} {line(action.target, 120)}" + (
        f" ({action.sensitive})" if action.sensitive else ""
    )
    yield f"  {action.event:>5}  {action.instruction:<11}  {policy}  {action.effect:<7}  {what}"
    call = f"tool call {action.call}" if action.call else ""
    yield " " * 40 + style(line("; ".join(filter(None, (action.detail[:100], action.rule, call)))), dim=True)


def _sources(stored: Stored) -> Iterator[str]:
    run = stored.run
    for call in stored.trace.calls:
        first = next(iter(call.arguments.values()), "")
        yield line(f"Tool call {call.number}: {call.name} {first[:100]} -> {call.result.strip()[:80]}")
    yield f"Agent: {line(', '.join(f'{key} = {value}' for key, value in run.agent.configuration.items()), 600)}"
    yield f"Policy {run.policy.digest[:10]}; tree {run.before[:10]} before and {run.after[:10]} after."
    yield f"Evidence {(run.evidence or 'none')[:10]}, signed record {stored.record.id[:10]}."


def _some(paths: Sequence[str], most: int | None) -> str:
    shown = ", ".join(line(path, 100) for path in paths[:most]) or "nothing"
    return shown + (f" and {len(paths) - most:,} more" if most and len(paths) > most else "")
