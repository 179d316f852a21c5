"""An audit as a table, JSON, SARIF or a page."""

from collections import Counter
from collections.abc import Callable, Sequence

import click
from msgspec import Struct

from ohx.audit.model import Level, Outcome
from ohx.audit.rules.registry import CLASSES, RULES
from ohx.audit.targets import from_top
from ohx.core.codec import to_plain
from ohx.formats.escape import line, lines
from ohx.output import sarif
from ohx.output.json import dumps
from ohx.output.wording import count

LEVELS: tuple[Level, ...] = ("high", "medium", "low")
_COLOURS = {"high": "red", "medium": "yellow", "low": None}
_SARIF_LEVELS = {"high": "error", "medium": "warning", "low": "note"}


class Row(Struct, frozen=True):
    """A finding, as JSON has it. Keys are only ever added."""

    rule: str
    severity: Level
    classes: list[str]
    path: str
    line: int | None
    message: str
    remedy: str
    detail: str
    target: str


def rows(outcome: Outcome) -> list[Row]:
    found = []
    for flaw in (*outcome.flaws, *(flaw for trial in outcome.trials for flaw in trial.flaws)):
        said, rule = flaw.finding, RULES[flaw.finding.rule]
        classes, path = [f"V{number}" for number in rule.classes], from_top(outcome.target, said.path)
        texts = said.message, said.remedy or rule.fix, said.detail
        found.append(Row(rule.id, flaw.level, classes, path, said.line, *texts, _name(outcome)))
    return sorted(
        found, key=lambda row: (LEVELS.index(row.severity), row.rule, row.path, row.line or 0, row.message)
    )


def _name(outcome: Outcome) -> str:
    return from_top(outcome.target, "")


def _tally(outcomes: Sequence[Outcome]) -> dict[str, int]:
    found = Counter(row.severity for outcome in outcomes for row in rows(outcome))
    return {level: found[level] for level in LEVELS}


def _summary(outcomes: Sequence[Outcome]) -> str:
    tally = _tally(outcomes)
    said = f"{count(sum(tally.values()), 'finding')} in {count(len(outcomes), 'target')}"
    said += ": " + ", ".join(f"{number} {level}" for level, number in tally.items()) + "."
    broken = sum(bool(outcome.problems) for outcome in outcomes)
    return said + (f" {count(broken, 'target')} could be examined only in part." if broken else "")


def _trial_lines(outcome: Outcome) -> list[str]:
    return [
        f"--{trial.check}: {'' if trial.ran or trial.said.lower().startswith('not run') else 'not run: '}{trial.said}"
        for trial in outcome.trials
    ]


def _targets(outcomes: Sequence[Outcome]) -> list[dict[str, object]]:
    return [
        {
            "name": _name(outcome),
            "kind": outcome.target.kind,
            "errors": [
                {"path": from_top(outcome.target, p.path), "message": p.message} for p in outcome.problems
            ],
            "trials": [{"check": t.check, "ran": t.ran, "message": t.said} for t in outcome.trials],
        }
        for outcome in outcomes
    ]


def _table(outcomes: Sequence[Outcome]) -> str:
    shown: list[str] = []
    fixes: set[tuple[str, str]] = set()
    for outcome in outcomes:
        shown.append(click.style(line(_name(outcome)), bold=True) + f" ({outcome.target.kind})")
        found = rows(outcome)
        skipped = len(outcome.target.name) + 1 if outcome.target.name else 0
        places = [
            line((row.path[skipped:] or ".") + (f":{row.line}" if row.line else ""), 120) for row in found
        ]
        width = min(44, max(map(len, places), default=0))
        for row, place in zip(found, places, strict=True):
            level = click.style(f"{row.severity:<6}", fg=_COLOURS[row.severity])
            shown.append(f"  {level}  {row.rule}  {place:<{width}}  {line(row.message, 400)}")
            shown += [" " * 17 + each for each in lines(row.detail, 200)]
            fixes.add((row.rule, row.remedy))
        shown += [
            f"  {click.style('error ', fg='red')}  {line(problem.message, 400)}"
            for problem in outcome.problems
        ]
        shown += [f"  {line(said, 1000)}" for said in _trial_lines(outcome)]
        shown += [""] if found or outcome.problems else ["  No findings.", ""]
    if fixes:
        shown += [
            click.style("Fixes", bold=True),
            *(f"  {rule}  {line(fix)}" for rule, fix in sorted(fixes)),
            "",
        ]
    return "\n".join([*shown, _summary(outcomes)])


def _json(outcomes: Sequence[Outcome]) -> str:
    findings = [to_plain(row) for outcome in outcomes for row in rows(outcome)]
    return dumps({"findings": findings, "targets": _targets(outcomes), "counts": _tally(outcomes)})


def _sarif(outcomes: Sequence[Outcome]) -> str:
    alerts = [
        sarif.Alert(
            row.rule,
            _SARIF_LEVELS[row.severity],
            "; ".join([row.message, *row.detail.splitlines()]),
            row.path,
            row.line,
        )
        for outcome in outcomes
        for row in rows(outcome)
    ]
    texts = {
        rule.id: sarif.RuleText(
            rule.title,
            f"{rule.title}: " + "; ".join(f"V{n}, {CLASSES[n]}" for n in rule.classes) + ".",
            rule.fix,
        )
        for rule in RULES.values()
    }
    notices = [
        line(f"{_name(o)}: {said}")
        for o in outcomes
        for said in (*(p.message for p in o.problems), *_trial_lines(o))
    ]
    return sarif.document(alerts, texts, {"targets": _targets(outcomes), "notices": notices})


def _html(outcomes: Sequence[Outcome]) -> str:
    from ohx.output.html import page

    sections = [(_name(outcome), outcome, rows(outcome), _trial_lines(outcome)) for outcome in outcomes]
    used = sorted({row.rule for section in sections for row in section[2]})
    return page(
        "audit.html",
        summary=_summary(outcomes),
        sections=sections,
        rules=[RULES[r] for r in used],
        classes=CLASSES,
    )


FORMATS: dict[str, Callable[[Sequence[Outcome]], str]] = {
    "table": _table,
    "json": _json,
    "sarif": _sarif,
    "html": _html,
}
