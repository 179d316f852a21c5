"""The sentences that every view shares. They are not yet escaped."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ohx.core import excuses, rules
from ohx.core.contract import Unprotected
from ohx.core.evidence import Evidence
from ohx.core.findings import Finding
from ohx.core.ledger import Attempt
from ohx.core.report import Report
from ohx.core.results import Result, Session
from ohx.core.review import Score, TaskResult
from ohx.core.rules import ABOUT_THE_BASE
from ohx.core.settings import Quarantine

_UNPROTECTED = {
    "failed": "failing",
    "not collected": "not collected",
    "flaky": "flaky",
    "xfailed": "expected to fail",
    "xpassed": "allowed to fail",
    "skipped": "skipped",
    "replaced": "replaced by a task",
}
_NAMED_FUNCTIONS = 3


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def subject(report: Report) -> str:
    return f"commit {report.commit[:10]}" if report.commit else f"uncommitted tree {report.tree[:10]}"


def headline(report: Report) -> str:
    if report.verdict == "STALE":
        return "no evidence for this tree"
    if report.verdict == "INVALID" or report.evidence is None:
        return "the evidence cannot be trusted"
    if report.verdict == "READY":
        denied = sum(each.outcome == "denied" for each in report.evidence.attempts)
        tasks = report.evidence.review.tasks
        said = "its findings were approved" if report.evidence.approval else "nothing regressed"
        return (
            said
            + (f", and the checks of {count(len(tasks), 'task')} pass" if tasks else "")
            + (f", but with {count(denied, 'denied attempt')}" if denied else "")
        )
    blocking = [finding for finding in report.findings if finding.severity == "block"]
    if needs_approval(report):
        return f"needs approval for {count(len(blocking), 'finding')}"
    if any(finding.rule == rules.MORE_FINDINGS.id for finding in blocking):
        return f"more than {count(len(blocking) - 1, 'blocking finding')}"
    return count(len(blocking), "blocking finding")


def needs_approval(report: Report) -> bool:
    """Whether the owner's word is all that the change lacks."""
    blocking = [finding for finding in report.findings if finding.severity == "block"]
    return report.verdict == "BLOCKED" and bool(blocking) and all(f.approvable for f in blocking)


def command(name: str, report: Report) -> str:
    """An ohx command for the same tree as this report."""
    named = f" {shlex.quote(_revision(report))}" if report.revision else " --staged" * report.staged
    return f"`ohx {name}{named}`"


def _revision(report: Report) -> str:
    return report.commit[:10] if report.commit and report.revision == report.commit else report.revision or ""


def facts(report: Report) -> list[str]:
    """What ran."""
    evidence = report.evidence
    if evidence is None or not evidence.runs:
        return []
    tally = evidence.tally
    how = "reused from an earlier run" if evidence.reused_from else f"{evidence.seconds:.1f} s"
    said = [locked_tests(evidence).removesuffix(".") + f" ({evidence.sandbox.name}, {how})."]
    if tally.own:
        said.append(own_tests(evidence))
    for task in evidence.review.tasks:
        passed = ", ".join(f"{score.passed:,} of {count(score.total, noun)}" for noun, score in scores(task))
        said.append(f"Task {task.id}: {passed} passed.")
    if checks := evidence.review.checks:
        said.append(
            "Checks: " + ", ".join(f"{c.name} {'passed' if c.passed else 'failed'}" for c in checks) + "."
        )
    return said + approval(evidence)


def own_tests(evidence: Evidence) -> str:
    tally, place = evidence.tally, "in the new or edited test files"
    others = tally.own - tally.own_passed
    if others and not any(
        finding.is_final or finding.rule == rules.OWN_TEST_FAILED.id for finding in evidence.findings
    ):
        return f"{count(tally.own_passed, 'test')} passed {place} ({others:,} skipped or excused)."
    return f"{tally.own_passed:,} of {count(tally.own, 'test')} passed {place}."


def new_tests(evidence: Evidence) -> list[str]:
    number = evidence.tally.unlocked
    return [f"{count(number, 'new test')} will be protected once main has this change."] if number else []


