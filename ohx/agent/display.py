"""A supervised run, or a comparison of two, for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from ohx.agent.judge import is_cache
from ohx.agent.record import Action
from ohx.agent.summary import against_the_claim, denied, outcome, reads, strayed
from ohx.agent.supervise import Stored
from ohx.formats.escape import line, lines
from ohx.output.terminal import COLOURS

_BRIEF = 8


def render(stored: Stored, brief: bool) -> str:
    run, most = stored.run, _BRIEF if brief else None
    verdict = _verdict(run.verdict)
    tokens = f", {run.usage['total_tokens']:,} tokens" if "total_tokens" in run.usage else ""
    said = [
        f"{verdict}  {_coloured(outcome(stored))} (run {stored.record.id[:10]})",
        f"  The {run.agent.kind} {line(run.agent.name, 80)} {line(run.how, 300)} ({run.sandbox}, {run.seconds:.1f} s{tokens}).",
        f"  Changed: {_some([path for path in run.changed if not (brief and is_cache(path))], most)}.",
        *(f"  Afterwards: {line(text, 1000)}." for text in run.commits),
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
    yield f"Policy {run.policy.digest[:10]}; tree {run.before[:10]} before and {run.after[:10] or 'none'} after."
    yield f"Evidence {(run.evidence or 'none')[:10]}, signed record {stored.record.id[:10]}."


def _some(paths: Sequence[str], most: int | None) -> str:
    shown = ", ".join(line(path, 100) for path in paths[:most]) or "nothing"
    return shown + (f" and {len(paths) - most:,} more" if most and len(paths) > most else "")
