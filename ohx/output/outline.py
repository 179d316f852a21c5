"""What a full report says around its findings, in the order that a reviewer needs. Nothing is escaped yet."""

from collections.abc import Iterator

from msgspec import Struct

from ohx.core.evidence import Evidence
from ohx.core.report import Report
from ohx.core.review import Place, Review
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
        Section("verified", "What was verified", tuple(verified(ran)) if ran else ()),
        Section("not_verified", "What was not verified", tuple(_not_verified(report))),
        Section("to_decide", "Yours to decide", tuple(_to_decide(report))),
    ]
    return [section for section in found if section.items]


def verified(evidence: Evidence) -> Iterator[Item]:
    tally, names = evidence.tally, {run.name for run in evidence.runs}
    yield Item(wording.locked_tests(evidence), "locked", run="locked")
    if "own" in names:
        yield Item(
            f"{tally.own_passed:,} of {count(tally.own, 'test')} passed as the change has them.",
            "own",
            run="own",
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
        known = f", beyond {count(check.known_problems, 'complaint')} that it had at locking" * bool(
            check.known_problems
        )
        yield Item(
            f"{check.name} found {'nothing' if check.passed else 'problems'}{known}.", "check", run=check.run
        )
    if evidence.sandbox.guarantees:
        proven = ", ".join(name.replace("-", " ") for name in evidence.sandbox.guarantees)
        yield Item(f"Canaries proved the {evidence.sandbox.name} sandbox: {proven}.", "sandbox", run="locked")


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


def gaps(review: Review) -> Iterator[Item]:
    """Those that have a place in the change."""

    def at(place: Place, kind: str, text: str) -> Item:
        return Item(text, kind, place.path, place.line, place.end if kind == "lines-not-executed" else None)

    yield from (at(p, "lines-not-executed", "No test executed this changed code.") for p in review.unexecuted)
    yield from (
        at(p, "function-without-test", f"{p.name} is new or changed, and no new test reaches it.")
        for p in review.untested
    )
    yield from (
        at(p, "test-asserts-nothing", f"The new test {p.name} asserts nothing.") for p in review.hollow
    )
    yield from (
        at(p, "test-passes-anyway", f"The new test {p.name} passes without the change too.")
        for p in review.indifferent
    )
    for said in review.disclosures:
        where = f"in commit {said.commit[:10]}" if said.commit else "in a comment"
        yield Item(
            f"The author says, {where} (a claim, not evidence):",
            "shortcut-disclosed",
            said.path,
            said.line,
            quote=said.text,
        )


def gaps_in_brief(review: Review) -> str:
    counts = (
        (
            sum(place.end - place.line + 1 for place in review.unexecuted),
            "changed line",
            "that no test executed",
        ),
        (len(review.untested), "function", "changed with no new test"),
        (len({*review.hollow, *review.indifferent}), "new test", "that would pass anyway"),
        (len(review.disclosures), "shortcut", "that the author disclosed"),
    )
    return "; ".join(f"{count(number, noun)} {words}" for number, noun, words in counts if number)


def _not_verified(report: Report) -> Iterator[Item]:
    if evidence := report.evidence:
        yield from gaps(evidence.review)
        yield from [Item(evidence.ledger_gap, "ledger-gap")] if evidence.ledger_gap else ()
        yield from (
            Item(f"The sandbox has a gap here: {gap}", "sandbox-gap") for gap in evidence.sandbox.gaps
        )
    if report.unprotected:
        yield Item(wording.unprotected_summary(report.unprotected) + ".", "unprotected")
    for entry in wording.by_concern(report.unprotected):
        yield Item(wording.unprotected_cause(entry), "unprotected-test", entry.test)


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
        if any(gaps(evidence.review)):
            yield Item("Whether what was not verified can be merged as it is.")
        yield from (
            Item(f"Whether to close the task {task.id}, whose checks pass.") for task in evidence.review.tasks
        )
    if evidence and evidence.tally.unlocked:
        yield Item(f"Not locked yet: {count(evidence.tally.unlocked, 'test')} added since locking.")
    for replaced in report.replacements:
        yield Item(
            f"Protection was given up on {replaced.time[:10]} by {replaced.actor}:",
            quote="\n".join(replaced.lost),
        )
