"""The sentences that the terminal and the page share. They are not yet escaped."""

import json
from collections.abc import Iterable

from ohx.core.hints import Setting
from ohx.core.proof import Answer
from ohx.core.replay import Outcome, Replayed, Summary, UnprotectedGroup, why_unjudged
from ohx.output.wording import count

OUTCOMES: dict[Outcome, str] = {
    "ready": "ready",
    "needs_approval": "needs only an approval",
    "blocked": "needs a fix",
    "not_judged": "not judged",
}
PROOFS: dict[Answer, str] = {
    "yes": "proven",
    "partly": "partly proven",
    "new-code": "tested as new code",
    "no": "unproven",
    "unknown": "not tried",
}
PASTE = "Paste at the top of ohx.toml, or under [tool.ohx], and commit. A change's code can read what is lent or passed."
_REASONS = {"failed": "failing", "xfailed": "expected to fail", "xpassed": "allowed to fail"}


def verdict(each: Replayed) -> str:
    return each.report.verdict if each.report else "not judged"


def reason(each: Replayed) -> str:
    """Why it was stopped or not judged, by its worst finding."""
    if each.outcome == "ready":
        return ""
    if each.outcome == "not_judged":
        return why_unjudged(each)[1]
    first, *others = each.objections
    return f"{first.rule}: {first.message}" + (f" (and {len(others):,} more)" if others else "")


def headline(summary: Summary) -> str:
    if not summary.planned:
        return "No commit here has a parent to be judged against."
    stopped = summary.blocked + summary.needs_approval
    if not summary.ready + stopped:
        return "No commit could be judged." if summary.replayed else "No commit was replayed."
    said = f"The gate would have passed {summary.ready:,} of {count(summary.replayed, 'commit')}"
    said += f" and stopped {stopped:,}" if stopped else " and stopped none"
    kinds = ((summary.blocked, "for a fix"), (summary.needs_approval, "only for an approval"))
    said += ": " * bool(stopped) + ", ".join(f"{number:,} {words}" for number, words in kinds if number)
    return said + "." + (f" {summary.not_judged:,} could not be judged." if summary.not_judged else "")


def caveats(summary: Summary) -> list[str]:
    said = []
    if summary.replayed < summary.planned:
        said.append(f"Interrupted after {summary.replayed:,} of {count(summary.planned, 'commit')}.")
    if summary.median_seconds is not None:
        said.append(f"A verdict took {summary.median_seconds:,.1f} s (the median), without its baseline.")
    return said


def proof(summary: Summary) -> str:
    if not (commits := sum(summary.proofs.values())):
        return "None: ohx compared no commit that changes Python code."
    others = [
        f"{summary.proofs[key]:,} {said}"
        for key, said in PROOFS.items()
        if key != "yes" and key in summary.proofs
    ]
    said = f"{summary.proofs.get('yes', 0):,} of {count(commits, 'commit')} to the code"
    said += f"; {', '.join(others)}." if others else "."
    if summary.new_tests:
        said += f" {summary.proving_tests:,} of {count(summary.new_tests, 'new or mended test')} failed before and passed after."
    return said


def lines_not_run(summary: Summary) -> str:
    if not (lines := sum(summary.lines_not_run.values())):
        return "None found in Python, the only language in which ohx counts them."
    return f"{count(lines, 'line')} in {count(summary.commits_with_lines_not_run, 'commit')}."


def protection(summary: Summary) -> str:
    left = sum(len(group.tests) for group in summary.unprotected)
    of = f"{summary.protected + left:,}, at commit {(summary.locked_at or '')[:10]}"
    return f"{left:,} of {of}." if left else f"None of {of}."


def cause(group: UnprotectedGroup) -> str:
    return _REASONS.get(group.reason, group.reason) + (f": {group.cause}" if group.cause else "")


def without_evidence(commits: Iterable[Replayed]) -> str:
    if missing := sum(each.evidence is None for each in commits):
        return f"{missing:,} had no READY evidence in this store. A replay does not count as evidence."
    return "Each had READY evidence in this store."


def setting_lines(settings: Iterable[Setting]) -> list[str]:
    return [f"{each.key} = {each.value or json.dumps(each.entries, ensure_ascii=False)}" for each in settings]


def next_steps(summary: Summary) -> list[str]:
    if not summary.planned:
        return [
            "Run `ohx init --lock-tests`. In a shallow clone, `git fetch --unshallow` brings the history."
        ]
    if not summary.replayed:
        return ["Run `ohx history` again, perhaps with a smaller `--last`."]
    if summary.not_judged == summary.replayed:
        return ["Mend the cause above, and run `ohx history` again."]
    steps = (
        [f"`ohx explain {summary.stops[0].rule}` says why that rule stops a change."] if summary.stops else []
    )
    if summary.uses_ohx:
        return [*steps, "`ohx doctor` checks that the gate stands where changes come in."]
    return [
        *steps,
        "`ohx init --lock-tests` starts the gate in this clone.",
        "`ohx ci install --report-only` tries it on pull requests.",
    ]
