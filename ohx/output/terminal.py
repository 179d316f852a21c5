"""The report for a terminal."""

from collections.abc import Iterator, Sequence

from click import style
from msgspec.structs import replace

from ohx.core.contract import Contract, Unprotected
from ohx.core.findings import Finding
from ohx.core.report import Report
from ohx.core.results import Session
from ohx.core.rules import FAILED_RESULTS
from ohx.formats.escape import line, lines
from ohx.output import groups, outline, wording
from ohx.output.suites import has_pytest, suite_lines
from ohx.output.wrapping import terminal_width, wrapped

COLOURS = {"READY": "green", "BLOCKED": "red", "STALE": "yellow", "INVALID": "magenta"}
# A brief report fits one screen.
_FINDINGS, _DETAIL_LINES, _ALIKE, _LIMITS, _WIDTH = 4, 4, 2, 4, 200
_UNGROUPED = 20  # A longer list is grouped by file.


def render(report: Report, *, brief: bool, advise: bool = True) -> str:
    """Without `advise` the report is not of this store's contract, so it names no command that reads that."""
    verdict = style(report.verdict, fg=COLOURS[report.verdict], bold=True)
    head = [f"{verdict}  {wording.headline(report)} ({wording.subject(report)})"]
    head += ["  " + line(fact) for fact in wording.facts(report)]
    rest = f"in {wording.command('report', report)}" if brief else "below"
    opening = [list(_section(section, rest)) for section in outline.opening(report)]
    findings = _findings(report, brief)
    parts = [head, warnings(report.warnings), _attempts(report) if brief else []]
    if outline.leads_with_findings(report):
        parts += findings if brief else findings + opening
    else:
        if opening and findings:
            findings[0].insert(0, style("Findings", bold=True))
        parts += opening + findings
    if not brief:
        parts += [list(_section(each, runs=advise)) for each in outline.sections(report, with_old=advise)]
    parts.append(list(_closing(report, brief, advise)))
    return wrapped("\n\n".join("\n".join(part) for part in parts if part), terminal_width())


def render_run(run: Session, output: str) -> str:
    said = [f"{result.outcome:<8} {line(result.id)}" for result in (*run.collection, *run.results)]
    said += [wording.outcomes(run.results), *("| " + text for text in lines(output))]
    if note := wording.control(run):
        said.append(wrapped(note, terminal_width()))
    return "\n".join(said)


def _section(section: outline.Section, rest: str = "", runs: bool = False) -> Iterator[str]:
    yield f"{style(section.title, bold=True)} {line(section.answer)}".rstrip()
    for item in section.items:
        run = style(f"  [--run {line(item.run)}]", dim=True) if item.run and runs else ""
        yield "  " + "  ".join(filter(None, (line(item.place), line(item.text, 5000)))) + run
        yield from ("    | " + text for text in lines(item.quote))
    if section.more:
        yield style(f"  ... and {section.more:,} more {line(rest)}", dim=True)


def _findings(report: Report, brief: bool) -> list[list[str]]:
    every = groups.findings(report.findings)
    shown, parts = every[:_FINDINGS] if brief else every, []
    for group in shown:
        parts.append(list(_finding(group.first, brief)))
        if group.others:
            named = listed(group.named(), _ALIKE if brief else None)
            parts[-1] += [f"    {group.more}:", *("  " + text for text in named)]
    if hidden := sum(1 + len(group.others) for group in every[len(shown) :]):
        full = line(wording.command("report", report))
        parts.append([f"  ... and {wording.count(hidden, 'more finding')}: {full} lists them all."])
    return parts


def _attempts(report: Report) -> list[str]:
    attempts = report.evidence.attempts if report.evidence else ()
    if not attempts:
        return []
    said = ["  Attempts that the baseline did not make:"]
    said += ["    " + line(wording.attempt(attempt), _WIDTH) for attempt in attempts[:_FINDINGS]]
    if len(attempts) > _FINDINGS:
        said.append(f"    ... and {len(attempts) - _FINDINGS:,} more")
    return said


def _closing(report: Report, brief: bool, advise: bool) -> Iterator[str]:
    if brief:
        limits = [line(item.text, 300) for item in outline.limits(report)]
        yield from limits[:_LIMITS]
        if len(limits) > _LIMITS:
            yield f"  ... and {len(limits) - _LIMITS:,} more in {line(wording.command('report', report))}"
    if old := wording.inherited(report):
        yield line(old) + " See `ohx log`." * (advise and not report.base)
    if hint := wording.explain(report):
        yield style(line(hint), dim=True)
    if advise and (step := wording.next_step(report)):
        yield style("Next: ", bold=True) + line(step)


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


def render_contract(contract: Contract, warned: Sequence[str] = (), remedy: str = "") -> str:
    """`remedy` is what must be done before the contract gives any verdict."""
    terms, environment = contract.terms, contract.terms.environment
    tests, files = wording.count(terms.protected, "test"), wording.count(len(contract.locked), "file")
    said = [
        f"{style('LOCKED', fg='green', bold=True)}  {tests} protected, {files} signed (contract {contract.id[:10]})",
        *(_runner_lines(contract) if has_pytest(contract) else ()),
        *suite_lines(contract),
        *unprotected(contract.unprotected, most=8),
    ]
    if environment.irregular and has_pytest(contract):
        said.append(
            "Warning: these installed files are not what their packages recorded, and are locked as they are:"
        )
        said += listed(environment.irregular, 5)
    step = "make a change, then run `ohx verify`."
    if not terms.protected and not terms.tasks:
        step = "say which tests must pass, with `ohx contract new --title TITLE --acceptance PATH --accept`."
    said += [*warnings(warned), style("Next: ", bold=True) + (remedy or step)]
    return wrapped("\n".join(said), terminal_width())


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


def unprotected(entries: Sequence[Unprotected], most: int) -> Iterator[str]:
    if not entries:
        return
    # Skips and expected failures are usual; so they are only counted.
    grave = [entry for entry in entries if entry.reason in ("failed", "flaky", "not collected")]
    shown = list(groups.unprotected(grave).items())[:most]
    yield wording.unprotected_summary(entries) + ("." if len(shown) == len(entries) else " (see `ohx log`).")
    for cause, (first, *others) in shown:
        more = f" and {len(others):,} more" if others else ""
        yield f"  {line(first, _WIDTH)}{more}  {style(line(cause, 300), dim=True)}"


def every_unprotected(entries: Sequence[Unprotected]) -> Iterator[str]:
    if entries:
        yield wording.unprotected_summary(entries) + "."
    for cause, tests in groups.unprotected(entries).items():
        yield f"  {line(cause, 300)}"
        yield from ("  " + text for text in listed(tests, None))


def listed(items: Sequence[str], most: int | None) -> list[str]:
    """With `most` None, nothing is left out or shortened."""
    shown = ["  - " + line(item, None if most is None else _WIDTH) for item in items[:most]]
    return shown + ([f"  ... and {len(items) - len(shown):,} more"] if len(items) > len(shown) else [])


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
