"""The report for a pull request."""

from collections.abc import Iterator, Mapping

from ohx.model.findings import Finding
from ohx.model.report import Report
from ohx.output import outline, wording
from ohx.output.escape import code_block, code_span, markdown

_MOST = 50


def render(report: Report) -> str:
    headline = wording.headline(report)
    said = [
        f"## ohx: {report.verdict}",
        "",
        f"{headline[0].upper()}{headline[1:]} ({wording.subject(report)}).",
    ]
    for warning in report.warnings:
        said += ["", f"**Warning:** {markdown(warning)}"]
    for finding in report.findings[:_MOST]:
        said += _finding(finding)
    said += _more(len(report.findings))
    runs = report.evidence.runs if report.evidence else ()
    notes = {run.name: f"run-{number}" for number, run in enumerate(runs, 1)}
    for section in outline.sections(report):
        said += ["", f"### {section.title}", ""]
        said += [line for item in section.items[:_MOST] for line in _item(item, notes)] + _more(
            len(section.items)
        )
    if step := wording.next_step(report):
        said += ["", f"**Next:** {markdown(step)}"]
    if report.record and report.contract:
        said += ["", f"Signed record `{report.record[:12]}`, contract `{report.contract[:12]}`."]
    for run in runs:
        where = f"results `{run.results[:12]}`, output `{run.output[:12]}`"
        said += [
            "",
            f"[^{notes[run.name]}]: The recorded run {code_span(run.name)}: {where}. `ohx report --run` shows it.",
        ]
    return "\n".join(said)


def _finding(finding: Finding) -> list[str]:
    where = f" at {code_span(wording.place(finding))}" if finding.path else ""
    kind = " (note)" if finding.severity == "note" else " (the owner can approve this)" * finding.approvable
    said = ["", f"**{finding.rule}**{where}{kind}: {markdown(finding.message, 600)}"]
    said += ["", *code_block(finding.detail)] if finding.detail else []
    return said + (["", markdown(finding.remedy)] if finding.remedy else [])


def _item(item: outline.Item, notes: Mapping[str, str]) -> Iterator[str]:
    place = f"{code_span(item.place)}: " if item.path else ""
    yield f"- {place}{markdown(item.text, 600)}" + (f"[^{notes[item.run]}]" if item.run else "")
    if item.quote:
        yield from ("  " + line for line in code_block("\n".join(item.quote.split("\n")[:_MOST])))


def _more(total: int) -> list[str]:
    return ["", f"And {total - _MOST:,} more, in the JSON report."] if total > _MOST else []
