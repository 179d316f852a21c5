"""What a full report says around its findings, in the order that a reviewer needs. Nothing is escaped yet."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from ohx.core import excuses, rules
from ohx.core.evidence import Evidence
from ohx.core.findings import Gap
from ohx.core.report import Report
from ohx.core.review import Review
from ohx.core.runs import Tests
from ohx.core.shortcuts import SHORTCUT_DISCLOSED
from ohx.output import wording
from ohx.output.wording import count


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


def sections(report: Report) -> list[Section]:
    evidence = report.evidence
    ran = evidence if evidence and evidence.runs else None
    found = [
        Section("attempts", "Attempts that the baseline did not make", tuple(_attempts(ran)) if ran else ()),
        Section("asked", "What was asked", tuple(_asked(evidence.review)) if evidence and ran else ()),
        Section("changed", "What changed since locking", tuple(_changed(ran)) if ran else ()),
        Section("behaviour", "What the change does", tuple(map(Item, behaviour(report)))),
        Section("verified", "What was verified", tuple(verified(ran)) if ran else ()),
        Section("excused", "What was excused", tuple(_excused(ran)) if ran else ()),
        Section("not_verified", "What was not verified", tuple(_not_verified(report))),
        Section("to_decide", "Yours to decide", tuple(_to_decide(report))),
    ]
    return [section for section in found if section.items]


def behaviour(report: Report) -> list[str]:
    rows = report.evidence.review.behaviour if report.evidence else ()
    return [f"{row.call}: {row.before} -> {row.after}" for row in rows]


def verified(evidence: Evidence) -> Iterator[Item]:
    tally, names = evidence.tally, [run.name for run in evidence.runs]
    first = evidence.runs[0].name
    yield Item(wording.locked_tests(evidence), "locked", run=first)
    if own := next((name for name in names if name.partition(":")[0] == Tests.OWN), None):
        yield Item(
            f"{tally.own_passed:,} of {count(tally.own, 'test')} passed as the change has them.",
            "own",
            run=own,
        )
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
            known = f", beyond {count(check.known_problems, 'complaint')} that it had at locking"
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
    if not review.tasks:
        yield Item("No task is open, so only that nothing regresses.")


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
        (len(by_kind.pop(SHORTCUT_DISCLOSED.id, [])), "shortcut", "that the author disclosed"),
        (sum(map(len, by_kind.values())), "thing", "that ohx could not check"),
    )
    return "; ".join(f"{count(number, noun)} {words}" for number, noun, words in counts if number)


def _not_verified(report: Report) -> Iterator[Item]:
    if evidence := report.evidence:
        yield from gaps(evidence)
        if evidence.ledger_gap:
            yield Item(evidence.ledger_gap, "ledger-gap")
        for gap in evidence.sandbox.gaps:
            yield Item(f"The sandbox has a gap here: {gap}", "sandbox-gap")
    for quarantined in report.quarantine:
        yield Item(wording.quarantined(quarantined), "quarantine", quote=quarantined.reason)
    if report.unprotected:
        yield Item(wording.unprotected_summary(report.unprotected) + ".", "unprotected")
    for entry in wording.by_concern(report.unprotected):
        yield Item(wording.unprotected_cause(entry), "unprotected-test", entry.test)


def _excused(evidence: Evidence) -> Iterator[Item]:
    """Tests that failed at locking are listed as unprotected."""
    for each in evidence.excusals:
        if not isinstance(each.excuse, excuses.FailedAtLocking):
            yield Item(f"{each.subject}: {wording.excuse(each.excuse)}.", "excuse")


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
    if evidence and evidence.tally.unlocked:
        yield Item(f"Not locked yet: {count(evidence.tally.unlocked, 'test')} added since locking.")
    for replaced in report.replacements:
        yield Item(
            f"Protection was given up on {replaced.time[:10]} by {replaced.actor}:",
            quote="\n".join(replaced.lost),
        )
