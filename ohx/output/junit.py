"""The report as JUnit XML: a suite for the verdict and its findings, and one for each recorded run."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ohx.core.report import Recorded, Report
from ohx.core.results import Result
from ohx.core.rules import FAILED_RESULTS, MORE_FINDINGS, SUITE_NOT_RUN
from ohx.formats.escape import line, lines
from ohx.output import outline, wording

_CHILDREN = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, recorded: Recorded) -> str:
    """A case fails exactly where the verdict holds it against the change."""
    root = Element("testsuites", name="ohx")
    gate = SubElement(root, "testsuite", name="ohx")
    verdict = SubElement(gate, "testcase", classname="ohx", name="verdict")
    if report.verdict != "READY":
        _explain(
            verdict,
            "failure" if report.verdict == "BLOCKED" else "error",
            f"{report.verdict}: {wording.headline(report)}",
            "",
        )
    if rows := outline.behaviour(report):
        SubElement(verdict, "system-out").text = "\n".join(["What the change does:", *map(_text, rows)])
    blamed = {finding.test for finding in report.findings if finding.severity != "note"}
    is_cut = any(
        finding.rule == MORE_FINDINGS.id and finding.severity != "note" for finding in report.findings
    )
    excused, shown = _excused(report), set()
    for entry in report.quarantine:
        case = SubElement(gate, "testcase", classname="ohx.quarantine", name=_text(entry.test, 300))
        _explain(case, "skipped", wording.quarantined(entry), entry.reason)
    for test in report.spared:
        case = SubElement(gate, "testcase", classname="ohx.spared", name=_text(test, 300))
        _explain(case, "skipped", "The change cannot reach this test.", "")
    for finding in report.findings:
        if finding.rule == SUITE_NOT_RUN.id and finding.severity == "note":
            case = SubElement(
                gate, "testcase", classname=f"ohx.{finding.rule}", name=_text(finding.message, 300)
            )
            _explain(case, "skipped", finding.message, "")
    retries = {run.name for run in report.evidence.runs if run.is_retry} if report.evidence else set()
    for name, (run, _) in recorded.runs.items():
        if name in retries:
            continue
        suite = SubElement(root, "testsuite", name=_text(name))
        for result in run.results:
            fails = result.outcome != "passed" and (result.id in blamed or result.parent in blamed)
            # A record keeps only so many findings, and the failures beyond those count all the same.
            fails |= is_cut and result.outcome == "failed" and excused.isdisjoint((result.id, result.parent))
            _result(suite, name, result, fails)
            shown |= {result.id} if fails else set()
    for finding in report.findings:
        if finding.severity != "note" and not (finding.test in shown and finding.rule in FAILED_RESULTS):
            case = SubElement(
                gate, "testcase", classname=f"ohx.{finding.rule}", name=_text(finding.message, 300)
            )
            case.attrib |= (
                {"file": _text(finding.path), "line": str(finding.line or 1)} if finding.path else {}
            )
            _explain(
                case,
                "failure" if finding.severity == "block" else "error",
                finding.message,
                f"{finding.detail}\n{finding.remedy}",
            )
    for group in (*root, root):
        group.set("tests", str(len(group.findall(".//testcase"))))
        for total, tag in _CHILDREN.items():
            group.set(total, str(len(group.findall(f".//{tag}"))))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode")


def _excused(report: Report) -> set[str | None]:
    excusals = report.evidence.excusals if report.evidence else ()
    return {
        *(each.subject for each in excusals),
        *(entry.test for entry in report.unprotected),
        *(finding.test for finding in report.findings if finding.severity == "note" and finding.test),
    }


def _result(suite: Element, run: str, result: Result, fails: bool) -> None:
    name = result.id.removeprefix(result.test.prefix)
    names = {"classname": _text(result.file or run), "name": _text(name)}
    case = SubElement(suite, "testcase", names, time=f"{result.seconds:.4f}")
    if fails:
        _explain(case, "failure", result.outcome, result.text)
    elif result.outcome != "passed":
        _explain(case, "skipped", f"{result.outcome}; no finding rests on this result", result.text)


def _explain(case: Element, tag: str, message: str, detail: str) -> None:
    SubElement(case, tag, message=_text(message, 500)).text = "\n".join(map(_text, lines(detail.strip())))


def _text(text: str, limit: int | None = None) -> str:
    """XML cannot hold these two, even escaped."""
    return line(text, limit).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
