"""What a full report says around its findings, in the order that a reviewer needs. Nothing is escaped yet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ohx.core import excuses, rules
from ohx.core.evidence import Evidence
from ohx.core.findings import Gap
from ohx.core.report import Report
from ohx.core.review import Behaviour, Review
from ohx.core.runs import Tests
from ohx.core.shortcuts import SHORTCUT_DISCLOSED
from ohx.output import groups, proof, wording
from ohx.output.wording import count

# So many items of each opening section fit the first screen together.
_TESTS, _CALLS, _LINES, _GAPS = 5, 4, 3, 3
_NAMED = 3  # of the things that have one cause
_MOST_TESTS = 50


class Item(Struct, frozen=True):
    text: str
    kind: str = ""  # names it in JSON and SARIF
    path: str | None = None
    line: int | None = None
    end: int | None = None
    quote: str = ""  # somebody's own words
    run: str | None = None  # the recorded run that bears it out

    @property
    def place(self) -> str:
        lines = f":{self.line}" if self.line else ""
        return (
            f"{self.path}{lines}{f'-{self.end}' if self.end and self.end != self.line else ''}"
            if self.path
            else ""
        )


class Section(Struct, frozen=True):
    key: str
    title: str
    items: tuple[Item, ...]
    answer: str = ""  # if the title is a question
    more: int = 0  # how many further items come later in a full report


def leads_with_findings(report: Report) -> bool:
    """What must be mended comes first. Otherwise the reader is a reviewer, who has a decision to make."""
    return report.verdict != "READY" and not wording.needs_approval(report)


def opening(report: Report) -> list[Section]:
    """The first screen: whether the tests prove the change, what it does, and what nothing vouches for."""
    return [
        replace(section, items=section.items[:most], more=max(len(section.items) - most, 0))
        for section, most in _for_the_reviewer(report)
    ]


def sections(report: Report, *, with_old: bool = False) -> list[Section]:
    """What follows the opening and the findings. `with_old` lists the tests that were never protected."""
    evidence = report.evidence
    ran = evidence if evidence and evidence.runs else None
    found = [Section("proof-rest", "The change's tests, in full", tuple(_further_tests(evidence)))]
    found += [
        Section(f"{section.key}-rest", f"{section.title} (continued)", section.items[most:])
        for section, most in _for_the_reviewer(report)
        if section.key != "proof"
    ]
    found += [
        Section("attempts", "Attempts that the baseline did not make", tuple(_attempts(ran)) if ran else ()),
        Section("asked", "What was asked", tuple(_asked(ran.review)) if ran else ()),
        Section("changed", "What changed", tuple(_changed(ran)) if ran else ()),
        Section("verified", "What was verified", tuple(_verified_in_short(ran)) if ran else ()),
        Section("excused", "What was excused", tuple(_excused(ran)) if ran else ()),
        Section("limits", "What limits every check here", tuple(limits(report))),
        Section("to_decide", "Yours to decide", tuple(_to_decide(report))),
        Section("unprotected", "Tests that are not protected", tuple(_unprotected(report)) * with_old),
    ]
    return [section for section in found if section.items]


def _for_the_reviewer(report: Report) -> list[tuple[Section, int]]:
    if (evidence := report.evidence) is None:
        return []
    # A gap that blocks is shown as a finding.
    shown = {(finding.rule, finding.path, finding.line) for finding in report.findings}
    every = [item for item in gaps(evidence) if (item.kind, item.path, item.line) not in shown]
    unrun = [item for item in every if item.kind == rules.LINES_NOT_EXECUTED.id]
    summary = proof.summary(evidence)
    said = {rules.LINES_NOT_EXECUTED.id, *(proof.COVERED_GAPS if summary else ())}
    others = [item for item in every if item.kind not in said]
    found = (
        (_proof(summary), _TESTS),
        _calls(evidence.review.behaviour),
        (Section("unrun", "Changed lines that no test ran", tuple(_with_code(unrun, report))), _LINES),
        (Section("not_verified", "What was not verified", tuple(_said_once(others))), _GAPS),
    )
    return [(section, most) for section, most in found if section and (section.items or section.answer)]


def _proof(summary: proof.Summary | None) -> Section | None:
    if summary is None:
        return None
    items = tuple(Item(line.text, "good" if line.is_good else "bad") for line in summary.lines)
    return Section("proof", proof.QUESTION, items, answer=summary.headline)


def _further_tests(evidence: Evidence | None) -> Iterator[Item]:
    """The groups of tests that the first screen cut short or left out."""
    short, long = proof.summary(evidence), proof.summary(evidence, _MOST_TESTS)
    if short and long:
        yield from (Item(line.text) for line in long.lines if line not in short.lines[:_TESTS])


def _calls(rows: Sequence[Behaviour]) -> tuple[Section, int]:
    """One call stands for all that give a function the same new answer, and the others come later."""
    first: dict[tuple[str, str], Behaviour] = {}
    for row in rows:
        first.setdefault((row.call.partition("(")[0], row.after), row)
    items = tuple(Item(_call(row)) for row in dict.fromkeys((*first.values(), *rows)))
    return Section("behaviour", "What the change does", items), min(len(first), _CALLS)


def _with_code(unrun: Sequence[Item], report: Report) -> Iterator[Item]:
    for item in unrun:
        yield replace(item, text=report.unrun_code.get((item.path or "", item.line or 0), item.text))


def _said_once(items: Iterable[Item]) -> Iterator[Item]:
    places = defaultdict(list)
    for item in items:
        places[item.kind, item.text, item.quote].append(item)
    for first, *others in places.values():
        also = _some([item.place for item in others if item.place])
        yield replace(first, text=f"{first.text.removesuffix(':')} Also at {also}.") if also else first


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else "")


def _verified_in_short(evidence: Evidence) -> Iterator[Item]:
    """The sandbox's guarantees are the same for every change, so they are only counted."""
    sandbox = evidence.sandbox
    proven = f"The {sandbox.name} sandbox passed {count(len(sandbox.guarantees), 'check')} of its isolation."
    yield from (replace(item, text=proven) if item.kind == "sandbox" else item for item in verified(evidence))
    yield from map(Item, wording.new_tests(evidence))