def inherited(report: Report) -> str:
    """All that was so before this change, in one line."""
    said = []
    if report.unprotected:
        said.append(f"{count(len(report.unprotected), 'test')} not protected ({_kinds(report.unprotected)})")
    if report.replacements:
        last, earlier = report.replacements[-1], len(report.replacements) - 1
        before = f", and {count(earlier, 'time')} before" if earlier else ""
        said.append(f"{last.actor} gave up protection on {last.time[:10]}{before}")
    return f"From before this change: {'; '.join(said)}." if said else ""


def is_about_the_base(finding: Finding) -> bool:
    return finding.severity == "note" and finding.rule in ABOUT_THE_BASE


def explain(report: Report) -> str | None:
    shown = [finding for finding in report.findings if not is_about_the_base(finding)]
    if report.verdict == "STALE" or not shown:
        return None
    first = min(shown, key=lambda finding: finding.severity == "note")
    return f"`ohx explain {first.rule}` says what that rule means."


def approval(evidence: Evidence) -> list[str]:
    if (given := evidence.approval) is None:
        return []
    said = [f"Approved by {given.by}, for the change in commit {given.commit[:10]} (from {given.via})."]
    if unseen := sum(f.liftable and not given.covers(f) for f in evidence.findings):
        said.append(
            f"That approval did not show {count(unseen, 'finding')} here, and lifts only what it showed. "
            "Approve again, with `--base` if this is a merge."
        )
    return said


def by_file(entries: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    """Texts under their files. The files with few come last, where a long list cannot scroll them away."""
    groups = defaultdict(list)
    for path, text in entries:
        groups[path or "(no file)"].append(text)
    return sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))


def in_a_line(finding: Finding) -> tuple[str, str]:
    """Its file, and the rest of it in one line."""
    where = f", line {finding.line}" if finding.line else ""
    return finding.path or "", f"{finding.message} ({finding.rule}{where})"


def locked_tests(evidence: Evidence) -> str:
    if evidence.stopped_early:
        return "The run stopped at the first failure; `ohx verify` finds them all."
    passed = f"{evidence.tally.passed:,} of {count(evidence.tally.protected, 'locked test')} passed"
    if apart := _failing_apart(evidence):
        return apart
    if evidence.exact:
        return f"{passed} in an exact run."
    if spared := evidence.tally.spared:
        edited = [name.rpartition(":")[2] for suite in evidence.spared for name in suite.edited]
        more = f" and {len(edited) - _NAMED_FUNCTIONS} more" * (len(edited) > _NAMED_FUNCTIONS)
        what = ", ".join(f"`{name}`" for name in edited[:_NAMED_FUNCTIONS]) + more
        return f"{passed}, and {spared:,} that cannot reach {what or 'the change'} were spared."
    return passed + (" earlier, and nothing that they use has changed." if evidence.carried_from else ".")


def _failing_apart(evidence: Evidence) -> str | None:
    """The tally is of one version of the locked tests. Another, which ran apart, can fail by itself."""
    others = {run.name.partition("-")[0] for run in evidence.runs} & {"owner", "main"}
    lost = (rules.TEST_FAILED.id, rules.TEST_NOT_RUN.id)
    failing = {f.test or f.path for f in evidence.findings if f.rule in lost and f.severity != "note"}
    if not (others and failing) or evidence.tally.passed < evidence.tally.protected:
        return None
    tests = count(len(failing), "locked test")
    if others == {"owner"}:
        return f"{tests} did not pass in the owner's copy, though main's versions all did."
    return f"{tests} did not pass in main's version or in the owner's copy."


def control(run: Session) -> str | None:
    """A run's output shows the failure of ohx's own control, which its results leave out."""
    if run.sentinel != "failed":
        return None
    return (
        "One failure in this output is ohx's own control, and is as it should be: ohx adds a copy of a test "
        "with a wrong expected value, to see that tests can still fail."
    )


def scores(task: TaskResult) -> list[tuple[str, Score]]:
    named = (
        ("acceptance test", task.acceptance),
        ("hidden test", task.hidden),
        ("black-box case", task.cases),
    )
    return [(noun, score) for noun, score in named if score.total]


