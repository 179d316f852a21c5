"""An audit as a table, JSON, SARIF or a page."""

from collections import Counter

import click

from ohx.audit.model import LEVELS, Flaw, TargetReport
from ohx.audit.rules import CLASSES, RULES
from ohx.core.codec import to_plain
from ohx.core.paths import relative
from ohx.formats.escape import line, lines
from ohx.output import sarif
from ohx.output.json import dumps
from ohx.output.wording import count

_COLOURS = {"high": "red", "medium": "yellow", "low": None}
_SARIF_LEVELS = {"high": "error", "medium": "warning", "low": "note"}


def all_flaws(reports: list[TargetReport]) -> list[Flaw]:
    return [flaw for report in reports for flaw in report.flaws]


def _tally(reports: list[TargetReport]) -> dict[str, int]:
    found = Counter(flaw.severity for flaw in all_flaws(reports))
    return {level: found[level] for level in LEVELS}


def summary(reports: list[TargetReport]) -> str:
    levels = ", ".join(f"{number} {level}" for level, number in _tally(reports).items())
    said = f"{count(len(all_flaws(reports)), 'finding')} in {count(len(reports), 'target')}: {levels}."
    broken = sum(bool(report.problems) for report in reports)
    return said + (f" {count(broken, 'target')} could be examined only in part." if broken else "")


def _notes(report: TargetReport) -> list[str]:
    runs = [f"--{run.check}: {'' if run.ran else 'not run: '}{run.said}" for run in report.runs]
    return [*report.notes, *runs]


def _target(report: TargetReport) -> dict[str, object]:
    return {
        "name": report.target.from_top(),
        "kind": report.target.kind,
        "errors": to_plain(report.problems),
        "notes": report.notes,
        "trials": [{"check": run.check, "ran": run.ran, "message": run.said} for run in report.runs],
    }


def _table(reports: list[TargetReport]) -> str:
    shown: list[str] = []
    for report in reports:
        target = report.target
        shown.append(click.style(line(target.from_top()), bold=True) + f" ({target.kind})")
        places = [
            line(f"{relative(flaw.path, target.name) or '.'}:{flaw.line}", 120) for flaw in report.flaws
        ]
        width = min(44, max(map(len, places), default=0))
        for flaw, place in zip(report.flaws, places, strict=True):
            level = click.style(f"{flaw.severity:<6}", fg=_COLOURS[flaw.severity])
            shown.append(f"  {level}  {flaw.rule}  {place:<{width}}  {line(flaw.message, 400)}")
            shown += [" " * 17 + each for each in lines(flaw.detail, 200)]
        shown += [
            f"  {click.style('error ', fg='red')}  {line(each.message, 400)}" for each in report.problems
        ]
        shown += [f"  {line(said, 1000)}" for said in _notes(report)]
        shown += [""] if report.flaws or report.problems else ["  No findings.", ""]
    if fixes := sorted({f"  {flaw.rule}  {line(flaw.remedy)}" for flaw in all_flaws(reports)}):
        shown += [click.style("Fixes", bold=True), *fixes, ""]
    return "\n".join([*shown, summary(reports)])


def _json(reports: list[TargetReport]) -> str:
    findings, targets = to_plain(all_flaws(reports)), list(map(_target, reports))
    return dumps({"findings": findings, "targets": targets, "counts": _tally(reports)})


def _sarif(reports: list[TargetReport]) -> str:
    alerts, texts, notices = [], {}, []
    for flaw in all_flaws(reports):
        message = "; ".join([flaw.message, *flaw.detail.splitlines()])
        alerts.append(sarif.Alert(flaw.rule, _SARIF_LEVELS[flaw.severity], message, flaw.path, flaw.line))
    for rule in RULES.values():
        classes = "; ".join(f"V{number}, {CLASSES[number]}" for number in rule.classes)
        texts[rule.id] = sarif.RuleText(rule.title, f"{rule.title}: {classes}.", rule.fix)
    for report in reports:
        said = [*(problem.message for problem in report.problems), *_notes(report)]
        notices += [line(f"{report.target.from_top()}: {each}") for each in said]
    return sarif.document(alerts, texts, {"targets": list(map(_target, reports)), "notices": notices})


def _html(reports: list[TargetReport]) -> str:
    from ohx.output.html import page

    sections = [(report.target.from_top(), report, report.flaws, _notes(report)) for report in reports]
    used = [RULES[rule] for rule in sorted({flaw.rule for flaw in all_flaws(reports)})]
    return page("audit.html", summary=summary(reports), sections=sections, rules=used, classes=CLASSES)


FORMATS = {"table": _table, "json": _json, "sarif": _sarif, "html": _html}
