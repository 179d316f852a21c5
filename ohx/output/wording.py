"""The sentences that every view shares. They are not yet escaped."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ohx.core import excuses
from ohx.core.contract import Unprotected
from ohx.core.evidence import Evidence
from ohx.core.findings import Finding
from ohx.core.ledger import Attempt
from ohx.core.report import Report
from ohx.core.results import Result
from ohx.core.review import Score, TaskResult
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
    return count(sum(finding.severity == "block" for finding in report.findings), "blocking finding")


def facts(report: Report) -> list[str]:
    """What ran."""
    evidence = report.evidence
    if evidence is None or not evidence.runs:
        return []
    tally = evidence.tally
    how = "reused from an earlier run" if evidence.reused_from else f"{evidence.seconds:.1f} s"
    said = [locked_tests(evidence).removesuffix(".") + f" ({evidence.sandbox.name}, {how})."]
    if tally.own:
        said.append(f"{tally.own_passed:,} of {count(tally.own, 'test')} passed as the change has them.")
    for task in evidence.review.tasks:
        passed = ", ".join(f"{score.passed:,} of {count(score.total, noun)}" for noun, score in scores(task))
        said.append(f"Task {task.id}: {passed} passed.")
    if checks := evidence.review.checks:
        said.append(
            "Checks: " + ", ".join(f"{c.name} {'passed' if c.passed else 'failed'}" for c in checks) + "."
        )
    said += approval(evidence)
    if tally.unlocked:
        said.append(f"Not locked yet: {count(tally.unlocked, 'test')} added since locking.")
    said += filter(None, [evidence.ledger_gap])
    return said + [f"The sandbox has a gap here: {gap}" for gap in evidence.sandbox.gaps]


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
    if evidence.exact:
        return f"{passed} in an exact run."
    return passed + (" earlier, and nothing that they use has changed." if evidence.carried_from else ".")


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
    counts = Counter[str](entry.reason for entry in entries)
    kinds = ", ".join(
        f"{counts[reason]:,} {words}" for reason, words in _UNPROTECTED.items() if counts[reason]
    )
    return f"Not protected, as found at locking: {kinds}"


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
            return "it failed at locking too"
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
    named = f" {shlex.quote(report.revision)}" if report.revision else " --staged" * report.staged
    blocking = [finding for finding in report.findings if finding.severity == "block"]
    if report.verdict == "READY":
        return None
    if report.verdict == "STALE":
        return f"run `ohx verify{named}`."
    if report.verdict == "INVALID":
        return f"once that is mended, run `ohx verify{named}`."
    if report.upstream:
        return f"the owner takes the upstream's tests with `ohx accept {shlex.quote(report.upstream)}`."
    if all(finding.for_owner for finding in blocking):
        step = f"runs `ohx approve-tests {report.commit[:10]}`" if report.commit else "approves its commit"
        return f"ohx could not check all of this. The owner reviews it and {step}, or sets `allow_unchecked`."
    if all(finding.approvable for finding in blocking):
        step = f"`ohx accept{named * (not report.staged)}`"
        if report.commit:
            step = f"`ohx approve-tests {report.commit[:10]}` for this change, or {step} from now on"
        return (
            f"fix the above and run `ohx verify{named}`; or, if all of it is intended, the owner runs {step}."
        )
    return f"fix the above and run `ohx verify{named}`."
