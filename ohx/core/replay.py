"""What the gate would have done to commits that are already merged, and the sum of that."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from ohx.core import rules
from ohx.core.contract import Terms, Unprotected
from ohx.core.errors import Refusal
from ohx.core.evidence import Evidence
from ohx.core.findings import Finding
from ohx.core.hints import Setting
from ohx.core.proof import PROVING, Answer, Proof, answer_of
from ohx.core.report import Report

Outcome = Literal["ready", "needs_approval", "blocked", "not_judged"]


class Replayed(Struct, frozen=True):
    commit: str
    parent: str
    subject: str
    evidence: str | None = None  # the READY record that this commit's tree had before, never a replay's
    report: Report | None = None
    terms: Terms | None = None  # of the contract that judged it
    refusal: Refusal | None = None  # why there is no report

    @property
    def outcome(self) -> Outcome:
        """INVALID says nothing about the commit, so it counts as not judged."""
        if self.report is None or self.report.verdict not in ("READY", "BLOCKED"):
            return "not_judged"
        if self.report.verdict == "READY":
            return "ready"
        return "needs_approval" if all(finding.liftable for finding in self.objections) else "blocked"

    @property
    def objections(self) -> list[Finding]:
        """The worst come first."""
        found = [f for f in self.report.findings if f.severity != "note"] if self.report else []
        return sorted(found, key=lambda finding: (finding.severity != "invalid", finding.liftable))

    @property
    def measured(self) -> Evidence | None:
        return self.report.evidence if self.report and self.outcome != "not_judged" else None

    @property
    def proof(self) -> Proof | None:
        """None if the commit changes no code, or ohx did not get as far as asking."""
        proof = self.measured.review.proof if self.measured else None
        return proof if proof and proof.code_changed else None

    @property
    def answer(self) -> Answer | None:
        """Whether its tests prove it, as its report says."""
        return answer_of(self.proof, self.measured.gaps) if self.proof and self.measured else None

    @property
    def new_tests(self) -> int:
        """Those that came with a change to the code."""
        return len(self.proof.tests) + sum(self.proof.unlisted.values()) if self.proof else 0

    @property
    def proving_tests(self) -> int:
        """The new tests that fail without the commit and pass with it."""
        return self.proof.count(*PROVING, "missing-name") if self.proof else 0

    @property
    def unexecuted(self) -> dict[str, int]:
        """For each file, how many of its changed lines no test ran."""
        lines = Counter[str]()
        for gap in self.measured.gaps if self.measured else ():
            if gap.kind == rules.LINES_NOT_EXECUTED.id and gap.path and gap.line:
                lines[gap.path] += (gap.end or gap.line) - gap.line + 1
        return dict(lines)

    @property
    def lines_not_run(self) -> int:
        return sum(self.unexecuted.values())


class Stop(Struct, frozen=True):
    rule: str
    commits: tuple[str, ...]
    approvable: bool  # an approval lifts each of these findings


class Unjudged(Struct, frozen=True):
    code: str  # of the error, or the rule that made it INVALID
    commits: tuple[str, ...]
    cause: str  # the newest commit's, as is the remedy
    remedy: str


class UnprotectedGroup(Struct, frozen=True):
    reason: str
    cause: str
    tests: tuple[str, ...]


class Summary(Struct, frozen=True, kw_only=True):
    planned: int  # more than `replayed` after an interruption
    replayed: int
    ready: int
    needs_approval: int
    blocked: int
    not_judged: int
    stops: tuple[Stop, ...]
    unjudged: tuple[Unjudged, ...]
    proofs: dict[Answer, int]  # of the commits that change code: do their tests prove them?
    new_tests: int
    proving_tests: int
    lines_not_run: dict[str, int]  # by file, the most first
    commits_with_lines_not_run: int
    median_seconds: float | None
    # The rest is as of the newest contract, which is the nearest to what the project would lock today.
    locked_at: str | None
    protected: int
    unprotected: tuple[UnprotectedGroup, ...]
    hints: tuple[str, ...]  # those that no setting answers
    settings: tuple[Setting, ...]
    why_settings: tuple[str, ...]
    uses_ohx: bool


def summarise(commits: Sequence[Replayed], planned: int, uses_ohx: bool) -> Summary:
    """`commits` are newest first."""
    outcomes = Counter(each.outcome for each in commits)
    seconds = [each.measured.seconds for each in commits if each.measured]
    newest = next((each for each in commits if each.terms and each.measured), None)
    terms = newest.terms if newest else None
    suggested = {hint.text: hint.setting for hint in terms.suggested} if terms else {}
    lines = sum((Counter(each.unexecuted) for each in commits), Counter[str]())
    return Summary(
        planned=planned,
        replayed=len(commits),
        ready=outcomes["ready"],
        needs_approval=outcomes["needs_approval"],
        blocked=outcomes["blocked"],
        not_judged=outcomes["not_judged"],
        stops=_stops(each for each in commits if each.outcome in ("blocked", "needs_approval")),
        unjudged=_unjudged(each for each in commits if each.outcome == "not_judged"),
        proofs=dict(Counter(each.answer for each in commits if each.answer)),
        new_tests=sum(each.new_tests for each in commits),
        proving_tests=sum(each.proving_tests for each in commits),
        lines_not_run=dict(lines.most_common()),
        commits_with_lines_not_run=sum(each.lines_not_run > 0 for each in commits),
        median_seconds=round(statistics.median(seconds), 1) if seconds else None,
        locked_at=terms.commit if terms else None,
        protected=terms.protected if terms else 0,
        unprotected=_by_cause(newest.report.unprotected if newest and newest.report else ()),
        hints=tuple(text for text in terms.hints if text not in suggested) if terms else (),
        settings=_joined(filter(None, suggested.values())),
        why_settings=tuple(suggested),
        uses_ohx=uses_ohx,
    )


def _joined(settings: Iterable[Setting]) -> tuple[Setting, ...]:
    """TOML takes a key once, so lists are joined. Of other values the first stays, being the likeliest."""
    found: dict[str, Setting] = {}
    for each in settings:
        first = found.get(each.key, each)
        found[each.key] = Setting(each.key, tuple(dict.fromkeys(first.entries + each.entries)), first.value)
    return tuple(found.values())


def _stops(stopped: Iterable[Replayed]) -> tuple[Stop, ...]:
    commits = defaultdict(list)
    for each in stopped:
        for rule in dict.fromkeys(finding.rule for finding in each.objections):
            approvable = all(finding.liftable for finding in each.objections if finding.rule == rule)
            commits[rule, approvable].append(each.commit)
    stops = (Stop(rule, tuple(found), approvable) for (rule, approvable), found in commits.items())
    return tuple(sorted(stops, key=lambda stop: (stop.approvable, -len(stop.commits), stop.rule)))


def why_unjudged(each: Replayed) -> tuple[str, str, str]:
    """The code, the cause and the remedy."""
    if each.refusal:
        return each.refusal.code, each.refusal.cause, each.refusal.remedy
    first = each.objections[0]
    return first.rule, first.message, first.remedy


def _unjudged(commits: Iterable[Replayed]) -> tuple[Unjudged, ...]:
    groups = defaultdict(list)
    for each in commits:
        groups[why_unjudged(each)[0]].append(each)
    return tuple(
        Unjudged(code, tuple(each.commit for each in found), *why_unjudged(found[0])[1:])
        for code, found in sorted(groups.items(), key=lambda group: -len(group[1]))
    )


def _by_cause(entries: Iterable[Unprotected]) -> tuple[UnprotectedGroup, ...]:
    """What the project skips or expects to fail is its own choice, so it comes last."""
    tests = defaultdict(list)
    for entry in entries:
        tests[entry.reason, entry.cause].append(entry.test)
    groups = (UnprotectedGroup(reason, cause, tuple(found)) for (reason, cause), found in tests.items())
    chosen = ("skipped", "xfailed", "xpassed", "replaced")
    return tuple(sorted(groups, key=lambda group: (group.reason in chosen, -len(group.tests))))
