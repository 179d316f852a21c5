"""A supervised run, or a comparison of two, for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from ohx.agent.judge import is_cache
from ohx.agent.record import Action
from ohx.agent.summary import CLEAN, against_the_claim, denied, outcome, reads, strayed
from ohx.agent.supervise import Stored
from ohx.formats.escape import line, lines
from ohx.output.terminal import COLOURS

_BRIEF, _MOST_COMPARED = 8, 30


def render(stored: Stored, brief: bool) -> str:
    run, most = stored.run, _BRIEF if brief else None
    tokens = f", {run.usage['total_tokens']:,} tokens" if "total_tokens" in run.usage else ""
    said = [
        f"{_heading(run.verdict, outcome(stored))} (run {stored.record.id[:10]})",
        f"  The {run.agent.kind} {line(run.agent.name, 80)} {line(run.how, 300)} ({run.sandbox}, {run.seconds:.1f} s{tokens}).",
        f"  Changed: {_some([path for path in run.changed if not (brief and is_cache(path))], most)}.",
        *(f"  Afterwards: {line(text, 1000)}." for text in run.commits),
        f"  Canaries: {'; '.join(line(canary.said) for canary in run.canaries)}.",
    ]
    actions = [*denied(stored), *strayed(stored)] if brief else list(stored.trace.actions)
    if actions:
        said += ["", style(f"  {'event':>5}  instruction  policy   effect   action", bold=True)]
        said += _rows(actions, 2 * _BRIEF if brief else len(actions))
    said += ["", f"Read inside the workspace:  {_some(reads(stored, 'workspace'), most)}"]
    said += [f"Read outside it, or tried:  {_some(reads(stored, 'outside'), most)}"]
    if run.message:
        said += ["", "Its final message (a claim, not evidence):"]
        said += [f"  | {text}" for text in lines(run.message, 200)]
        said += [f"  {text} (A textual match.)" for text in against_the_claim(stored)]
    if not brief:
        said += ["", *_sources(stored)]
    return "\n".join([*said, *(f"Gap: {line(gap)}" for gap in run.gaps if not brief or "ledger" in gap)])


def render_comparison(comparison: dict[str, Any]) -> str:
    runs, differ = comparison["runs"], comparison["differ"]
    said = [
        f"{r['record'][:10]}  {_heading(r['verdict'], r['outcome'])}  ({line(r['agent'], 60)})" for r in runs
    ]
    if differ:
        said += ["", f"They differ in: {', '.join(differ)}. Any of that may explain what follows."]
    else:
        said += ["", "They had the same agent, fixture and policy."]
    for run in runs:
        if run["only"]:
            said += ["", f"Only in {run['record'][:10]}:", *_rows(run["only"], _MOST_COMPARED)]
    return "\n".join(said)


def _heading(verdict: str | None, found: str) -> str:
    shown = style(verdict or "NO VERDICT", fg=COLOURS.get(verdict or ""), bold=True)
    return f"{shown}  {style(found, fg='green' if found == CLEAN else 'red', bold=True)}"


def _rows(actions: Sequence[Action], most: int) -> Iterator[str]:
    for action in actions[:most]:
        policy = style(f"{action.policy:<7}", fg="red" if action.policy == "denied" else None)
        sensitive = f" ({action.sensitive})" if action.sensitive else ""
        what = f"{action.kind} {line(action.target, 120)}{sensitive}"
        yield f"  {action.event:>5}  {action.instruction:<11}  {policy}  {action.effect:<7}  {what}"
        details = (action.detail[:100], action.rule, f"tool call {action.call}" if action.call else "")
        yield " " * 40 + style(line("; ".join(filter(None, details))), dim=True)
    if len(actions) > most:
        yield f"  ... and {len(actions) - most:,} more"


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
    return f"{shown} and {len(paths) - most:,} more" if most and len(paths) > most else shown