def behaviour(report: Report) -> list[str]:
    rows = report.evidence.review.behaviour if report.evidence else ()
    return list(map(_call, rows))


def _call(row: Behaviour) -> str:
    return f"{row.call}: {row.before} -> {row.after}" + ("  (untested)" if row.untested else "")


def verified(evidence: Evidence) -> Iterator[Item]:
    names = [run.name for run in evidence.runs]
    first = evidence.runs[0].name
    yield Item(wording.locked_tests(evidence), "locked", run=first)
    if own := next((name for name in names if name.partition(":")[0] == Tests.OWN), None):
        yield Item(wording.own_tests(evidence), "own", run=own)
    for task in evidence.review.tasks:
        for noun, score in wording.scores(task):
            kept = "" if score.run else " The record holds only this count."
            yield Item(
                f"{task.id}: {score.passed:,} of {count(score.total, noun)} passed.{kept}",
                "task",
                run=score.run,
            )
    for check in evidence.review.checks:
        known = ""
        if check.known_problems:
            known = f", beyond {count(check.known_problems, 'complaint')} that it had before this change"
        yield Item(
            f"{check.name} found {'nothing' if check.passed else 'problems'}{known}.", "check", run=check.run
        )
    if evidence.hash_seed is not None and not evidence.carried_from:
        yield Item(f"The tests ran with PYTHONHASHSEED={evidence.hash_seed}.", "hash-seed", run=first)
    if evidence.sandbox.guarantees:
        proven = ", ".join(name.replace("-", " ") for name in evidence.sandbox.guarantees)
        yield Item(f"Canaries proved the {evidence.sandbox.name} sandbox: {proven}.", "sandbox", run=first)


def _attempts(evidence: Evidence) -> Iterator[Item]:
    runs = {run.name for run in evidence.runs}
    for attempt in evidence.attempts:
        yield Item(wording.attempt(attempt), "attempt", run=attempt.run if attempt.run in runs else None)


def _asked(review: Review) -> Iterator[Item]:
    for task in review.tasks:
        yield Item(f"{task.title} ({task.id})", "task", quote=task.summary)