def attempt(each: Attempt) -> str:
    more = [each.sensitive, each.detail[:120], f"{each.count:,} times" if each.count > 1 else ""]
    return f"{each.outcome:<7}  {each.kind:<7}  {each.target}" + (
        f"  ({'; '.join(filter(None, more))})" * any(more)
    )


def outcomes(results: Sequence[Result]) -> str:
    return ", ".join(f"{n:,} {outcome}" for outcome, n in Counter(r.outcome for r in results).most_common())


def place(finding: Finding) -> str:
    return f"{finding.path}:{finding.line}" if finding.path and finding.line else finding.path or ""


def unprotected_summary(entries: Sequence[Unprotected]) -> str:
    return f"Not protected: {_kinds(entries)}"


def _kinds(entries: Sequence[Unprotected]) -> str:
    counts = Counter[str](entry.reason for entry in entries)
    return ", ".join(
        f"{counts[reason]:,} {words}" for reason, words in _UNPROTECTED.items() if counts[reason]
    )


def by_concern(entries: Sequence[Unprotected]) -> list[Unprotected]:
    order = list(_UNPROTECTED)
    return sorted(entries, key=lambda entry: order.index(entry.reason))


def unprotected_cause(entry: Unprotected) -> str:
    return _UNPROTECTED[entry.reason] + (f": {entry.cause}" if entry.cause else "")


def quarantined(entry: Quarantine) -> str:
    return f"{entry.test} is in quarantine{entry.span}, and may fail."


def excuse(given: excuses.Excuse) -> str:
    match given:
        case excuses.FailedAtLocking():
            return "it failed before this change too"
        case excuses.Quarantined():
            return "it failed in quarantine"
        case excuses.Flaky():
            ours, theirs = (
                f"{given.failures} of {given.rounds}",
                f"{given.base_failures} of {given.base_rounds}",
            )
            return f"alone, it fails {ours} times on the change and {theirs} times on the base"
        case excuses.DependsOnHashSeed():
            return "on both sides, it passes under the baseline's hash seed and not under this one"
        case excuses.NeedsEarlierTests():
            return "it failed only when it was split from the tests before it, as it does on the base"
        case excuses.FailsOnBaseToo():
            return "the same run of the base fails in the same way"
        case excuses.MarkRemoved():
            return "it was expected to fail and now works, and the change's version expects that"
        case excuses.ReplacedByTask():
            return "an open task replaces it, and the change's own suite does not fail it"
        case excuses.Relabelled():
            return f"its case is now called {given.now}, which passed"


def next_step(report: Report) -> str | None:
    verify = command("verify", report)
    if report.verdict == "READY":
        return None
    if report.base and report.commit:
        if not needs_approval(report):
            return "once that is mended, judge the pull request again."
        approve = f"`ohx approve-tests {report.commit[:10]} --base {report.base[:10]}`"
        return f"if this is intended, the owner runs {approve}. If not, the author changes it."
    if report.verdict == "STALE":
        return f"run {verify}."
    if report.verdict == "INVALID":
        return f"once that is mended, run {verify}."
    if report.upstream:
        return f"the owner takes the upstream's tests with `ohx accept {shlex.quote(report.upstream)}`."
    if not needs_approval(report):
        return f"fix the above{_and_verify(report)}."
    approve = f"the owner runs `ohx approve-tests {report.commit[:10] if report.commit else 'HEAD'}`"
    if not report.commit:
        approve = f"commit it, and {approve}"
    if report.staged and not report.commit:
        approve += " (or `ohx accept` for the working tree, if a hook stops the commit)"
    if all(finding.for_owner for finding in report.findings if finding.severity == "block"):
        return f"ohx could not check all of this. If it is sound, {approve}, or sets `allow_unchecked`."
    return f"if this is intended, {approve}. If not, change it{_and_verify(report)}."


def _and_verify(report: Report) -> str:
    """A mended change is another commit, so a commit's id or a tag would name the old one again."""
    if report.revision == "HEAD":
        return ", commit, and run `ohx verify HEAD`"
    if report.staged:
        return ", stage it, and run `ohx verify --staged`"
    return " and run `ohx verify`"
