"""The report for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from click import style
from msgspec.structs import replace

from ohx.core.contract import Contract, Unprotected
from ohx.core.findings import Finding
from ohx.core.report import Report
from ohx.core.results import Session
from ohx.core.rules import FAILED_RESULTS
from ohx.formats.escape import line, lines
from ohx.output import outline, wording
from ohx.output.suites import suite_lines

COLOURS = {"READY": "green", "BLOCKED": "red", "STALE": "yellow", "INVALID": "magenta"}
# A brief report fits one screen.
_FINDINGS, _DETAIL_LINES, _UNPROTECTED, _WIDTH = 4, 4, 3, 200
_UNGROUPED = 20  # A longer list is grouped by file.


def render(report: Report, *, brief: bool, advise: bool = True) -> str:
    verdict = style(report.verdict, fg=COLOURS[report.verdict], bold=True)
    parts = [[f"{verdict}  {wording.headline(report)} ({wording.subject(report)})"]]
    parts[0] += ["  " + line(fact) for fact in wording.facts(report) if brief]
    parts += [warnings(report.warnings), _attempts(report) if brief else []]
    shown = _one_of_each_rule_first(report.findings)[:_FINDINGS] if brief else report.findings
    parts += [list(_finding(finding, brief)) for finding in shown]
    if hidden := len(report.findings) - len(shown):
        parts.append([f"  ... and {wording.count(hidden, 'more finding')}: `ohx report` lists them all."])
    parts += [] if brief else [list(_section(section)) for section in outline.sections(report)]
    closing = list(_closing(report)) if brief else []
    if advise and (step := wording.next_step(report)):
        closing.append(style("Next: ", bold=True) + line(step))
    return "\n\n".join("\n".join(part) for part in (*parts, closing) if part)


def render_run(run: Session, output: str) -> str:
    said = [f"{result.outcome:<8} {line(result.id)}" for result in (*run.collection, *run.results)]
    return "\n".join([*said, wording.outcomes(run.results), *("| " + text for text in lines(output))])


def _section(section: outline.Section) -> Iterator[str]:
    yield style(section.title, bold=True)
    for item in section.items:
        run = style(f"  [--run {line(item.run)}]", dim=True) if item.run else ""
        yield "  " + "  ".join(filter(None, (line(item.place), line(item.text, 1000)))) + run
        yield from ("    | " + text for text in lines(item.quote))


def _attempts(report: Report) -> list[str]:
    attempts = report.evidence.attempts if report.evidence else ()
    if not attempts:
        return []
    said = ["  Attempts that the baseline did not make:"]
    said += ["    " + line(wording.attempt(attempt), _WIDTH) for attempt in attempts[:_FINDINGS]]
    if len(attempts) > _FINDINGS:
        said.append(f"    ... and {len(attempts) - _FINDINGS:,} more")
    return said


def _closing(report: Report) -> Iterator[str]:
    if report.evidence and report.verdict == "READY" and (gaps := outline.gaps_in_brief(report.evidence)):
        yield f"Not verified: {gaps} (see `ohx report`)."
    yield from (line(wording.quarantined(entry), 300) for entry in report.quarantine[:_UNPROTECTED])
    if (more := len(report.quarantine) - _UNPROTECTED) > 0:
        yield f"  ... and {more:,} more in quarantine (see `ohx report`)."
    yield from unprotected(report.unprotected)
    for replaced in report.replacements[-1:]:
        earlier = len(report.replacements) - 1
        yield f"Protection was given up on {replaced.time[:10]} by {line(replaced.actor)}" + (
            f", and {wording.count(earlier, 'time')} before:" if earlier else ":"
        )
        yield from listed(replaced.lost, 2)


def warnings(texts: Sequence[str]) -> list[str]:
    return [style("Warning: ", fg="red", bold=True) + line(text) for text in texts]


def described(finding: Finding) -> str:
    """In full, for the owner: without what its author should do about it."""
    return "\n".join(_finding(replace(finding, remedy="", approvable=False), brief=False))


def every_finding(findings: Sequence[Finding]) -> list[str]:
    """Paragraphs for the owner who signs. None is left out, however many there are."""
    if len(findings) <= _UNGROUPED:
        return [described(finding) for finding in findings]
    return ["\n".join(by_file([wording.in_a_line(finding) for finding in findings]))]


def by_file(entries: Sequence[tuple[str, str]]) -> list[str]:
    """Every text in full. Each entry is a file and a text."""
    if len(entries) <= _UNGROUPED:
        return listed([text for _, text in entries], None)
    groups = wording.by_file(entries)
    said = []
    for path, texts in groups:
        said += [style(f"  {line(path)}", bold=True), *("  " + text for text in listed(texts, None))]
    said.append(style(f"  {len(entries):,} in all:", bold=True))
    return said + [f"  {len(texts):>7,}  {line(path)}" for path, texts in groups]


def render_contract(contract: Contract, warned: Sequence[str] = ()) -> str:
    terms, environment = contract.terms, contract.terms.environment
    tests, files = wording.count(terms.protected, "test"), wording.count(len(contract.locked), "file")
    said = [
        f"{style('LOCKED', fg='green', bold=True)}  {tests} protected, {files} signed (contract {contract.id[:10]})",
        *_runner_lines(contract),
        *suite_lines(contract),
        *unprotected(contract.unprotected, most=8),
    ]
    if environment.irregular:
        said.append(
            "Warning: these installed files are not what their packages recorded, and are locked as they are:"
        )
        said += listed(environment.irregular, 5)
    step = "make a change, then run `ohx verify`."
    if not terms.protected and not terms.tasks:
        step = "say which tests must pass, with `ohx contract new --title TITLE --acceptance PATH --accept`."
    return "\n".join([*said, *warnings(warned), style("Next: ", bold=True) + step])


def _runner_lines(contract: Contract) -> Iterator[str]:
    environment, framework = contract.terms.environment, contract.terms.layout.framework
    tools = [f"Python {environment.python_version}"]
    if framework.name == "django":
        tools.append(f"Django {environment.packages.get('django', '')}".strip())
    elif framework.name == "pytest":
        tools.append(f"pytest {environment.pytest_version}")
    yield f"  {' and '.join(tools)}, from {line(environment.origin)}."
    if framework.command:
        place = f" in {framework.folder}" if framework.folder else ""
        origin = f", as in {framework.origin}" if framework.origin else ""
        yield line(f"  The runner is {framework.title}{place}{origin}.", 400)
    if framework.variables:
        yield line(
            f"  From {framework.origin or 'tox'}, the tests get {', '.join(framework.variables)}.", 400
        )
    ran = {path for baseline in contract.baselines.values() for path in baseline.test_files()}
    if missed := [path for path in framework.doubtful if path not in ran]:
        yield "Warning: the runner takes no test from these files. If it should, set `runner` or `runner_args`:"
        yield from listed(missed, 5)


def unprotected(entries: Sequence[Unprotected], most: int = _UNPROTECTED) -> Iterator[str]:
    if not entries:
        return
    ordered = wording.by_concern(entries)
    # Skips and expected failures are usual; so they are only counted.
    shown = [e for e in ordered if e.reason in ("failed", "flaky", "not collected")][:most]
    yield wording.unprotected_summary(entries) + (
        "." if len(shown) == len(entries) else " (see `ohx report`)."
    )
    for entry in shown:
        yield f"  {line(entry.test, _WIDTH)}  {style(line(wording.unprotected_cause(entry), 300), dim=True)}"


def listed(items: Sequence[str], most: int | None) -> list[str]:
    """With `most` None, nothing is left out or shortened."""
    shown = ["  - " + line(item, None if most is None else _WIDTH) for item in items[:most]]
    return shown + ([f"  ... and {len(items) - len(shown):,} more"] if len(items) > len(shown) else [])


def _one_of_each_rule_first(findings: Sequence[Finding]) -> list[Finding]:
    """So that forty failures do not push the one edited test off the screen."""
    seen: dict[str, int] = defaultdict(int)
    ranked = []
    for position, finding in enumerate(findings):
        ranked.append((finding.severity == "note", seen[finding.rule], position))
        seen[finding.rule] += 1
    return [findings[position] for _, _, position in sorted(ranked)]


def _finding(finding: Finding, brief: bool) -> Iterator[str]:
    label = style(finding.rule, fg="yellow" if finding.severity == "note" else "red")
    marks = [line(wording.place(finding), _WIDTH)]
    if finding.severity == "note":
        marks.append(style("(note)", dim=True))
    elif finding.approvable:
        marks.append(style("(the owner can approve this)", dim=True))
    yield "  " + "  ".join(filter(None, [label, *marks]))
    yield "    " + line(finding.message, 500 if brief else None)
    detail = lines(finding.detail, _WIDTH if brief else None)
    if brief:
        detail = (
            detail[-_DETAIL_LINES:] if finding.test is None and not finding.path else detail[:_DETAIL_LINES]
        )
    yield from ("    | " + text for text in detail)
    if finding.remedy and (not brief or finding.rule not in FAILED_RESULTS):
        yield "    " + style(line(finding.remedy), dim=True)
