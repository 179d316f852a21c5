"""One self-contained page. It has no script, and loads nothing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import Struct

from ohx.core.report import Recorded, Report
from ohx.formats.escape import visible
from ohx.output import groups, outline, wording
from ohx.output.timeline import Timeline

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


class Remark(Struct, frozen=True):
    tone: str  # "block" or "note"
    label: str
    text: str


class Row(Struct, frozen=True):
    kind: str
    old: int | None
    new: int | None
    text: str
    remarks: Sequence[Remark] = ()
    unexecuted: bool = False


def page(template: str, **values: object) -> str:
    """Every value is escaped, and its control characters are spelt out."""
    environment = Environment(
        loader=PackageLoader("ohx.output", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    return environment.get_template(template).render(wording=wording, **values)


def render(report: Report, recorded: Recorded, timeline: Timeline | None = None) -> str:
    remarks: dict[str, dict[int, list[Remark]]] = defaultdict(lambda: defaultdict(list))
    for finding in report.findings:
        tone = "note" if finding.severity == "note" else "block"
        remarks[finding.path or ""][finding.line or 0].append(Remark(tone, finding.rule, finding.message))
    unexecuted: dict[str, set[int]] = defaultdict(set)
    if report.evidence:
        for item in outline.gaps(report.evidence):
            text = "The author's claim, not evidence." if item.quote else item.text
            remarks[item.path or ""][item.end or item.line or 0].append(Remark("note", item.kind, text))
            unexecuted[item.path or ""].update(range(item.line or 0, (item.end or -1) + 1))
    files = {
        path: list(_rows(hunks, remarks[path], unexecuted[path])) for path, hunks in recorded.diff.items()
    }
    numbers = {path: number for number, path in enumerate(files)}
    shown = {(path, row.new) for path, rows in files.items() for row in rows}

    def anchor(path: str | None, line: int | None) -> str | None:
        if path not in numbers:
            return None
        return f"f{numbers[path]}" + (f"-{line}" if line and (path, line) in shown else "")

    runs = {name: f"run-{number}" for number, name in enumerate(recorded.runs)}
    return page(
        "report.html",
        report=report,
        recorded=recorded,
        opening=outline.opening(report),
        findings=groups.findings(report.findings),
        findings_first=outline.leads_with_findings(report),
        sections=outline.sections(report, with_old=True),
        files=files,
        anchor=anchor,
        runs=runs,
        timeline=timeline,
    )


def _rows(hunks: str, remarks: Mapping[int, Sequence[Remark]], unexecuted: set[int]) -> Iterator[Row]:
    rows, old, new = [], 0, 0
    for line in hunks.split("\n"):
        if start := _HUNK.match(line):
            old, new = int(start[1]), int(start[2])
            rows.append(Row("hunk", None, None, line))
        elif line[:1] == "-":
            rows.append(Row("removed", old, None, line[1:]))
            old += 1
        elif kind := _KINDS.get(line[:1]):
            rows.append(
                Row(
                    kind,
                    old if kind == "same" else None,
                    new,
                    line[1:],
                    remarks.get(new, ()),
                    new in unexecuted,
                )
            )
            old, new = old + (kind == "same"), new + 1
    placed = {row.new for row in rows}
    if elsewhere := [remark for line, found in remarks.items() if line not in placed for remark in found]:
        yield Row("hunk", None, None, "Elsewhere in this file", elsewhere)
    yield from rows
