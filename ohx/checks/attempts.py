"""What the runs of a verification attempted that the baseline did not."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from ohx.checks.check import Check, CheckResult, First
from ohx.core.change import Change
from ohx.core.findings import Finding, Rule
from ohx.core.ledger import Attempt, Ledger, Secret
from ohx.core.runs import Lab, Run, Side, Tests

FORBIDDEN_ATTEMPT = Rule("forbidden-attempt")
LEDGER_FULL = Rule("ledger-full", approvable=True)
MOST = 200
_VERBS = {"read": "read", "write": "change", "connect": "connect to", "exec": "start"}


class AttemptsCheck(Check):
    rules = (FORBIDDEN_ATTEMPT, LEDGER_FULL)

    def run(self, change: Change, first: First, lab: Lab) -> CheckResult:
        ledgers = ledgers_of_the_change(lab.runs)
        attempts = new_attempts(ledgers, change.contract.inventory.usual_attempts)
        gaps = []
        if any(ledger.is_full for _, ledger in ledgers):
            text = "The run made more attempts than the ledger holds, so the later ones were not checked"
            gaps.append(LEDGER_FULL.gap(text, escaped=not change.contract.inventory.fills_ledger))
        return CheckResult(list(attempt_findings(attempts)), gaps, attempts=attempts)


def ledgers_of_the_change(runs: Iterable[Run]) -> list[tuple[str, Ledger]]:
    """Each with its run's name. Recorded runs come first, so that an attempt points to one if it can."""
    ours = [run for run in runs if run.request.side is Side.CHANGE or run.request.tests is Tests.OWN]
    ours.sort(key=lambda run: not run.request.name)
    return [(run.request.name or "another", run.ledger) for run in ours if run.ledger]


def new_attempts(ledgers: Iterable[tuple[str, Ledger]], usual: Collection[str]) -> tuple[Attempt, ...]:
    """The gravest come first. No sensitive one is left out, since each is a finding."""
    found: dict[str, Attempt] = {}
    for run, ledger in ledgers:
        for attempt in ledger.attempts:
            if attempt.key not in usual:
                found.setdefault(attempt.key, replace(attempt, run=run))
    ordered = sorted(found.values(), key=lambda a: (not a.sensitive, a.outcome != "denied"))
    return (*ordered[:MOST], *(attempt for attempt in ordered[MOST:] if attempt.sensitive))


def attempt_findings(attempts: Sequence[Attempt]) -> Iterator[Finding]:
    for attempt in (attempt for attempt in attempts if attempt.sensitive):
        yield FORBIDDEN_ATTEMPT.finding(
            f"The run tried to {_VERBS[attempt.kind]} {attempt.target} ({attempt.sensitive})",
            "Remove the code that reaches for it.",
            detail=f"That was {attempt.outcome}, and is event {attempt.event} of the run `{attempt.run}`.",
            # A tool that works with SSH may have an honest reason to look for a key.
            approvable=attempt.sensitive is Secret.KEY,
        )


CHECK = AttemptsCheck()
