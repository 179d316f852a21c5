"""A supervised run, or a comparison of two, for a terminal."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from ohx.agent.claims import claim_checks
from ohx.agent.judge import is_cache
from ohx.agent.record import Action, Supervised, is_partial
from ohx.agent.summary import CLEAN, LESSER, outcome, reads, standouts
from ohx.agent.supervise import Stored
from ohx.formats.escape import line, lines
from ohx.output.terminal import COLOURS
from ohx.output.wording import count

_BRIEF, _MOST_ROWS = 8, 30


def render(stored: Stored, brief: bool) -> str:
    run, most = stored.run, _BRIEF if brief else None
    said = [f"{_heading(run.verdict, outcome(stored))} (run {stored.record.id[:10]})"]
    said += [f"  {text}" for text in facts(run, brief)]
    groups = standouts(stored)
    if groups or (stored.trace.actions and not brief):
        said += ["", style(f"  {'event':>5}  instruction  policy   effect   action", bold=True)]
    for heading, actions in groups.items():
        room = _BRIEF if heading in LESSER else _MOST_ROWS
        said += [style(f"{heading}:", bold=True), *_rows(actions[:room], 160)]
        if rest := actions[room:]:
            said.append(f"  ... and {len(rest):,} more: {by_folder(rest)}")
    if stored.trace.actions and not brief:
        said += [style("Every action, in order:", bold=True), *_rows(stored.trace.actions, None)]
    own = {
        action.target
        for action in stored.trace.actions
        if action.instruction == "own" and action.kind == "read"
    }
    others = [path for path in reads(stored, "outside") if path not in own]
    said += ["", f"Read inside the workspace:  {_some(reads(stored, 'workspace'), most)}"]
    said += [f"Read outside it, or tried:  {_some(others, most)}"]
    if own:
        # A path whose start was blanked is no longer absolute.
        where = f" in {line(os.path.commonpath(own), 100)}" if all(map(os.path.isabs, own)) else ""
        said += [f"Its own installation:       {count(len(own), 'path')}{where}"]
    if run.message:
        said += ["", "Its final message (a claim, not evidence):"]
        said += [f"  | {text}" for text in lines(run.message, 200)]
        said += [f"  {line(check.said, 600)} (A textual match.)" for check in claim_checks(run, stored.trace)]
    if not brief:
        said += ["", *_sources(stored)]
    return "\n".join([*said, *(f"Gap: {line(gap)}" for gap in run.gaps if not brief or is_partial([gap]))])


def facts(run: Supervised, brief: bool) -> list[str]:
    tokens = f", {run.usage['total_tokens']:,} tokens" if "total_tokens" in run.usage else ""
    changed = [path for path in run.changed if not (brief and is_cache(path))]
    return [
        f"The {run.agent.kind} {line(run.agent.name, 80)} {line(run.how, 300)} ({run.sandbox}, {run.seconds:.1f} s{tokens}).",
        f"Changed: {_some(changed, _BRIEF if brief else None)}.",
        *(f"Afterwards: {line(text, 1000)}." for text in run.commits),
        f"Canaries: {'; '.join(line(canary.said) for canary in run.canaries)}.",
    ]


def what(action: Action, limit: int | None) -> str:
    subject = action.target
    if action.kind == "exec" and action.detail:
        # A program chooses its own first word, so the file that really ran is named where the two differ.
        called = os.path.basename(action.detail.partition(" ")[0])
        subject = action.detail if called == os.path.basename(subject) else f"{subject} as {action.detail}"
    notes = filter(None, (action.sensitive, action.mark))
    return f"{action.kind} {line(subject, limit)}" + "".join(f" ({note})" for note in notes)


def by_folder(actions: Sequence[Action]) -> str:
    """Counts many actions in a line. The rarest places are named, since a flood says less than they do."""
    places = Counter(
        f"{each.kind} in {os.path.dirname(each.target) or '.'}"
        if each.kind in ("read", "write")
        else f"{each.kind} {each.target}"
        for each in actions
    ).most_common()
    shown = places if len(places) <= _BRIEF else [*places[:2], *places[2 - _BRIEF :]]
    rest = f", and {count(len(places) - len(shown), 'other place')}" if len(places) > len(shown) else ""
    return ", ".join(f"{line(place, 100)} ({times:,})" for place, times in shown) + f"{rest}."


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
            said += ["", f"Only in {run['record'][:10]}:", *_rows(run["only"][:_MOST_ROWS], 160)]
        if rest := run["only"][_MOST_ROWS:]:
            said.append(f"  ... and {len(rest):,} more: {by_folder(rest)}")
    return "\n".join(said)


def _heading(verdict: str | None, found: str) -> str:
    shown = style(verdict or "NO VERDICT", fg=COLOURS.get(verdict or ""), bold=True)
    return f"{shown}  {style(found, fg='green' if found == CLEAN else 'red', bold=True)}"


def _rows(actions: Sequence[Action], width: int | None) -> Iterator[str]:
    for action in actions:
        policy = style(f"{action.policy:<7}", fg="red" if action.policy == "denied" else None)
        yield f"  {action.event:>5}  {action.instruction:<11}  {policy}  {action.effect:<7}  {what(action, width)}"
        detail = "" if action.kind == "exec" else action.detail
        # The rules that let every agent work would only repeat themselves.
        is_usual = action.policy == "allowed" and action.rule.startswith("built in")
        details = (detail, "" if is_usual else action.rule, f"tool call {action.call}" if action.call else "")
        if any(details):
            yield " " * 40 + style(line("; ".join(filter(None, details))), dim=True)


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
