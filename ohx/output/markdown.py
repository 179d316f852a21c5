"""The report for a pull request."""

from ohx.model.report import Report
from ohx.output import wording
from ohx.output.escape import code_block, code_span, markdown

_MOST = 50


def render(report: Report) -> str:
    said = [
        f"## ohx: {report.verdict}",
        "",
        f"{wording.headline(report).capitalize()} ({wording.subject(report)}).",
        "",
    ]
    for warning in report.warnings:
        said += [f"**Warning:** {markdown(warning)}", ""]
    said += [f"- {markdown(fact)}" for fact in wording.facts(report)]
    if report.findings:
        said += ["", "### Findings"]
    for finding in report.findings[:_MOST]:
        where = f" at {code_span(wording.place(finding))}" if finding.path else ""
        kind = (
            "note"
            if finding.severity == "note"
            else "the owner can approve this"
            if finding.approvable
            else ""
        )
        said += [
            "",
            f"**{finding.rule}**{where}{f' ({kind})' if kind else ''}: {markdown(finding.message, 600)}",
        ]
        if finding.detail:
            said += ["", *code_block(finding.detail)]
        if finding.remedy:
            said += ["", markdown(finding.remedy)]
    said += _more(len(report.findings))
    if report.unprotected:
        said += ["", "### Not protected", "", wording.unprotected_summary(report.unprotected) + ".", ""]
        for entry in wording.by_concern(report.unprotected)[:_MOST]:
            said.append(f"- {code_span(entry.test)}: {markdown(wording.unprotected_cause(entry), 300)}")
        said += _more(len(report.unprotected))
    for replaced in report.replacements:
        said += ["", f"### Protection given up on {replaced.time[:10]} by {markdown(replaced.actor)}", ""]
        said += [f"- {code_span(lost)}" for lost in replaced.lost[:_MOST]] + _more(len(replaced.lost))
    if step := wording.next_step(report):
        said += ["", f"**Next:** {markdown(step)}"]
    if report.record and report.contract:
        said += ["", f"Signed record `{report.record[:12]}`, contract `{report.contract[:12]}`."]
    return "\n".join(said)


def _more(total: int) -> list[str]:
    return ["", f"And {total - _MOST:,} more, in the JSON report."] if total > _MOST else []
