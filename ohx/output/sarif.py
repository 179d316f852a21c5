"""SARIF 2.1.0, with every field that GitHub's code scanning requires."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from ohx import __version__
from ohx.core.report import Report
from ohx.formats.escape import line
from ohx.output import outline, wording
from ohx.output.json import dumps

_MOST = 25_000
# In a message, brackets make a link and braces a placeholder.
_BRACES = str.maketrans({"{": "{{", "}": "}}"})
_ESCAPES = _BRACES | str.maketrans({"[": "\\[", "]": "\\]", "\\": "\\\\"})


class Alert(Struct, frozen=True):
    rule: str
    level: str  # "error", "warning" or "note"
    message: str
    path: str
    line: int | None


class RuleText(Struct, frozen=True):
    short: str
    full: str
    help: str


def render(report: Report) -> str:
    """Code scanning needs a file for each result, so one with no place stands at ohx's settings."""
    alerts, rules = [], {}
    for finding in report.findings:
        level = "note" if finding.severity == "note" else "error"
        alerts.append(Alert(finding.rule, level, finding.message, finding.path or "ohx.toml", finding.line))
        rules[finding.rule] = _text_of(finding.rule, finding.remedy)
    if report.evidence:
        for item in outline.gaps(report.evidence):
            alerts.append(
                Alert(
                    item.kind, "note", f"{item.text} {item.quote}".strip(), item.path or "ohx.toml", item.line
                )
            )
            rules.setdefault(item.kind, _text_of(item.kind, ""))
    for entry in report.quarantine:
        alerts.append(Alert("quarantine", "note", wording.quarantined(entry), "ohx.toml", None))
        rules["quarantine"] = _text_of("quarantine", "")
    about = {"verdict": report.verdict, "tree": report.tree, "record": report.record}
    return document(alerts, rules, about | {"behaviour": outline.behaviour(report)})


def document(alerts: Iterable[Alert], rules: Mapping[str, RuleText], properties: Mapping[str, object]) -> str:
    described = [
        {
            "id": rule,
            "shortDescription": {"text": text.short.translate(_BRACES)[:1024]},
            "fullDescription": {"text": text.full.translate(_BRACES)[:1024]},
            "help": {"text": text.help.translate(_BRACES)},
        }
        for rule, text in rules.items()
    ]
    seen = Counter[tuple[str, str, int]]()
    run = {
        "tool": {"driver": {"name": "ohx", "version": __version__, "rules": described}},
        "results": [_result(alert, seen) for alert in alerts][:_MOST],
        "properties": dict(properties),
    }
    return dumps(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    )


def _text_of(rule: str, remedy: str) -> RuleText:
    words = rule.replace("-", " ").capitalize()
    return RuleText(words, f"ohx reports this as `{rule}`.", line(remedy) or "`ohx report` shows it in full.")


def _result(alert: Alert, seen: Counter[tuple[str, str, int]]) -> dict[str, Any]:
    number = max(1, alert.line or 1)
    digest = hashlib.sha256(ascii((alert.rule, alert.path, alert.message)).encode()).hexdigest()[:16]
    seen[alert.rule, alert.path, number] += 1
    count = seen[alert.rule, alert.path, number]
    # GitHub's uploader hashes the line itself, and warns of another value.
    # But that hash cannot tell apart the results of one rule on one line, so the later ones keep ours.
    fingerprint = "ohx/v1" if count == 1 else "primaryLocationLineHash"
    text = line(alert.message, 2000).translate(_ESCAPES)
    place = {
        "artifactLocation": {"uri": quote(os.fsencode(alert.path))},
        "region": {"startLine": number, "startColumn": 1, "endLine": number, "endColumn": 2},
    }
    return {
        "ruleId": alert.rule,
        "level": alert.level,
        "message": {"text": text},
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {fingerprint: f"{digest}:{count}"},
    }
