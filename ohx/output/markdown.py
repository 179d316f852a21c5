"""The report for a pull request."""

from collections.abc import Iterator, Mapping, Sequence

from ohx.core.findings import Finding
from ohx.core.report import Report
from ohx.formats.escape import code_block, code_span, markdown
from ohx.output import groups, outline, wording

_MOST = 50


def render(report: Report) -> str:
    headline = wording.headline(report)
    said = [
        f"## ohx: {report.verdict}",
        "",
        f"{headline[0].upper()}{headline[1:]} ({wording.subject(report)}).",
    ]
    said += [part for fact in wording.facts(report) for part in ("", markdown(fact))]
    for warning in report.warnings:
        said += ["", f"**Warning:** {markdown(warning)}"]
    runs = report.evidence.runs if report.evidence else ()
    notes = {run.name: f"run-{number}" for number, run in enumerate(runs, 1)}
    opening = [line for section in outline.opening(report) for line in _section(section, notes)]
    findings = _findings(report)
    said += findings + opening if outline.leads_with_findings(report) else opening + findings
    said += [line for section in outline.sections(report) for line in _section(section, notes)]
    if old := wording.inherited(report):
        said += ["", markdown(old)]
    if hint := wording.explain(report):
        said += ["", markdown(hint)]
    if step := wording.next_step(report):
        said += ["", f"**Next:** {markdown(step)}"]
    if report.record and report.contract:
        said += ["", f"Signed record `{report.record[:12]}`, contract `{report.contract[:12]}`."]
    for run in runs:
        where = f"results `{run.results[:12]}`, output `{run.output[:12]}`"
        said += [
            "",
            f"[^{notes[run.name]}]: The recorded run {code_span(run.name)}: {where}.",
        ]
    return "\n".join(said)


def _section(section: outline.Section, notes: Mapping[str, str]) -> list[str]:
    said = ["", f"### {section.title}", ""]
    said += [f"**{markdown(section.answer)}**", ""] if section.answer else []
    said += [line for item in section.items[:_MOST] for line in _item(item, notes)]
    said += [f"- And {section.more:,} more below."] if section.more else []
    return said + _more(len(section.items) - _MOST)


def _findings(report: Report) -> list[str]:
    every = groups.findings(report.findings)
    said = ["", "### Findings"] if every else []
    for group in every[:_MOST]:
        said += _finding(group.first)
        if group.others:
            named = group.named()[: None if group.first.approvable else _MOST]
            said += ["", f"<details><summary>{group.more}</summary>", ""]
            said += [f"- {markdown(text)}" for text in named]
            said += [*_more(len(group.others) - len(named)), "", "</details>"]
    return said + _further_findings([f for group in every[_MOST:] for f in (group.first, *group.others)])


def _finding(finding: Finding) -> list[str]:
    where = f" at {code_span(wording.place(finding))}" if finding.path else ""
    kind = " (note)" if finding.severity == "note" else " (the owner can approve this)" * finding.approvable
    message = markdown(finding.message, None if finding.approvable else 600)
    said = ["", f"**{finding.rule}**{where}{kind}: {message}"]
    said += ["", *code_block(finding.detail)] if finding.detail else []
    return said + (["", markdown(finding.remedy)] if finding.remedy else [])


def _further_findings(findings: Sequence[Finding]) -> list[str]:
    """A reviewer approves from this report, so it names everything that an approval lifts."""
    approvable = [wording.in_a_line(finding) for finding in findings if finding.approvable]
    said = []
    for path, texts in wording.by_file(approvable):
        said += ["", f"**{len(texts):,} more in {code_span(path)}:**", ""]
        said += [f"- {markdown(text)}" for text in texts]
    return said + _more(len(findings) - len(approvable))


def _item(item: outline.Item, notes: Mapping[str, str]) -> Iterator[str]:
    place = f"{code_span(item.place)}: " if item.path else ""
    yield f"- {place}{markdown(item.text, 2000)}" + (f"[^{notes[item.run]}]" if item.run else "")
    if item.quote:
        yield from ("  " + line for line in code_block("\n".join(item.quote.split("\n")[:_MOST])))


def _more(left_out: int) -> list[str]:
    return ["", f"And {left_out:,} more, in the JSON report."] if left_out > 0 else []