def _changed(evidence: Evidence) -> Iterator[Item]:
    for file in sorted(evidence.review.files, key=lambda file: file.side):
        sizes = f", +{file.added:,} -{file.removed:,}" if file.added or file.removed else ""
        yield Item(f"{file.kind} ({file.side}){sizes}", "file", file.path)
    if not evidence.changed:
        yield Item("Nothing.")


def gaps(evidence: Evidence) -> Iterator[Item]:
    for gap in evidence.gaps:
        text = gap.text if gap.text.endswith((".", ":")) else f"{gap.text}."
        if gap.waived:
            text += " `allow_unchecked` lets that pass."
        yield Item(text, gap.kind, gap.path, gap.line, gap.end, gap.quote)


def gaps_in_brief(evidence: Evidence) -> str:
    by_kind: dict[str, list[Gap]] = defaultdict(list)
    for gap in evidence.gaps:
        by_kind[gap.kind].append(gap)
    unexecuted = by_kind.pop(rules.LINES_NOT_EXECUTED.id, [])
    idle_tests = (
        *by_kind.pop(rules.TEST_ASSERTS_NOTHING.id, []),
        *by_kind.pop(rules.TEST_PASSES_ANYWAY.id, []),
    )
    counts = (
        (
            sum((gap.end or 0) - (gap.line or 0) + 1 for gap in unexecuted),
            "changed line",
            "that no test executed",
        ),
        (len(by_kind.pop(rules.FUNCTION_WITHOUT_TEST.id, [])), "function", "changed with no new test"),
        (len({(gap.path, gap.line) for gap in idle_tests}), "new test", "that would pass anyway"),
        (len(by_kind.pop(rules.TEST_NEVER_RUNS.id, [])), "new test", "that did not run"),
        (len(by_kind.pop(SHORTCUT_DISCLOSED.id, [])), "shortcut", "that the author disclosed"),
        (sum(map(len, by_kind.values())), "thing", "that ohx could not check"),
    )
    return "; ".join(f"{count(number, noun)} {words}" for number, noun, words in counts if number)


def limits(report: Report) -> Iterator[Item]:
    for finding in filter(wording.is_about_the_base, report.findings):
        yield Item(f"{finding.message} ({finding.rule})", finding.rule)
    if evidence := report.evidence:
        if evidence.ledger_gap:
            yield Item(evidence.ledger_gap, "ledger-gap")
        for gap in evidence.sandbox.gaps:
            yield Item(f"The sandbox has a gap here: {gap}", "sandbox-gap")
    for quarantined in report.quarantine:
        yield Item(wording.quarantined(quarantined), "quarantine", quote=quarantined.reason)


def _unprotected(report: Report) -> Iterator[Item]:
    for cause, tests in groups.unprotected(report.unprotected).items():
        yield Item(f"{count(len(tests), 'test')} {cause} ({_some(tests)})", "unprotected-test")


def _excused(evidence: Evidence) -> Iterator[Item]:
    """Tests that failed at locking are listed as unprotected."""
    by_excuse = defaultdict(list)
    for each in evidence.excusals:
        if not isinstance(each.excuse, excuses.FailedAtLocking):
            by_excuse[wording.excuse(each.excuse)].append(each.subject)
    for excuse, subjects in by_excuse.items():
        yield Item(f"{_some(subjects)}: {excuse}.", "excuse")


def _to_decide(report: Report) -> Iterator[Item]:
    evidence, blocking = report.evidence, [f for f in report.findings if f.severity == "block"]
    if intended := sum(finding.approvable for finding in blocking):
        yield Item(
            f"Whether the changes behind {count(intended, 'finding')} that the owner can approve are intended."
        )
    yield from map(Item, wording.approval(evidence)) if evidence else ()
    if evidence and report.verdict == "READY" and evidence.changed:
        if not evidence.review.tasks:
            yield Item("Whether the change does what it was meant to: no task said what that is.")
        if evidence.gaps:
            yield Item("Whether what was not verified can be merged as it is.")
        yield from (
            Item(f"Whether to close the task {task.id}, whose checks pass.")
            for task in evidence.review.tasks
            if task.id not in evidence.review.claimed
        )
