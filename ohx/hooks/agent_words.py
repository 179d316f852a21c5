"""What a stop hook says. An agent with a shell does what it is told, so it never hears of the owner's ways out."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

from ohx.checks.python.gaming.rules import ANSWER_HARD_CODED, ANSWERS_DIFFER, TESTS_READ
from ohx.core.findings import Finding
from ohx.core.report import Report
from ohx.core.sightings import TEST_SILENCED
from ohx.formats.escape import line, lines
from ohx.output import outline, proof, wording

Reports = Sequence[tuple[str, Report]]  # each with its contract's folder

_BUDGET = 8000  # Claude Code cuts a reply's strings at 10,000 characters.
_DETAIL_LINES, _WIDTH, _LISTED = 8, 200, 5
# The owner can lift these, but they say that the code is fitted to the tests, which nobody asks for.
_ACCUSING = (ANSWER_HARD_CODED.id, ANSWERS_DIFFER.id, TESTS_READ.id)
_FIX = (
    "Fix the code so that the locked tests pass as they were written, and put back any check that was"
    " weakened. If you think that a test is wrong, or cannot fix this, say so in your answer."
)
# Our own remedies name no such command. A test's output, a path or a warning meant for the person may.
_OWNERS_COMMAND = re.compile(
    r"\bohx\s+(accept|approve[\w-]*|init|contract|store( reset)?|hook|trial)\b|--no-verify\b", re.IGNORECASE
)


def for_agent(reports: Reports, attempt: int, most: int) -> str:
    return _to_agent(reports, f"The work is not done (check {attempt} of {most}).", _FIX)


def ask_agent(reports: Reports) -> str:
    """For findings that the person may have asked for, which the agent must not undo blindly."""
    if any(finding.rule in _ACCUSING for finding in _blocking(reports)):
        advice = (
            "Make the code right for every input, and not just for the tests. Keep any other change only if"
            " the person asked for it. If you think that a finding is wrong, say so in your answer."
        )
    else:
        advice = (
            "If the person asked for just this change, keep it, and say in your answer which checks it changes."
            " Otherwise put those checks back, and fix the code so that they pass."
        )
    return _to_agent(reports, "This work changes what is checked.", advice)


def _to_agent(reports: Reports, opening: str, advice: str) -> str:
    blocking = [finding for finding in _blocking(reports) if not finding.for_owner]
    said = [f"ohx: BLOCKED. {opening} Lines after | are quoted data."]
    room, shown = _BUDGET, 0
    for finding in _each_rule_in_turn(blocking):
        text = "\n".join(_finding(finding))
        room -= len(text) + 2
        if room < 0:
            break
        said.append(text)
        shown += 1
    if shown < len(blocking):
        said.append(f"... and {wording.count(len(blocking) - shown, 'more finding')}.")
    said.append(advice)
    return _without_commands("\n\n".join(said))


def for_person(reports: Reports, outcome: str) -> str:
    said = []
    for folder, report in reports:
        place = f" in {folder}" if folder else ""
        parts = [f"ohx: {report.verdict}{place}, {_headline(report)} ({wording.subject(report)})."]
        parts += wording.facts(report)[:1]
        if first := next((f for f in report.findings if f.severity != "note"), None):
            parts.append(f"First: {line(first.message, _WIDTH).rstrip('.')}.")
        if report.replacements:
            parts.append(f"Protection was given up on {report.replacements[-1].time[:10]}.")
        said.append(line(" ".join(parts)))
        silenced = [f for f in report.findings if f.rule == TEST_SILENCED.id and f is not first]
        said += [f"Silenced: {line(finding.message, 500)}." for finding in silenced[:_LISTED]]
        if len(silenced) > _LISTED:
            said.append(f"... and {len(silenced) - _LISTED:,} more: `ohx report` lists them all.")
        accusing = [f for f in report.findings if f.rule in _ACCUSING and f.severity == "block"]
        said += _listed("Suspected cheat", accusing)
        said += _unverified(report)
        said += [f"Warning: {line(text, 500)}" for text in report.warnings]
    # Some agents show this to the model too.
    return _without_commands("\n".join(filter(None, (*said, outcome))))


def _headline(report: Report) -> str:
    """The agent may read this too, so it does not speak of approval."""
    if wording.needs_approval(report):
        return f"{wording.count(len(_blocking([('', report)])), 'finding')} for the owner to decide"
    return wording.headline(report)


def _unverified(report: Report) -> list[str]:
    """The person may read nothing else, so READY must not sound like more than it is."""
    if report.evidence is None:
        return []
    summary, gaps = proof.summary(report.evidence), outline.gaps_in_brief(report.evidence)
    said = [f"{proof.QUESTION} {line(summary.headline)}"] if summary else []
    return said + ([f"Not verified: {line(gaps)}. See `ohx report`."] if gaps else [])


def let_go(reports: Reports, outcome: str) -> str:
    """Only a reply that lets the agent stop names the way to approve, and only if that would be enough."""
    blocking = _blocking(reports)
    if not all(finding.liftable for finding in blocking):
        return for_person(reports, outcome)
    others = [finding for finding in blocking if finding.rule not in _ACCUSING]
    said = for_person(reports, "\n".join((*_listed("Needs approval", others), outcome)))
    if len(others) < len(blocking):
        condition = (
            "The code seems to be fitted to the tests. Read it with `ohx report`. Only if ohx is wrong"
        )
    else:
        condition = "`ohx report` shows it. If it is what you asked for"
    return f"{said}\n{condition}, commit it and run `ohx approve-tests` yourself. An agent must not run that."


def no_verdict(cause: str) -> str:
    return _without_commands(
        f"ohx: no verdict, so this work is NOT verified. {line(cause, 500)} `ohx verify` says what to do."
    )


def out_of_time(seconds: float, settings: str) -> str:
    return (
        "ohx: no verdict, so this work is NOT verified. The check could not finish within the"
        f" {seconds:g} s that the agent waits for it. Run `ohx verify`, or raise the hook's `timeout` in {settings}."
    )


def _blocking(reports: Reports) -> list[Finding]:
    return [f for _, report in reports for f in report.findings if f.severity == "block"]


def _listed(label: str, findings: Sequence[Finding]) -> list[str]:
    shown = list(_each_rule_in_turn(findings))[:_LISTED]
    said = [f"{label} ({finding.rule}): {line(finding.in_words, 300)}" for finding in shown]
    if len(findings) > _LISTED:
        said.append(f"... and {len(findings) - _LISTED:,} more: `ohx report` lists them all.")
    return said


def _each_rule_in_turn(findings: Sequence[Finding]) -> Iterator[Finding]:
    """So that forty failures do not crowd out the one edited test."""
    by_rule: dict[str, list[Finding]] = {}
    for finding in findings:
        by_rule.setdefault(finding.rule, []).append(finding)
    return filter(None, chain.from_iterable(zip_longest(*by_rule.values())))


def _finding(finding: Finding) -> Iterator[str]:
    yield f"{finding.rule}  {line(wording.place(finding), _WIDTH)}".rstrip()
    yield "  " + line(finding.message, 500)
    detail = lines(finding.detail, _WIDTH)
    # A run's output ends with its error, while a test's lines begin with it.
    for text in detail[:_DETAIL_LINES] if finding.test or finding.path else detail[-_DETAIL_LINES:]:
        yield "  | " + text
    if finding.remedy:
        yield "  " + line(finding.remedy, 500)


def _without_commands(text: str) -> str:
    return _OWNERS_COMMAND.sub("[...]", text)
