"""Lays a supervised run out for a page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from ohx.agent import display, summary
from ohx.agent.claims import claim_checks
from ohx.agent.record import Action
from ohx.agent.supervise import Stored
from ohx.output.timeline import Moment, Stretch, Timeline
from ohx.output.wording import count

_FEWEST_FOLDED, _MOST_UNFOLDED = 6, 1000


def timeline(stored: Stored) -> Timeline:
    run, groups = stored.run, summary.standouts(stored)
    flags = {action.event: heading for heading, actions in groups.items() for action in actions}
    outcome = summary.outcome(stored)
    return Timeline(
        record=stored.record.id,
        verdict=run.verdict,
        outcome=outcome,
        is_clean=outcome == summary.CLEAN,
        facts=display.facts(run, brief=True),
        standouts={heading: _moments(actions, flags) for heading, actions in groups.items()},
        message=run.message,
        claims=[(check.holds, check.said) for check in claim_checks(run, stored.trace)],
        stretches=list(_stretches(stored, flags)),
        gaps=run.gaps,
    )


def _stretches(stored: Stored, flags: dict[int, str]) -> Iterator[Stretch]:
    by_call: dict[int | None, list[Action]] = defaultdict(list)
    for action in stored.trace.actions:
        by_call[action.call].append(action)
    for call in stored.trace.calls:
        first = next(iter(call.arguments.values()), "")
        yield Stretch([], title=f"Tool call {call.number}: {call.name} {first[:2000]}")
        yield from _folded(by_call.pop(call.number, []), flags)
    for actions in by_call.values():
        yield from _folded(actions, flags)


def _folded(actions: Sequence[Action], flags: dict[int, str]) -> Iterator[Stretch]:
    def is_plain_read(action: Action) -> bool:
        return action.kind == "read" and flags.get(action.event) in (None, summary.STRAY_READS)

    for is_plain, group in groupby(actions, is_plain_read):
        stretch = list(group)
        if not is_plain or len(stretch) < _FEWEST_FOLDED:
            yield Stretch(_moments(stretch, flags))
            continue
        said = f"{count(len(stretch), 'allowed read')}: {display.by_folder(stretch)}"
        if len(stretch) > _MOST_UNFOLDED:
            said += f" The first {_MOST_UNFOLDED:,} are here, and `ohx runs show` lists all."
        yield Stretch(_moments(stretch[:_MOST_UNFOLDED], flags), folded=said)


def _moments(actions: Sequence[Action], flags: dict[int, str]) -> list[Moment]:
    return [
        Moment(
            event=action.event,
            at=action.at,
            what=display.what(action, None),
            detail="" if action.kind == "exec" else action.detail,
            instruction=action.instruction,
            policy=action.policy,
            rule=action.rule,
            effect=action.effect,
            flag=flags.get(action.event, ""),
        )
        for action in actions
    ]
